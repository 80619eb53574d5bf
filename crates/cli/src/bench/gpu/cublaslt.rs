//! The peer for dense operands: cuBLASLt, loaded at run time.
//!
//! It thinks in columns. Our row-major D is its Dᵀ = Bᵀ·Aᵀ, so B is its first operand and A its
//! second, over the very same buffers.

use super::{matmul, toolkit};
use crate::{
    bench::case::Case,
    element,
    operation::{Activation, Operation},
    workload::{Addresses, Order},
};
use anyhow::{Context, Result, bail, ensure};
use cudarc::cublaslt::{
    result::{self, CublasError},
    sys::{
        self, cublasLtMatmulDescAttributes_t::*, cublasLtMatmulPreferenceAttributes_t::*,
        cublasLtMatrixLayoutAttribute_t::*,
    },
};
use falchion::{Device, ElementType, Matrix, Shape, Stream};
use std::{ffi::c_void, mem::MaybeUninit, ptr};

pub(super) const WORKSPACE_BYTES: usize = 32 << 20;
pub(super) const HEURISTICS: usize = 4;

/// The library, with its workspace.
pub(super) struct CublasLt {
    handle: Object<sys::cublasLtContext>,
    workspace: Matrix<f32>,
}

impl CublasLt {
    pub(super) fn load(device: &Device) -> Result<Self> {
        toolkit::preload(&["libcublasLt.so.13", "libcublasLt.so.12"]);
        // Asked first, because any other call panics if the library is missing.
        // SAFETY: NVIDIA's library is sound to load at any time.
        let is_present = unsafe { sys::is_culib_present() };
        ensure!(
            is_present,
            "libcublasLt is not on the loader's path, nor under CUDA_HOME or CUDA_PATH"
        );
        Ok(Self {
            handle: Object { raw: result::create_handle()?, destroy: result::destroy_handle },
            workspace: device.zeros((1, WORKSPACE_BYTES / size_of::<f32>()))?,
        })
    }

    pub(super) fn version(&self) -> String {
        // SAFETY: the library is loaded, and the call takes nothing.
        let version = unsafe { sys::cublasLtGetVersion() };
        format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100)
    }

    /// Keeps those of its first suggestions that launch.
    ///
    /// # Safety
    ///
    /// As for [`Peer::prepare`](super::Peer::prepare).
    pub(super) unsafe fn prepare<'a>(
        &'a self,
        case: &Case,
        sets: Vec<Addresses>,
        stream: &'a Stream<'a>,
    ) -> Result<Matmul<'a>> {
        let operand = data_type(case.operation.a)?;
        let output = data_type(element::natural_output(case.operation.a))?;
        let ([a, b, d], [a_order, b_order, d_order]) = (case.problem.shapes(), case.orders());
        let mut matmul = Matmul {
            library: self,
            operation: operation(case.operation, b_order, a_order)?,
            operand: case.operation.a,
            a: layout(operand, a, a_order)?,
            b: layout(operand, b, b_order)?,
            d: layout(output, d, d_order)?,
            algorithms: Vec::new(),
            sets,
            stream,
        };
        fuse(&matmul.operation, case.operation.activation, matmul.sets[0].bias)?;
        matmul.sets[0]
            .scales
            .map(|scales| scale(&matmul.operation, scales, case.operation))
            .transpose()?;
        // A first launch loads its kernels, which is better not done during a capture.
        let mut algorithms = matmul.suggestions()?;
        algorithms.retain(|algorithm| matmul.launch_with(algorithm, 0).is_ok());
        ensure!(!algorithms.is_empty(), "it has no algorithm that runs");
        matmul.algorithms = algorithms;
        Ok(matmul)
    }
}

/// One of cuBLASLt's suggestions.
struct Algorithm {
    /// Its place among them, from 0.
    rank: usize,
    raw: sys::cublasLtMatmulAlgo_t,
}

pub(super) struct Matmul<'a> {
    library: &'a CublasLt,
    operation: Object<sys::cublasLtMatmulDescOpaque_t>,
    operand: ElementType,
    a: Object<sys::cublasLtMatrixLayoutOpaque_t>,
    b: Object<sys::cublasLtMatrixLayoutOpaque_t>,
    d: Object<sys::cublasLtMatrixLayoutOpaque_t>,
    algorithms: Vec<Algorithm>,
    sets: Vec<Addresses>,
    stream: &'a Stream<'a>,
}

impl matmul::Matmul for Matmul<'_> {
    fn algorithms(&self) -> Vec<usize> {
        self.algorithms.iter().map(|algorithm| algorithm.rank).collect()
    }

    fn launch(&self, rank: usize, set: usize) -> Result<()> {
        let algorithm = self.algorithms.iter().find(|algorithm| algorithm.rank == rank);
        self.launch_with(algorithm.context("no such algorithm")?, set)
    }
}

