//! What the host works out for a launch, so that no thread has to.

use crate::{ahead::Lines, main_loop::BitCounts, scheduler::Tiling, writer::Output};
use falchion_arch::{GlobalPtr, tma::TensorMap, wgmma::Major};
use falchion_epilogue::{Epilogue, Values};
use falchion_numeric::ElementType;

/// A or B. TMA has the rest of it from a tensor map.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Operand {
    pub(crate) base: GlobalPtr<u8>,
    /// In bytes, and zero where one matrix serves the whole batch.
    pub(crate) batch_stride: u64,
    /// In bytes, along the axis that is not contiguous. Below 2³² unless TMA reads it.
    pub(crate) line_stride: u64,
    /// m or n, and k. Of packed elements k counts bytes; a sparse matrix has bands of words.
    pub(crate) extents: [u32; 2],
    pub(crate) major: Major,
    pub(crate) element: ElementType,
}

/// The tensor maps of an operand. One that a launch does not use is not encoded.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Maps {
    /// For what a block loads of a step.
    pub(crate) whole: TensorMap,
    /// For the rows of that which the last tile has, if k is the contiguous axis.
    pub(crate) edge: TensorMap,
}

/// The parameters of every GEMM kernel, and of its [`Reduce`](crate::Reduce).
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Params<E: Epilogue> {
    // First, so that they lie at multiples of 64.
    pub(crate) a_maps: Maps,
    pub(crate) b_maps: Maps,
    pub(crate) d_map: TensorMap,
    pub(crate) a: Operand,
    pub(crate) b: Operand,
    pub(crate) tiling: Tiling,
    pub(crate) output: Output<E>,
    /// Of `a` and of `b`.
    pub(crate) bit_counts: [BitCounts; 2],
    /// What it fetches of them into L2 before the previous kernel has ended.
    pub(crate) ahead: [Lines; 2],
    /// How many steps a block loads before the next kernel may start, if that could start beside it.
    pub(crate) steps_alone: u32,
    /// Whether the total of a tile's pieces may not fit `i32`.
    pub(crate) is_wide: bool,
}

/// All that a launch relies on of an epilogue, for a kernel's fingerprint.
pub(crate) const fn signature<E: Epilogue>() -> [u32; 4] {
    let width = size_of::<<E::Sums as Values>::Item>() as u8;
    let values = [E::Sums::LEN as u8, E::Inputs::LEN as u8, E::Outputs::LEN as u8, width];
    [u32::from_le_bytes(values), size_of::<E>() as u32, align_of::<E>() as u32, E::IS_STOCK as u32]
}
