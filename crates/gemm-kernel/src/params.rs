//! What the host works out for a launch, so that no thread has to.

use crate::{scheduler::Tiling, writer::Output};
use falchion_arch::{tma::TensorMap, wgmma::Major};
use falchion_epilogue::Epilogue;

/// How a main loop reads A or B.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Operand {
    pub(crate) major: Major,
    /// 1, or 0 where one matrix serves the whole batch.
    pub(crate) batch_step: u32,
}

/// The parameters of every GEMM kernel.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Params<E: Epilogue> {
    // First, so that they lie at multiples of 64.
    pub(crate) a_map: TensorMap,
    pub(crate) b_map: TensorMap,
    pub(crate) d_map: TensorMap,
    pub(crate) a: Operand,
    pub(crate) b: Operand,
    pub(crate) tiling: Tiling,
    pub(crate) output: Output<E>,
}
