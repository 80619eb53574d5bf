//! The kernel that puts the new tokens' keys and values into a cache.

use crate::{
    heads::Heads,
    sequences::{Keys, Queries},
};
use falchion_arch::{
    Kernel, Param, SharedPtr, Target, grid, thread,
    warp::{self, WARP_SIZE},
};
use falchion_tile::Divisor;

pub(crate) const WARPS: u32 = 4;

/// Each warp copies one head of one token, in K and in V, to its query's place among the keys.
#[derive(Debug)]
pub struct Append<const STARTS_EARLY: bool>;

/// The parameters of [`Append`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct AppendParams {
    pub(crate) queries: Queries,
    pub(crate) keys: Keys,
    /// K and V, whose rows are all vectors.
    pub(crate) new: [Heads; 2],
    pub(crate) cache: [Heads; 2],
    pub(crate) width: u32,
    pub(crate) warps: u32,
    /// The tiles of one row that a head has, and the heads of a matrix.
    pub(crate) extents: [Divisor; 2],
}

impl<const STARTS_EARLY: bool> Kernel for Append<STARTS_EARLY> {
    type Params = AppendParams;
    type Shared = ();

    const TARGET: Target = if STARTS_EARLY { Target::Sm90 } else { Target::Sm80 };
    const THREADS: u32 = WARPS * WARP_SIZE;
    const STARTS_EARLY: bool = STARTS_EARLY;

    #[inline(always)]
    unsafe fn run(params: Param<'_, AppendParams>, _: SharedPtr<()>) {
        let AppendParams { queries, keys, new, cache, width, warps, extents: [tiles, heads] } =
            params.get();
        let (index, lane) = (thread::block_idx_x() * WARPS + warp::index(), warp::lane_id());
        let (rest, tile) = tiles.divide(index);
        let (matrix, head) = heads.divide(rest);
        if STARTS_EARLY {
            grid::let_next_start();
            grid::wait_for_previous();
        }
        if index >= *warps || 8 * lane >= *width {
            return;
        }
        // SAFETY: only a sequence's own tokens are read, and only rows that the cache has are written.
        unsafe {
            let (sequence, own, query) = queries.find(matrix, tile, [1, 1]);
            if sequence >= queries.sequences || query >= own.len {
                return;
            }
            let from = [own.matrix, head, own.first + query];
            let vectors = new.map(|it| it.row::<[u32; 4]>(from).add(lane.into()).read());
            // A place before the first key wraps round to one that does not exist.
            let span = keys.of(sequence);
            if let (true, [matrix, row]) =
                keys.locate(span, (query + span.len).wrapping_sub(own.len))
            {
                for (cache, &vector) in cache.iter().zip(&vectors) {
                    cache.row([matrix, head, row]).add(lane.into()).write(vector);
                }
            }
        }
    }
}
