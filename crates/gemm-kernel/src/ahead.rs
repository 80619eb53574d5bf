//! Fetching a part of the operands into L2 while the previous kernel ends, when memory has little
//! else to do.

use falchion_arch::{GlobalPtr, thread, tma, warp};
use falchion_numeric::rolled;

/// Runs of bytes at equal distances. The whole grid shares them, so that none is fetched twice.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Lines {
    pub(crate) start: GlobalPtr<u8>,
    pub(crate) stride: u64,
    pub(crate) count: u32,
    pub(crate) bytes: u32,
}

impl Lines {
    #[cfg(not(target_arch = "nvptx64"))]
    pub(crate) const NONE: Self = Self { start: GlobalPtr::new(0), stride: 0, count: 0, bytes: 0 };

    /// Starts fetching the share of one `warp` out of this many `warps` in each block.
    ///
    /// # Safety
    /// They are live memory, in whole units of 16 bytes.
    #[inline(always)]
    pub(crate) unsafe fn prefetch(&self, warp: u32, warps: u32) {
        let blocks = thread::grid_dim_x();
        let mut line = warp * blocks + thread::block_idx_x();
        while line < rolled(self.count) {
            let start = self.start.add(u64::from(line) * self.stride);
            if warp::elect() {
                // SAFETY: the caller's promise.
                unsafe { tma::prefetch(start, self.bytes) };
            }
            warp::sync();
            line += warps * blocks;
        }
    }
}
