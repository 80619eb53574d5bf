//! Tiles whose rows are longer than TMA's swizzle.

use core::marker::PhantomData;
use falchion_arch::{
    Param, SharedPtr,
    mbarrier::Mbarrier,
    tma::{self, TensorMap},
    warp::{self, WARP_SIZE},
    wgmma::{Descriptor, Major},
};

const ROW_BYTES: u32 = Descriptor::ROW_BYTES;

/// `ROWS` by `COLUMNS` of 16-bit elements `T`, in slabs of 64 columns that each have TMA's 128-byte swizzle. It starts at a
/// multiple of 1024 bytes.
#[repr(C)]
pub struct WideTile<T, const ROWS: usize, const COLUMNS: usize> {
    elements: [[u16; COLUMNS]; ROWS],
    element: PhantomData<T>,
}

impl<T, const ROWS: usize, const COLUMNS: usize> WideTile<T, ROWS, COLUMNS> {
    /// The columns of a slab, and so of a tensor map's box.
    const SLAB_COLUMNS: u32 = ROW_BYTES / 2;
    /// How many slabs it has.
    pub const SLABS: u32 = {
        assert!(size_of::<T>() == 2 && ROWS.is_multiple_of(8) && COLUMNS.is_multiple_of(64));
        COLUMNS as u32 / Self::SLAB_COLUMNS
    };
    /// Its size.
    pub const BYTES: u32 = size_of::<Self>() as u32;

    #[inline(always)]
    fn row(tile: SharedPtr<Self>, slab: u32, row: u32) -> SharedPtr<u8> {
        tile.byte_add((slab * ROWS as u32 + row) * ROW_BYTES).cast()
    }

    /// Starts loading the rows of one box, from the tile's `first` on, from this row and plane of `map`.
    ///
    /// # Safety
    /// As for [`tma::load`].
    #[inline(always)]
    #[track_caller]
    pub unsafe fn load(
        tile: SharedPtr<Self>,
        first: u32,
        map: Param<'_, TensorMap>,
        [row, plane]: [u32; 2],
        barrier: SharedPtr<Mbarrier>,
    ) {
        for slab in 0..Self::SLABS {
            let at = [slab * Self::SLAB_COLUMNS, row, plane];
            // SAFETY: the requirements are the same.
            unsafe { tma::load(Self::row(tile, slab, first), map, at, barrier) };
        }
    }

    /// Zeroes its rows from the `first` on.
    ///
    /// # Safety
    /// The whole warp calls it, and has those rows to itself.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn clear_from(tile: SharedPtr<Self>, first: u32) {
        const PER_ROW: u32 = ROW_BYTES / 16;
        let (below, byte) = (warp::lane_id() / PER_ROW, warp::lane_id() % PER_ROW * 16);
        for row in (first + below..ROWS as u32).step_by((WARP_SIZE / PER_ROW) as usize) {
            for slab in 0..Self::SLABS {
                // SAFETY: each lane has its own 16 bytes.
                unsafe { Self::row(tile, slab, row).byte_add(byte).cast().write([0u32; 4]) };
            }
        }
    }

    /// One `slab` from its `first` row on, a multiple of 8, as an operand that is summed along its rows.
    #[inline(always)]
    pub fn along_rows(tile: SharedPtr<Self>, slab: u32, first: u32) -> Descriptor {
        Descriptor::new(tile, Major::K).further((slab * ROWS as u32 + first) / 8, 8 * ROW_BYTES)
    }

    /// All of it, as an operand that is summed down its columns.
    #[inline(always)]
    pub fn down_columns(tile: SharedPtr<Self>) -> Descriptor {
        Descriptor::with_slabs(tile, Major::Mn, ROWS as u32)
    }
}
