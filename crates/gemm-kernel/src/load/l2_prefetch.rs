//! Fetching a part of the operands into L2 while the previous kernel ends, when memory has little
//! else to do.

use crate::view::View;
use falchion_arch::{GlobalPtr, thread, tma, warp, wgmma::Major};
use falchion_numeric::rolled;

/// About what memory delivers between two kernels. Any more holds up the first loads.
const BUDGET_BYTES: u64 = 6 << 20;

/// Runs of bytes at equal distances. The whole grid shares them, so that none is fetched twice.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Lines {
    start: GlobalPtr<u8>,
    stride: u64,
    count: u32,
    bytes: u32,
}

impl Lines {
    pub(super) const NONE: Self = Self { start: GlobalPtr::new(0), stride: 0, count: 0, bytes: 0 };

    /// Starts fetching the share of one `warp` out of this many `warps` in each block.
    ///
    /// # Safety
    /// They are live memory, in whole units of 16 bytes.
    #[inline(always)]
    pub(super) unsafe fn prefetch(&self, warp: u32, warps: u32) {
        let blocks = thread::grid_dim_x();
        let mut line = warp * blocks + thread::block_idx_x();
        while line < rolled(self.count) {
            let start = self.start.add(u64::from(line) * self.stride);
            if warp::elect() {
                // SAFETY: a line is live, and whole units of 16 bytes.
                unsafe { tma::prefetch(start, self.bytes) };
            }
            warp::sync();
            line += warps * blocks;
        }
    }
}

/// The first lines of two operands that TMA reads in these `majors`. One that is far smaller than
/// the budget is fetched whole, since every block needs it.
pub(super) fn first_lines(views: [View; 2], majors: [Major; 2]) -> [Lines; 2] {
    let all = [0, 1].map(|index| {
        let stored = views[index].stored();
        let view = if majors[index] == Major::K { stored } else { stored.transposed() };
        let (shape, strides, size) = (view.layout.shape(), view.strides(), view.element_bytes());
        let is_one_run = strides.batch == shape.rows * strides.row && !view.layout.has_outer_axes();
        let matrices = if is_one_run { shape.batch } else { 1 };
        Lines {
            start: GlobalPtr::new(view.address),
            stride: strides.row as u64 * size,
            count: (shape.rows * matrices).min(1 << 30) as u32,
            bytes: (shape.columns as u64 * size).min(1 << 30) as u32 & !15,
        }
    });
    let size = |it: &Lines| u64::from(it.count) * u64::from(it.bytes);
    let one_in = (size(&all[0]) + size(&all[1])).div_ceil(BUDGET_BYTES);
    all.map(|it| match size(&it) {
        0 => Lines::NONE,
        size if size <= BUDGET_BYTES / 8 => it,
        _ => Lines { count: (u64::from(it.count) / one_in) as u32, ..it },
    })
}
