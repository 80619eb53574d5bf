//! The shipped kernels, as a user sees them.

use falchion_arch::{Launch, Target};
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{BitOp, Coverage, Description, Kernels, OpClass, host::GemmEntry};
use falchion_kernels::{C32_GEMMS, C64_GEMMS, F32_GEMMS, F64_GEMMS, INTEGER_GEMMS};
use falchion_numeric::ElementType;
use falchion_runtime::DeviceInfo;
use std::sync::LazyLock;

/// One GEMM kernel. Which kernels there are, and their names, may change between releases.
#[derive(Clone, Copy, Debug)]
pub struct KernelInfo {
    launch: &'static Launch,
    description: Description,
}

/// Every shipped GEMM kernel, but those that need a [gate](crate::Gemm::gate), groups, a list, zero points or a block-scaled D.
pub fn kernels() -> impl Iterator<Item = &'static KernelInfo> {
    static ALL: LazyLock<Vec<KernelInfo>> = LazyLock::new(|| {
        fn list<E: Epilogue>(kernels: &Kernels<E>) -> Vec<KernelInfo> {
            kernels
                .list()
                .iter()
                .map(KernelInfo::of)
                .filter(|KernelInfo { description: it, .. }| {
                    !(it.is_gated
                        || it.has_zero_points
                        || it.scales_output
                        || it.ragged.is_some()
                        || it.takes_list)
                })
                .collect()
        }
        [
            list(&F32_GEMMS),
            list(&F64_GEMMS),
            list(&C32_GEMMS),
            list(&C64_GEMMS),
            list(&INTEGER_GEMMS),
        ]
        .concat()
    });
    ALL.iter()
}

impl KernelInfo {
    pub(crate) fn of<E: Epilogue>(kernel: &'static GemmEntry<E>) -> Self {
        Self { launch: &kernel.entry().launch, description: *kernel.description() }
    }

    /// The same as one launch has it.
    pub(crate) fn tiled(self, description: Description) -> Self {
        Self { description, ..self }
    }

    /// The name that [`Gemm::kernel`](crate::Gemm::kernel) takes, and that profilers show.
    pub fn name(&self) -> &'static str {
        self.launch.name
    }

    /// The instructions that it multiplies with.
    pub fn op_class(&self) -> OpClass {
        self.description.op_class
    }

    /// The types that A and B may each have. A tf32 kernel takes `f32` operands, with
    /// [`Gemm::tf32`](crate::Gemm::tf32). A kernel for 8-bit integers has 4-bit ones widened first.
    pub fn operand_types(&self) -> &'static [ElementType] {
        // Types that go together are neighbours in the list.
        let takes = |&it: &_| self.description.multiplies(it) || self.description.widens(it);
        let mut runs = ElementType::ALL.chunk_by(|left, right| takes(left) == takes(right));
        runs.find(|run| takes(&run[0])).unwrap_or_default()
    }

    /// Whether one operand is a [`SparseMatrix`](crate::SparseMatrix).
    pub fn is_sparse(&self) -> bool {
        self.description.is_sparse
    }

    /// Whether one operand is a [`QuantisedMatrix`](crate::QuantisedMatrix). The other then has its [type](Self::operand_types).
    pub fn is_quantised(&self) -> bool {
        self.description.is_quantised
    }

    /// Whether both operands are a [`BlockScaledMatrix`](crate::BlockScaledMatrix).
    pub fn is_block_scaled(&self) -> bool {
        self.description.scaling.is_some()
    }

    /// Whether it needs [`Gemm::fast_accumulation`](crate::Gemm::fast_accumulation).
    pub fn has_fast_accumulation(&self) -> bool {
        self.description.has_fast_accumulation
    }

    /// Whether it needs [`Gemm::fast_f32`](crate::Gemm::fast_f32).
    pub fn is_fast_f32(&self) -> bool {
        self.description.splits_f32()
    }

    /// Whether it can write one [triangle](crate::Gemm::triangle) of D.
    pub fn writes_triangle(&self) -> bool {
        self.description.coverage.has_triangle()
    }

    /// Whether it writes nothing else.
    pub fn needs_triangle(&self) -> bool {
        self.description.coverage == Coverage::Triangle
    }

    /// What it can sum of bits, if those are its operands.
    pub fn bit_ops(&self) -> &'static [BitOp] {
        self.description.bit_ops
    }

    /// The instruction set that it needs.
    pub fn target(&self) -> Target {
        self.launch.target
    }

    /// Whether each launch chooses its [`Tiling`](crate::Tiling). In a [`Choice`](crate::Choice), its
    /// tile, stages, cluster and shared memory are then that launch's, and otherwise the most.
    pub fn is_dynamic(&self) -> bool {
        self.description.is_dynamic()
    }

    /// Whether it can cut tiles along k.
    pub fn cuts_tiles(&self) -> bool {
        self.description.cuts_tiles
    }

    /// The m, n and k of what a block multiplies in one step.
    pub fn tile(&self) -> [u32; 3] {
        self.description.tile
    }

    /// How many steps of operands it keeps in shared memory.
    pub fn stages(&self) -> u32 {
        self.description.stages
    }

    /// How many blocks work as a cluster.
    pub fn cluster(&self) -> u32 {
        self.description.cluster.blocks()
    }

    /// The bytes of shared memory that a block uses.
    pub fn shared_bytes(&self) -> usize {
        self.description.shared_bytes as usize
    }

    /// Whether this device can run it.
    pub fn runs_on(&self, device: &DeviceInfo) -> bool {
        device.check_runs(self.launch).is_ok()
    }
}
