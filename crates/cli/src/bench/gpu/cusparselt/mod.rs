//! The peer for a 2:4 sparse A: cuSPARSELt, loaded at run time.

mod sys;

use super::matmul;
use crate::{
    bench::case::Case,
    element,
    workload::{Addresses, Order},
};
use anyhow::{Context, Result};
use falchion::{ElementType, Matrix, Shape, Stream, Workspace};
use itertools::Itertools;
use std::{ffi::c_int, ptr};
use sys::{Api, Object};

/// What the library asks of every matrix.
const ALIGNMENT_BYTES: u32 = 16;
/// Offered even to a plan that asks for less, so that its search can try splitting k.
const WORKSPACE_BYTES: usize = 32 << 20;
/// They are floats for integer operands too.
const ALPHA: f32 = 1.0;
const BETA: f32 = 0.0;

pub(super) struct CusparseLt {
    api: &'static Api,
    handle: Object<sys::Handle>,
    version: [c_int; 3],
}

impl CusparseLt {
    pub(super) fn load() -> Result<Self> {
        let api = Api::load()?;
        let mut version = [0; 3];
        // SAFETY: each output has room for what is written to it.
        let handle = unsafe {
            for (part, value) in sys::VERSION_PARTS.into_iter().zip(&mut version) {
                api.cusparseLtGetProperty(part, value)?;
            }
            Object::new(api, |raw| api.cusparseLtInit(raw), Some(Api::cusparseLtDestroy))
        }?;
        Ok(Self { api, handle, version })
    }

    pub(super) fn version(&self) -> String {
        self.version.iter().join(".")
    }

    /// Lets the library search for its fastest algorithm, and compresses each A for that one.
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
        let plan = Plan::new(self, case, sets[0], stream)?;
        // SAFETY: each set holds live matrices of the case that the plan was made for, and only
        // `stream` uses them.
        unsafe {
            let algorithm = plan.search(sets[0])?;
            // The compressed form and the workspace's size both depend on the algorithm.
            let (weights, workspace) = (plan.compress(&sets)?, plan.workspace()?);
            let matmul = Matmul { plan, algorithm, weights, workspace, sets };
            // A first launch may load its kernel, which is better not done during a capture.
            matmul::Matmul::launch(&matmul, algorithm, 0)?;
            stream.synchronize()?;
            Ok(matmul)
        }
    }

    /// A batch as it lies in memory, where each contiguous run is called a row.
    fn matrix(
        &self,
        element: ElementType,
        (shape, order): (Shape, Order),
        is_sparse: bool,
    ) -> Result<Object<sys::MatDescriptor>> {
        let (api, handle) = (self.api, self.handle.raw);
        let data_type = element.cuda_data_type().with_context(|| format!("it has no {element}"))?;
        let shape = if order == Order::RowMajor { shape } else { shape.transposed() };
        let (batch, rows) = (c_int::try_from(shape.batch)?, i64::try_from(shape.rows)?);
        let columns = i64::try_from(shape.columns)?;
        let (ld, stride, alignment) = (columns, rows * columns, ALIGNMENT_BYTES);
        // SAFETY: the handle is alive, and each attribute is given with its size.
        unsafe {
            let init = |raw| {
                let (order, sparsity) = (sys::ORDER_ROW, sys::SPARSITY_50_PERCENT);
                if is_sparse {
                    api.cusparseLtStructuredDescriptorInit(
                        handle, raw, rows, columns, ld, alignment, data_type, order, sparsity,
                    )
                } else {
                    api.cusparseLtDenseDescriptorInit(
                        handle, raw, rows, columns, ld, alignment, data_type, order,
                    )
                }
            };
            let matrix = Object::new(api, init, Some(Api::cusparseLtMatDescriptorDestroy))?;
            let set = |attribute, value: &[u8]| {
                let (data, size) = (value.as_ptr().cast(), value.len());
                api.cusparseLtMatDescSetAttribute(handle, matrix.raw, attribute, data, size)
            };
            if batch > 1 {
                set(sys::MAT_NUM_BATCHES, bytemuck::bytes_of(&batch))?;
                set(sys::MAT_BATCH_STRIDE, bytemuck::bytes_of(&stride))?;
            }
            Ok(matrix)
        }
    }
}

/// A plan and all that it points to, in the order in which they must be destroyed.
struct Plan<'a> {
    library: &'a CusparseLt,
    stream: &'a Stream<'a>,
    plan: Object<sys::Plan>,
    selection: Object<sys::AlgSelection>,
    _operation: Object<sys::MatmulDescriptor>,
    _matrices: [Object<sys::MatDescriptor>; 3],
}

