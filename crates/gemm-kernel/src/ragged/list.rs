//! The passes that turn ends into a list. An end below an earlier one counts as that, so no two groups overlap.

use super::Ends;
use bytemuck::{Pod, Zeroable};
use core::ops::Range;
use falchion_arch::{
    GlobalPtr, Kernel, Param, SharedPtr, Target, grid, thread,
    warp::{self, WARP_SIZE},
};
use falchion_tile::BlockScan;

const THREADS: u32 = 256;
const WARPS: usize = (THREADS / WARP_SIZE) as usize;
/// A group is cut at multiples of this many rows, which is wgmma's least step.
const CUT_ROWS: u32 = 8;
/// The most entries of a band.
const BAND: u32 = 8;

/// The rows of one group that some tiles have. The first of a list of tiles only gives its length, as its `end`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub(crate) struct Listed {
    pub(crate) group: u32,
    pub(crate) start: u32,
    pub(crate) end: u32,
    /// Its place in its band, and the entries of that. The tiles of a band are in progress together, and so share their weights in L2.
    pub(crate) band: [u16; 2],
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

/// The parameters of [`ListTiles`], and of [`ListGroups`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ListParams {
    pub(crate) ends: Ends,
    pub(crate) list: GlobalPtr<Listed>,
    /// The most rows of a tile, which is a multiple of [`BOX_ROWS`](super::BOX_ROWS).
    pub(crate) width: u32,
    pub(crate) cleared: Rows,
}

impl ListParams {
    /// The classes of width by which groups are sorted, and so the fewest blocks.
    pub(crate) const CLASSES: u32 = 8;
    /// The rows that a block clears at a time.
    #[cfg(not(target_arch = "nvptx64"))]
    pub(crate) const ROWS_PER_BLOCK: u32 = WARPS as u32;
}

/// Cuts ragged rows into tiles. Its first blocks each list one class of groups, and all clear the rows that no group has.
///
/// The widest tiles come first. Clusters that take tiles in turn then each get as much work, and end on short ones.
#[derive(Debug)]
pub struct ListTiles<const STARTS_EARLY: bool = false>;

impl<const STARTS_EARLY: bool> Kernel for ListTiles<STARTS_EARLY> {
    type Params = ListParams;
    type Shared = [BlockScan<WARPS>; 3];

    const TARGET: Target = if STARTS_EARLY { Target::Sm90 } else { Target::Sm80 };
    const THREADS: u32 = THREADS;
    const STARTS_EARLY: bool = STARTS_EARLY;

    #[inline(always)]
    unsafe fn run(params: Param<'_, ListParams>, scans: SharedPtr<Self::Shared>) {
        let ListParams { ends, list, width, cleared } = *params;
        // SAFETY: each scan is used once, and the list has room for a tile more than
        // each group fills. A thread's tiles have their own places in it.
        unsafe {
            let (groups, last_end) = own_groups::<STARTS_EARLY>(ends, scans.at(0));
            clear(cleared, last_end, ends.extent);
            let class = thread::block_idx_x();
            if class >= ListParams::CLASSES {
                return;
            }
            let groups = groups.map(|(group, rows)| Group::new(group, rows, width));
            let (mut wider, mut equal) = (0, 0);
            for group in groups.clone() {
                wider += if group.class < class { group.tiles } else { 0 };
                equal += if group.class == class { group.tiles } else { 0 };
            }
            let (_, wider) = BlockScan::before(scans.at(1), wider, u32::wrapping_add);
            let (before, equal) = BlockScan::before(scans.at(2), equal, u32::wrapping_add);
            let places = list.add((1 + wider + before).into());
            groups.filter(|it| it.class == class).fold(places, |places, it| it.write(places));
            if thread::thread_idx_x() == 0 && class + 1 == ListParams::CLASSES {
                list.write(Listed { end: wider + equal, ..Listed::zeroed() });
            }
        }
    }
}

