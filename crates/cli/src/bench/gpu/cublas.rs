//! cuBLAS's own routines, which may beat cuBLASLt: `gemv`, `syrk` and `herk`, and its batched GEMM.
//!
//! As there, our row-major D is its Dᵀ = Bᵀ·Aᵀ.

use super::{
    cublaslt::{HEURISTICS, WORKSPACE_BYTES},
    matmul, toolkit,
};
use crate::{
    bench::case::Case,
    operation::Triangle,
    workload::{Addresses, Order, Problem},
};
use anyhow::{Result, ensure};
use cudarc::cublas::{
    result,
    sys::{self, cublasFillMode_t::*, cublasMath_t::*, cublasOperation_t::*},
};
use falchion::{Device, ElementType, Matrix, Stream};

/// The library, with its workspace.
pub(super) struct Cublas {
    handle: sys::cublasHandle_t,
    workspace: Matrix<u8>,
}

#[derive(Clone, Copy)]
pub(super) enum Routine {
    Gemv,
    RankK(Triangle),
    Batched,
}

impl Routine {
    /// The one for `case`, if there is any.
    pub(super) fn of(case: &Case) -> Option<Self> {
        let (Problem { m, n, batch, .. }, operation) = (&case.problem, case.operation);
        match operation.triangle {
            _ if operation.a.bits() < 32 || case.has_bias || case.c.is_some() => None,
            Some(triangle) => (*batch == 1).then_some(Self::RankK(triangle)),
            None if *batch > 1 => Some(Self::Batched),
            None => (*m == 1 || *n == 1).then_some(Self::Gemv),
        }
    }
}

impl Cublas {
    pub(super) fn load(device: &Device) -> Result<Self> {
        toolkit::preload(&["libcublas.so.13", "libcublas.so.12"]);
        // SAFETY: NVIDIA's library is sound to load at any time.
        ensure!(unsafe { sys::is_culib_present() }, "libcublas is not beside libcublasLt");
        Ok(Self {
            workspace: device.zeros((1, WORKSPACE_BYTES))?,
            handle: result::create_handle()?,
        })
    }

    /// # Safety
    ///
    /// As for [`Peer::prepare`](super::Peer::prepare), and the result is used before any other is made.
    pub(super) unsafe fn prepare<'a>(
        &'a self,
        (case, routine): (&Case, Routine),
        sets: Vec<Addresses>,
        stream: &'a Stream<'a>,
    ) -> Result<Matmul<'a>> {
        let is_tf32 = case.operation.a == ElementType::Tf32;
        let math = if is_tf32 { CUBLAS_TF32_TENSOR_OP_MATH } else { CUBLAS_DEFAULT_MATH };
        // SAFETY: the handle is alive.
        unsafe { sys::cublasSetMathMode(self.handle, math).result()? };
        let matmul = Matmul { library: self, case: case.clone(), routine, sets, stream };
        // A first launch loads its kernels, which is better not done during a capture.
        matmul::Matmul::launch(&matmul, HEURISTICS, 0).map(|()| matmul)
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and is not used again.
        _ = unsafe { result::destroy_handle(self.handle) };
    }
}

pub(super) struct Matmul<'a> {
    library: &'a Cublas,
    case: Case,
    routine: Routine,
    sets: Vec<Addresses>,
    stream: &'a Stream<'a>,
}

/// Calls that one of the four routines which is for this `element`.
macro_rules! by_type {
    ($element:expr, [$f32:ident, $f64:ident, $c32:ident, $c64:ident] $arguments:tt) => {
        match $element {
            ElementType::F64 => sys::$f64 $arguments,
            ElementType::C32 => sys::$c32 $arguments,
            ElementType::C64 => sys::$c64 $arguments,
            _ => sys::$f32 $arguments,
        }
    };
}