impl Matmul<'_> {
    fn launch_with(&self, algorithm: &Algorithm, set: usize) -> Result<()> {
        let Addresses { a, b, c, d, .. } = self.sets[set];
        let [one, beta] = matmul::factors(self.operand, c.is_some());
        // SAFETY: the descriptors are alive, the scalars have the operation's scale type, the
        // workspace has the size given, and `prepare`'s caller vouches for the matrices.
        unsafe {
            result::matmul(
                self.library.handle.raw,
                self.operation.raw,
                one,
                beta,
                b as *const c_void,
                self.b.raw,
                a as *const c_void,
                self.a.raw,
                c.unwrap_or(d) as *const c_void,
                self.d.raw,
                d as *mut c_void,
                self.d.raw,
                &algorithm.raw,
                self.library.workspace.view().address() as *mut c_void,
                WORKSPACE_BYTES,
                self.stream.as_raw().cast(),
            )
        }?;
        Ok(())
    }

    fn suggestions(&self) -> Result<Vec<Algorithm>> {
        let preference = preference(&self.sets)?;
        let mut found = [MaybeUninit::<sys::cublasLtMatmulHeuristicResult_t>::zeroed(); HEURISTICS];
        let mut count = 0;
        // SAFETY: the descriptors are alive, and `found` has room for as many as are asked for.
        unsafe {
            sys::cublasLtMatmulAlgoGetHeuristic(
                self.library.handle.raw,
                self.operation.raw,
                self.b.raw,
                self.a.raw,
                self.d.raw,
                self.d.raw,
                preference.raw,
                HEURISTICS as i32,
                found.as_mut_ptr().cast(),
                &mut count,
            )
        }
        .result()?;
        // SAFETY: the call filled in the first `count`.
        let found = unsafe { found[..count.try_into()?].assume_init_ref() };
        let usable = found.iter().enumerate().filter(|(_, found)| found.state.result().is_ok());
        Ok(usable.map(|(rank, found)| Algorithm { rank, raw: found.algo }).collect())
    }
}

fn data_type(element: ElementType) -> Result<sys::cudaDataType> {
    Ok(match element {
        ElementType::F16 => sys::cudaDataType::CUDA_R_16F,
        ElementType::Bf16 => sys::cudaDataType::CUDA_R_16BF,
        ElementType::Tf32 | ElementType::F32 => sys::cudaDataType::CUDA_R_32F,
        ElementType::F64 => sys::cudaDataType::CUDA_R_64F,
        ElementType::C32 => sys::cudaDataType::CUDA_C_32F,
        ElementType::C64 => sys::cudaDataType::CUDA_C_64F,
        ElementType::E4m3 => sys::cudaDataType::CUDA_R_8F_E4M3,
        ElementType::E5m2 => sys::cudaDataType::CUDA_R_8F_E5M2,
        ElementType::S8 => sys::cudaDataType::CUDA_R_8I,
        ElementType::S32 => sys::cudaDataType::CUDA_R_32I,
        _ => bail!("it has no {element}"),
    })
}

/// Read by columns, a row-major matrix is already the transpose that Dᵀ = Bᵀ·Aᵀ calls for.
fn operation(
    Operation { a: element, fast_accumulation, .. }: Operation,
    first: Order,
    second: Order,
) -> Result<Object<sys::cublasLtMatmulDescOpaque_t>> {
    // `cublasOperation_t`, which cudarc's cuBLASLt bindings lack.
    const CUBLAS_OP_N: i32 = 0;
    const CUBLAS_OP_T: i32 = 1;
    use sys::{cublasComputeType_t::*, cudaDataType::*};
    let raw = match element {
        ElementType::Tf32 => result::create_matmul_desc(CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F),
        ElementType::F64 => result::create_matmul_desc(CUBLAS_COMPUTE_64F, CUDA_R_64F),
        ElementType::C32 => result::create_matmul_desc(CUBLAS_COMPUTE_32F, CUDA_C_32F),
        ElementType::C64 => result::create_matmul_desc(CUBLAS_COMPUTE_64F, CUDA_C_64F),
        ElementType::S8 => result::create_matmul_desc(CUBLAS_COMPUTE_32I, CUDA_R_32I),
        _ => result::create_matmul_desc(CUBLAS_COMPUTE_32F, CUDA_R_32F),
    }?;
    let operation = Object { raw, destroy: result::destroy_matmul_desc };
    for (key, order) in
        [(CUBLASLT_MATMUL_DESC_TRANSA, first), (CUBLASLT_MATMUL_DESC_TRANSB, second)]
    {
        let transform = match order {
            Order::RowMajor => CUBLAS_OP_N,
            Order::ColumnMajor => CUBLAS_OP_T,
        };
        operation.set(result::set_matmul_desc_attribute, key, transform)?;
    }
    if fast_accumulation {
        operation.set(result::set_matmul_desc_attribute, CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1i8)?;
    }
    Ok(operation)
}

