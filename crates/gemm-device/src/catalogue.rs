//! The shipped kernels, as a user sees them.

use falchion_arch::{Launch, Target};
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{Description, OpClass, host::GemmEntry};
use falchion_numeric::ElementType;
use falchion_runtime::DeviceInfo;
use std::sync::LazyLock;

/// One GEMM kernel. Which kernels there are, and their names, may change between releases.
#[derive(Clone, Copy, Debug)]
pub struct KernelInfo {
    launch: &'static Launch,
    description: Description,
}

/// Every shipped GEMM kernel.
pub fn kernels() -> impl Iterator<Item = &'static KernelInfo> {
    static ALL: LazyLock<Vec<KernelInfo>> = LazyLock::new(|| {
        let singles = falchion_kernels::F32_GEMMS.iter().map(KernelInfo::of);
        singles.chain(falchion_kernels::F64_GEMMS.iter().map(KernelInfo::of)).collect()
    });
    ALL.iter()
}

impl KernelInfo {
    pub(crate) fn of<E: Epilogue>(kernel: &GemmEntry<E>) -> Self {
        Self { launch: &kernel.entry.launch, description: kernel.description }
    }

    /// The name that [`Gemm::kernel`](crate::Gemm::kernel) takes, and that profilers show.
    pub fn name(&self) -> &'static str {
        self.launch.name
    }

    /// The instructions that it multiplies with.
    pub fn op_class(&self) -> OpClass {
        self.description.op_class
    }

    /// The type that it multiplies. A tf32 kernel takes `f32` operands, with
    /// [`Gemm::tf32`](crate::Gemm::tf32).
    pub fn operand_type(&self) -> ElementType {
        self.description.operand
    }

    /// The instruction set that it needs.
    pub fn target(&self) -> Target {
        self.launch.target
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
        self.description.cluster
    }

    /// The bytes of shared memory that a block uses.
    pub fn shared_memory(&self) -> usize {
        self.launch.shared_bytes as usize
    }

    /// Whether this device can run it.
    pub fn runs_on(&self, device: &DeviceInfo) -> bool {
        device.check_runs(self.launch).is_ok()
    }
}