impl matmul::Matmul for Matmul<'_> {
    /// It has one, which is numbered after cuBLASLt's.
    fn algorithms(&self) -> Vec<usize> {
        vec![HEURISTICS]
    }

    fn launch(&self, _: usize, set: usize) -> Result<()> {
        let (Self { case, library, .. }, Addresses { a, b, d, .. }) = (self, self.sets[set]);
        let (Problem { m, n, k, batch, .. }, element) = (&case.problem, case.operation.a);
        let [m, n, k, batch] = [m, n, k, batch].map(|&it| it.min(i32::MAX as usize) as i32);
        let ([one, zero], handle) = (matmul::factors(element, false), library.handle);
        // Read by columns, a row-major matrix is already transposed.
        let [a_by_rows, b_by_rows] = case.layout.orders().map(|it| it == Order::RowMajor);
        let [lda, ldb] = [if a_by_rows { k } else { m }, if b_by_rows { n } else { k }];
        let unless = |is_plain| if is_plain { CUBLAS_OP_N } else { CUBLAS_OP_T };
        // A stream is another one while it is captured, and cuBLAS forgets its workspace with the last.
        // SAFETY: the handle is alive, and the stream and the workspace outlive the launch.
        unsafe {
            result::set_stream(handle, self.stream.as_raw().cast())?;
            let workspace = library.workspace.view().address() as _;
            sys::cublasSetWorkspace_v2(handle, workspace, WORKSPACE_BYTES).result()?;
        }
        // SAFETY: the scalars have the routine's type, and `prepare`'s caller vouches for the matrices.
        let status = unsafe {
            match self.routine {
                Routine::Gemv => {
                    let (matrix, vector, is_plain, [rows, columns]) =
                        match (m, a_by_rows, b_by_rows) {
                            (1, _, true) => (b, a, true, [n, k]),
                            (1, _, false) => (b, a, false, [k, n]),
                            (_, true, _) => (a, b, false, [k, m]),
                            (_, false, _) => (a, b, true, [m, k]),
                        };
                    by_type!(
                        element,
                        [cublasSgemv_v2, cublasDgemv_v2, cublasCgemv_v2, cublasZgemv_v2](
                            handle,
                            unless(is_plain),
                            rows,
                            columns,
                            one.cast(),
                            matrix as _,
                            rows,
                            vector as _,
                            1,
                            zero.cast(),
                            d as _,
                            1
                        )
                    )
                }
                Routine::RankK(triangle) => {
                    let is_lower = triangle == Triangle::Lower;
                    let fill =
                        if is_lower { CUBLAS_FILL_MODE_UPPER } else { CUBLAS_FILL_MODE_LOWER };
                    let is_conjugated = a_by_rows && element.is_complex();
                    let form = if is_conjugated { CUBLAS_OP_C } else { unless(!a_by_rows) };
                    by_type!(
                        element,
                        [cublasSsyrk_v2, cublasDsyrk_v2, cublasCherk_v2, cublasZherk_v2](
                            handle,
                            fill,
                            form,
                            n,
                            k,
                            one.cast(),
                            a as _,
                            lda,
                            zero.cast(),
                            d as _,
                            n
                        )
                    )
                }
                Routine::Batched => {
                    let [of_a, of_b, of_d] =
                        [(m, k), (k, n), (m, n)].map(|it| i64::from(it.0) * i64::from(it.1));
                    by_type!(
                        element,
                        [
                            cublasSgemmStridedBatched,
                            cublasDgemmStridedBatched,
                            cublasCgemmStridedBatched,
                            cublasZgemmStridedBatched
                        ](
                            handle,
                            unless(b_by_rows),
                            unless(a_by_rows),
                            n,
                            m,
                            k,
                            one.cast(),
                            b as _,
                            ldb,
                            of_b,
                            a as _,
                            lda,
                            of_a,
                            zero.cast(),
                            d as _,
                            n,
                            of_d,
                            batch
                        )
                    )
                }
            }
        };
        Ok(status.result()?)
    }
}
