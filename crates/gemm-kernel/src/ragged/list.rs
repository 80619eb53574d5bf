//! The pass that cuts ragged rows into tiles, and clears the rows that no group has.

use super::{BOX_ROWS, Ends};
use bytemuck::{Pod, Zeroable};
use falchion_arch::{
    GlobalPtr, Kernel, Param, SharedPtr, Target, grid, thread,
    warp::{self, WARP_SIZE},
};
use falchion_tile::BlockScan;

const THREADS: u32 = 256;
const WARPS: usize = (THREADS / WARP_SIZE) as usize;

/// The rows of one group that some tiles have. The first of a list only gives its length, as its `end`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub(crate) struct Listed {
    pub(crate) group: u32,
    pub(crate) start: u32,
    pub(crate) end: u32,
    unused: u32,
}

/// The rows of an output.
#[derive(Clone, Copy, Debug, Zeroable)]
#[repr(C)]
pub(crate) struct Rows {
    pub(crate) first: GlobalPtr<u8>,
    /// In bytes.
    pub(crate) strides: [u64; 2],
    pub(crate) columns: u32,
    pub(crate) element_bytes: u32,
}

/// The parameters of [`ListTiles`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ListParams {
    pub(crate) ends: Ends,
    pub(crate) list: GlobalPtr<Listed>,
    /// The most rows of a tile, which is a multiple of [`BOX_ROWS`].
    pub(crate) width: u32,
    pub(crate) cleared: Rows,
}

impl ListParams {
    /// The rows that a block clears at a time.
    #[cfg(not(target_arch = "nvptx64"))]
    pub(crate) const ROWS_PER_BLOCK: u32 = WARPS as u32;
}

/// Its first block makes the list, and all clear. An end below an earlier one counts as that, so no two groups overlap.
#[derive(Debug)]
pub struct ListTiles<const STARTS_EARLY: bool = false>;

impl<const STARTS_EARLY: bool> Kernel for ListTiles<STARTS_EARLY> {
    type Params = ListParams;
    type Shared = [BlockScan<WARPS>; 2];

    const TARGET: Target = if STARTS_EARLY { Target::Sm90 } else { Target::Sm80 };
    const THREADS: u32 = THREADS;
    const STARTS_EARLY: bool = STARTS_EARLY;

    #[inline(always)]
    unsafe fn run(params: Param<'_, ListParams>, scans: SharedPtr<Self::Shared>) {
        if STARTS_EARLY {
            grid::let_next_start();
            grid::wait_for_previous();
        }
        let ListParams { ends, list, width, cleared } = *params;
        let each = ends.groups.div_ceil(THREADS);
        let first = thread::thread_idx_x() * each;
        let own = first..(first + each).min(ends.groups);
        // SAFETY: those groups exist, each scan is used once, and the list has room for a tile more than
        // each group fills. A thread's tiles have their own places in it.
        unsafe {
            let highest = own.clone().fold(0, |highest, group| ends.of(group).max(highest));
            let (start, last_end) = BlockScan::before(scans.at(0), highest, u32::max);
            clear(cleared, last_end, ends.extent);
            if thread::block_idx_x() > 0 {
                return;
            }
            let groups = own.scan(start, |next, group| {
                let start = *next;
                *next = ends.of(group).max(start);
                Some(Listed { group, start, end: *next, unused: 0 })
            });
            let count = groups.clone().map(|it| (it.end - it.start).div_ceil(width)).sum();
            let (mut place, all) = BlockScan::before(scans.at(1), count, u32::wrapping_add);
            if first == 0 {
                list.write(Listed { end: all, ..Listed::zeroed() });
            }
            for Listed { group, mut start, end, .. } in groups {
                // Two tiles of half the width are faster than a full one and a sliver.
                let mut left = (end - start).div_ceil(width);
                while left > 0 {
                    let rows = (end - start).div_ceil(BOX_ROWS).div_ceil(left) * BOX_ROWS;
                    let cut = end.min(start + rows);
                    place += 1;
                    list.add(place.into()).write(Listed { group, start, end: cut, unused: 0 });
                    (start, left) = (cut, left - 1);
                }
            }
        }
    }
}

/// Writes this thread's share of the zeros in those `rows`, from `start` to `end`.
///
/// # Safety
/// The output has those rows, and is live.
#[inline(always)]
unsafe fn clear(rows: Rows, start: u32, end: u32) {
    let mut row = start + thread::block_idx_x() * WARPS as u32 + thread::thread_idx_x() / WARP_SIZE;
    while row < end {
        let mut column = warp::lane_id();
        while column < rows.columns {
            let offset = u64::from(row) * rows.strides[0] + u64::from(column) * rows.strides[1];
            let element = rows.first.add(offset);
            // SAFETY: each element has one thread.
            unsafe {
                match rows.element_bytes {
                    1 => element.write(0),
                    2 => element.cast().write(0u16),
                    4 => element.cast().write(0u32),
                    _ => element.cast().write(0u64),
                }
            }
            column += WARP_SIZE;
        }
        row += thread::grid_dim_x() * WARPS as u32;
    }
}
