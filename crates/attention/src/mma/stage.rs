//! The keys and values of one step, in shared memory.

use crate::{heads::Heads, params::Params, schedule::Tile};
use falchion_arch::{SharedPtr, async_copy, field, thread, wgmma::Major};
use falchion_tile::{Banking, TileCursor};

/// Of K, and of V. Three stages then fit the shared memory of every GPU.
const ELEMENTS: usize = 8192;
/// Eight neighbouring threads copy a cache line of a row, and each has so many columns of it.
const UNIT: u32 = 8;
const PER_LINE: u32 = 8;

/// As many keys and values as fit, in rows of `WIDTH`.
#[repr(C)]
pub struct Stage<const WIDTH: usize> {
    k: [u16; ELEMENTS],
    v: [u16; ELEMENTS],
}

impl<const WIDTH: usize> Stage<WIDTH> {
    pub(super) const KEYS: u32 = (ELEMENTS / WIDTH) as u32;

    /// Its K and V, in which a move is by keys and then by columns.
    #[inline(always)]
    pub(super) fn tiles(stage: SharedPtr<Self>) -> [TileCursor; 2] {
        [field!(stage, Self, k), field!(stage, Self, v)].map(|it| {
            TileCursor::new(it.cast(), Banking::Swizzled, Major::K, [Self::KEYS, WIDTH as u32], 2)
        })
    }

    /// Starts copying a `step` of `tile`. What is past the end of a sequence or of a head becomes zeros, and is not read.
    ///
    /// # Safety
    /// All of the block's `threads` call it, and the stage is free.
    #[inline(always)]
    pub(super) unsafe fn fill<S>(
        stage: SharedPtr<Self>,
        params: &Params<S>,
        (tile, step): (&Tile, u32),
        threads: u32,
    ) {
        let (own_key, own_column) =
            (thread::thread_idx_x() / PER_LINE, thread::thread_idx_x() % PER_LINE * UNIT);
        let targets = Self::tiles(stage).map(|it| it.moved(own_key, own_column));
        for pass in 0..Self::KEYS * PER_LINE / threads {
            let further = pass * threads / PER_LINE;
            // SAFETY: the span is the tile's.
            let (exists, [matrix, row]) =
                unsafe { params.keys.locate(tile.keys, step * Self::KEYS + own_key + further) };
            let copy = |heads: &Heads, target: TileCursor| {
                let source = heads.row::<u16>([matrix, tile.key_head, row]).add(own_column.into());
                for line in 0..WIDTH as u32 / (PER_LINE * UNIT) {
                    let column = line * PER_LINE * UNIT;
                    let is_inside = exists && own_column + column < params.output.width;
                    let (to, from) =
                        (target.moved(further, column).pointer(), source.add(column.into()));
                    // SAFETY: only rows that exist are read, and each unit has one thread.
                    unsafe { async_copy::copy::<[u32; 4]>(to, from.cast(), is_inside) };
                }
            };
            copy(&params.k, targets[0]);
            copy(&params.v, targets[1]);
        }
    }
}
