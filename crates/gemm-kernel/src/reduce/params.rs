//! The parameters of the kernels that add up a tile's slots.

use crate::{
    preparation::BitCounts, scheduler::TriangularParams, writer::Output, zero_points::ZeroPoints,
};
use core::ops::Range;
use falchion_arch::thread;
use falchion_epilogue::{Epilogue, Position};

/// The parameters of [`Reduce`](super::Reduce) and [`WideReduce`](super::WideReduce).
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ReduceParams<E: Epilogue> {
    pub(crate) tiles: TriangularParams,
    pub(crate) bit_counts: [BitCounts; 2],
    /// If the pieces are yet to be corrected for them, as they are if the total is wide.
    pub(crate) zero_points: ZeroPoints,
    /// Whether the total of a tile's pieces may not fit `i32`.
    pub(crate) is_wide: bool,
    pub(crate) output: Output<E>,
}

/// A tile that was cut.
pub(super) struct CutTile {
    pub(super) origin: Position,
    /// The slot of its first piece, and those of the rest in order.
    pub(super) first: u32,
    pub(super) rest: Range<u32>,
}

impl<E: Epilogue> ReduceParams<E> {
    /// This block's tile, which its z counts.
    #[inline(always)]
    pub(super) fn own_tile(&self) -> CutTile {
        let (schedule, index) = (&self.tiles.whole.schedule, thread::block_idx_z());
        let (first, rest) = schedule.slots(index);
        CutTile {
            origin: self.tiles.origin(schedule.cut[0] + index, self.output.slots.tile),
            first,
            rest,
        }
    }
}