/// Its bias has a value for each of its rows, which are our columns.
fn fuse(
    operation: &Object<sys::cublasLtMatmulDescOpaque_t>,
    activation: Option<Activation>,
    bias: Option<u64>,
) -> Result<()> {
    use sys::cublasLtEpilogue_t::*;
    let epilogue = match (activation, bias) {
        (None, None) => return Ok(()),
        (None, Some(_)) => CUBLASLT_EPILOGUE_BIAS,
        (Some(Activation::Relu), None) => CUBLASLT_EPILOGUE_RELU,
        (Some(Activation::Relu), Some(_)) => CUBLASLT_EPILOGUE_RELU_BIAS,
        (Some(Activation::GeluTanh), None) => CUBLASLT_EPILOGUE_GELU,
        (Some(Activation::GeluTanh), Some(_)) => CUBLASLT_EPILOGUE_GELU_BIAS,
        (Some(other), _) => bail!("it has no {other}"),
    };
    operation.set(result::set_matmul_desc_attribute, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue)?;
    Ok(operation.set(
        result::set_matmul_desc_attribute,
        CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        bias.unwrap_or(0),
    )?)
}

/// Its first operand has our columns.
fn scale(
    operation: &Object<sys::cublasLtMatmulDescOpaque_t>,
    [rows, columns]: [u64; 2],
    Operation { is_block_scaled, .. }: Operation,
) -> Result<()> {
    use sys::cublasLtMatmulMatrixScale_t::*;
    let [of_rows, of_columns] = match is_block_scaled {
        true => {
            [CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F, CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F]
        }
        false => [CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F; 2],
    };
    for (mode, form, pointer, address) in [
        (
            CUBLASLT_MATMUL_DESC_A_SCALE_MODE,
            of_columns,
            CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
            columns,
        ),
        (CUBLASLT_MATMUL_DESC_B_SCALE_MODE, of_rows, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, rows),
    ] {
        operation.set(result::set_matmul_desc_attribute, mode, form)?;
        operation.set(result::set_matmul_desc_attribute, pointer, address)?;
    }
    Ok(())
}

/// A dense batch as it lies in memory, where cuBLASLt calls each contiguous run a column.
fn layout(
    element: sys::cudaDataType,
    shape: Shape,
    order: Order,
) -> Result<Object<sys::cublasLtMatrixLayoutOpaque_t>> {
    let Shape { batch, rows, columns } = match order {
        Order::RowMajor => shape.transposed(),
        Order::ColumnMajor => shape,
    };
    let raw = result::create_matrix_layout(element, rows as u64, columns as u64, rows.try_into()?)?;
    let layout = Object { raw, destroy: result::destroy_matrix_layout };
    if batch > 1 {
        let set = result::set_matrix_layout_attribute;
        layout.set(set, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, i32::try_from(batch)?)?;
        let stride = i64::try_from(rows * columns)?;
        layout.set(set, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride)?;
    }
    Ok(layout)
}

fn preference(sets: &[Addresses]) -> Result<Object<sys::cublasLtMatmulPreferenceOpaque_t>> {
    let raw = result::create_matmul_pref()?;
    let preference = Object { raw, destroy: result::destroy_matmul_pref };
    let set = result::set_matmul_pref_attribute;
    preference.set(set, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, WORKSPACE_BYTES as u64)?;
    // The heuristic sees the strides but not the addresses. 256 bytes is the most it asks for.
    let alignment = |address: fn(&Addresses) -> u64| {
        1u32 << sets.iter().map(address).fold(256, |bits, address| bits | address).trailing_zeros()
    };
    preference.set(set, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(|set| set.b))?;
    preference.set(set, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(|set| set.a))?;
    preference.set(
        set,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
        alignment(|set| set.c.unwrap_or(set.d)),
    )?;
    preference.set(set, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(|set| set.d))?;
    Ok(preference)
}

/// Something that cuBLASLt made, with the function that destroys it.
struct Object<T> {
    raw: *mut T,
    destroy: unsafe fn(*mut T) -> Result<(), CublasError>,
}

impl<T> Object<T> {
    /// Sets an attribute through the setter of this kind of object.
    fn set<Key, Value>(
        &self,
        setter: unsafe fn(*mut T, Key, *const c_void, usize) -> Result<(), CublasError>,
        key: Key,
        value: Value,
    ) -> Result<(), CublasError> {
        // SAFETY: the object is alive. cuBLASLt copies the value, and refuses one of a wrong size.
        unsafe { setter(self.raw, key, ptr::from_ref(&value).cast(), size_of::<Value>()) }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: the object is ours, and is not used again.
        _ = unsafe { (self.destroy)(self.raw) };
    }
}
