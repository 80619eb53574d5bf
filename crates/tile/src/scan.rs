//! Prefix sums, and their like, over the threads of a block.

use falchion_arch::{
    SharedPtr, field, thread,
    warp::{self, WARP_SIZE},
};

/// The shared memory for one scan over a block of so many `WARPS`.
#[repr(C)]
pub struct BlockScan<const WARPS: usize> {
    totals: [u32; WARPS],
}

impl<const WARPS: usize> BlockScan<WARPS> {
    /// The `value`s of all the threads before this one, and those of all, each combined in order. Zero must
    /// leave a value as it is.
    ///
    /// # Safety
    /// Every thread of the block calls it, and a barrier lies between any two uses of one `scan`.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn before(
        scan: SharedPtr<Self>,
        value: u32,
        combine: impl Fn(u32, u32) -> u32,
    ) -> (u32, u32) {
        let (lane, own) = (warp::lane_id(), thread::thread_idx_x() / WARP_SIZE);
        let from_below = |value, distance: u32| {
            let below = warp::shuffle(value, lane.wrapping_sub(distance));
            if lane >= distance { below } else { 0 }
        };
        let within =
            (0..WARP_SIZE.ilog2()).fold(value, |it, log| combine(from_below(it, 1 << log), it));
        let (totals, mut before, mut all) = (field!(scan, Self, totals), 0, 0);
        // SAFETY: each warp writes its own total, before the barrier.
        unsafe {
            if lane == WARP_SIZE - 1 {
                totals.at(own).write(within);
            }
            thread::sync_threads();
            for warp in 0..WARPS as u32 {
                before = if warp == own { all } else { before };
                all = combine(all, totals.at(warp).read());
            }
        }
        (combine(before, from_below(within, 1)), all)
    }
}