/// For ragged k, one block gives each group an entry.
#[derive(Debug)]
pub struct ListGroups<const STARTS_EARLY: bool = false>;

impl<const STARTS_EARLY: bool> Kernel for ListGroups<STARTS_EARLY> {
    type Params = ListParams;
    type Shared = BlockScan<WARPS>;

    const TARGET: Target = ListTiles::<STARTS_EARLY>::TARGET;
    const THREADS: u32 = THREADS;
    const STARTS_EARLY: bool = STARTS_EARLY;

    #[inline(always)]
    unsafe fn run(params: Param<'_, ListParams>, scan: SharedPtr<Self::Shared>) {
        // SAFETY: the scan is used once, and the list has a place for each group.
        unsafe {
            for (group, Range { start, end }) in own_groups::<STARTS_EARLY>(params.ends, scan).0 {
                params.list.add(group.into()).write(Listed { group, start, end, band: [0, 1] });
            }
        }
    }
}

/// This thread's groups with their parts of the axis, and where the last of all ends. It waits for the previous kernel.
///
/// # Safety
/// Every thread of the block calls it, once. The `ends` are live, and nothing else uses the `scan`.
#[inline(always)]
unsafe fn own_groups<const STARTS_EARLY: bool>(
    ends: Ends,
    scan: SharedPtr<BlockScan<WARPS>>,
) -> (impl Iterator<Item = (u32, Range<u32>)> + Clone, u32) {
    if STARTS_EARLY {
        grid::let_next_start();
        grid::wait_for_previous();
    }
    let each = ends.groups.div_ceil(THREADS);
    let first = thread::thread_idx_x() * each;
    let own = first..(first + each).min(ends.groups);
    // SAFETY: those groups exist.
    let highest = move |before: u32, group| unsafe { ends.of(group) }.max(before);
    // SAFETY: the whole block is here.
    let (start, last_end) =
        unsafe { BlockScan::before(scan, own.clone().fold(0, highest), u32::max) };
    let groups = own.scan(start, move |end, group| {
        let start = core::mem::replace(end, highest(*end, group));
        Some((group, start..*end))
    });
    (groups, last_end)
}

/// One group, in as few tiles as it fits.
struct Group {
    number: u32,
    rows: Range<u32>,
    tiles: u32,
    /// From 0, for the widest tiles.
    class: u32,
}

impl Group {
    #[inline(always)]
    fn new(number: u32, rows: Range<u32>, width: u32) -> Self {
        let tiles = (rows.end - rows.start).div_ceil(width.max(1));
        let each = (rows.end - rows.start) / tiles.max(1);
        Self { number, rows, tiles, class: (width - each) * ListParams::CLASSES / width.max(1) }
    }

    /// Writes its entries from this `place` on, and gives the one after them. Its tiles are about equally wide, and its
    /// bands equally long: two halves are faster than a whole and a sliver.
    ///
    /// # Safety
    /// Those places are in the list, and no other thread's.
    #[inline(always)]
    unsafe fn write(self, mut place: GlobalPtr<Listed>) -> GlobalPtr<Listed> {
        let (Range { mut start, end }, mut left) = (self.rows, self.tiles);
        while left > 0 {
            let band = left.div_ceil(left.div_ceil(BAND).max(1));
            for index in 0..band {
                let rows = (end - start).div_ceil(CUT_ROWS).div_ceil(left.max(1)) * CUT_ROWS;
                let (cut, band) = (end.min(start + rows), [index as u16, band as u16]);
                // SAFETY: it has a place for each tile.
                unsafe { place.write(Listed { group: self.number, start, end: cut, band }) };
                (start, left, place) = (cut, left - 1, place.add(1));
            }
        }
        place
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
                    8 => element.cast().write(0u64),
                    _ => element.cast().write([0u32; 4]),
                }
            }
            column += WARP_SIZE;
        }
        row += thread::grid_dim_x() * WARPS as u32;
    }
}