impl<'a> Plan<'a> {
    /// `sample` is the set that it will search on.
    fn new(
        library: &'a CusparseLt,
        case: &Case,
        sample: Addresses,
        stream: &'a Stream<'a>,
    ) -> Result<Self> {
        let (api, handle, operand) = (library.api, library.handle.raw, case.operation.a);
        let (shapes, orders) = (case.problem.shapes(), case.orders());
        let a = library.matrix(operand, (shapes[0], orders[0]), true)?;
        let b = library.matrix(operand, (shapes[1], orders[1]), false)?;
        let d = library.matrix(element::natural_output(operand), (shapes[2], orders[2]), false)?;
        let [op_a, op_b, _] = orders.map(|order| match order {
            Order::RowMajor => sys::OPERATION_NON_TRANSPOSE,
            Order::ColumnMajor => sys::OPERATION_TRANSPOSE,
        });
        let sums = if operand.is_integer() { sys::COMPUTE_32I } else { sys::COMPUTE_32F };
        // SAFETY: each object outlives those that are made from it.
        unsafe {
            let init = |raw| {
                let (a, b, d) = (a.raw, b.raw, d.raw);
                api.cusparseLtMatmulDescriptorInit(handle, raw, op_a, op_b, a, b, d, d, sums)
            };
            let operation = Object::new(api, init, None)?;
            // With the pruned matrix at hand, the search can also try other compressed forms.
            api.cusparseLtMatmulDescSetAttribute(
                handle,
                operation.raw,
                sys::MATMUL_SPARSE_MAT_POINTER,
                ptr::from_ref(&sample.a).cast(),
                size_of_val(&sample.a),
            )?;
            let init = |raw| {
                let algorithm = sys::MATMUL_ALG_DEFAULT;
                api.cusparseLtMatmulAlgSelectionInit(handle, raw, operation.raw, algorithm)
            };
            let selection = Object::new(api, init, Some(Api::cusparseLtMatmulAlgSelectionDestroy))?;
            let init =
                |raw| api.cusparseLtMatmulPlanInit(handle, raw, operation.raw, selection.raw);
            let plan = Object::new(api, init, Some(Api::cusparseLtMatmulPlanDestroy))?;
            Ok(Self {
                library,
                stream,
                plan,
                selection,
                _operation: operation,
                _matrices: [a, b, d],
            })
        }
    }

    /// Times every algorithm on `set`, keeps the fastest, and gives its number.
    ///
    /// # Safety
    ///
    /// As for [`Peer::prepare`](super::Peer::prepare).
    unsafe fn search(&self, set: Addresses) -> Result<usize> {
        let (api, handle) = (self.library.api, self.library.handle.raw);
        let mut algorithm: c_int = 0;
        // SAFETY: `set` holds live matrices of the plan's layouts, and the buffers outlive the wait.
        unsafe {
            let (weights, workspace) = (self.compress(&[set])?, self.workspace()?);
            api.cusparseLtMatmulSearch(
                handle,
                self.plan.raw,
                &ALPHA,
                weights.address(0),
                set.b,
                &BETA,
                set.d,
                set.d,
                workspace.view().address(),
                &mut self.stream.as_raw(),
                1,
            )?;
            self.stream.synchronize()?;
            api.cusparseLtMatmulAlgGetAttribute(
                handle,
                self.selection.raw,
                sys::MATMUL_ALG_CONFIG_ID,
                ptr::from_mut(&mut algorithm).cast(),
                size_of::<c_int>(),
            )?;
        }
        Ok(algorithm.try_into()?)
    }

    /// The A of each set, compressed for the present algorithm.
    ///
    /// # Safety
    ///
    /// As for [`Peer::prepare`](super::Peer::prepare).
    unsafe fn compress(&self, sets: &[Addresses]) -> Result<Weights> {
        let (api, handle, plan) = (self.library.api, self.library.handle.raw, self.plan.raw);
        let (mut bytes, mut scratch_bytes) = (0, 0);
        // SAFETY: the plan is alive.
        unsafe { api.cusparseLtSpMMACompressedSize(handle, plan, &mut bytes, &mut scratch_bytes) }?;
        let step = bytes.next_multiple_of(Workspace::ALIGNMENT);
        let weights = Weights { buffer: self.allocate(sets.len() * step)?, step };
        let scratch = self.allocate(scratch_bytes.max(1))?;
        for (index, set) in sets.iter().enumerate() {
            let (to, scratch) = (weights.address(index), scratch.view().address());
            // SAFETY: A is live and has the plan's layout, and the buffers have the sizes asked for.
            unsafe {
                api.cusparseLtSpMMACompress(handle, plan, set.a, to, scratch, self.stream.as_raw())
            }?;
        }
        self.stream.synchronize()?;
        Ok(weights)
    }

    /// Enough for the present algorithm.
    fn workspace(&self) -> Result<Matrix<u8>> {
        let (api, handle, mut bytes) = (self.library.api, self.library.handle.raw, 0);
        // SAFETY: the plan is alive.
        unsafe { api.cusparseLtMatmulGetWorkspace(handle, self.plan.raw, &mut bytes) }?;
        self.allocate(bytes.max(WORKSPACE_BYTES))
    }

    fn allocate(&self, bytes: usize) -> Result<Matrix<u8>> {
        Ok(self.stream.device().zeros((1, bytes))?)
    }
}

/// Compressed matrices, one after another.
struct Weights {
    buffer: Matrix<u8>,
    step: usize,
}

impl Weights {
    fn address(&self, set: usize) -> u64 {
        self.buffer.view().address() + (set * self.step) as u64
    }
}

pub(super) struct Matmul<'a> {
    plan: Plan<'a>,
    algorithm: usize,
    weights: Weights,
    workspace: Matrix<u8>,
    sets: Vec<Addresses>,
}

impl matmul::Matmul for Matmul<'_> {
    fn algorithms(&self) -> Vec<usize> {
        vec![self.algorithm]
    }

    fn launch(&self, _: usize, set: usize) -> Result<()> {
        let (Plan { library, stream, plan, .. }, Addresses { b, d, .. }) =
            (&self.plan, self.sets[set]);
        // SAFETY: the plan is alive, the weights and the workspace were made for it, and
        // `prepare`'s caller vouches for the matrices.
        unsafe {
            library.api.cusparseLtMatmul(
                library.handle.raw,
                plan.raw,
                &ALPHA,
                self.weights.address(set),
                b,
                &BETA,
                d,
                d,
                self.workspace.view().address(),
                &mut stream.as_raw(),
                1,
            )
        }
    }
}
