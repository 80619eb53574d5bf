//! The kernel that puts the new tokens' keys and values into a cache.

use crate::{
    heads::Heads,
    rotary::Rotary,
    sequences::{Keys, Queries, Span},
};
use falchion_arch::{
    Kernel, Param, SharedPtr, Target, grid, thread,
    warp::{self, WARP_SIZE},
};
use falchion_numeric::{ElementType, bf16, half_t};
use falchion_tile::Divisor;

pub(crate) const WARPS: u32 = 4;

/// Each warp copies one head of one token, in K and in V, to its query's place among the keys. With a rotary embedding it turns
/// the key, and further warps each turn a head of Q.
#[derive(Debug)]
pub struct Append<const STARTS_EARLY: bool>;

/// The parameters of [`Append`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct AppendParams {
    pub(crate) queries: Queries,
    pub(crate) keys: Keys,
    /// Q, K and V, and where each goes. Their rows are all vectors.
    pub(crate) from: [Heads; 3],
    pub(crate) to: [Heads; 3],
    pub(crate) rotary: Rotary,
    pub(crate) element: ElementType,
    pub(crate) key_heads: u32,
    pub(crate) width: u32,
    pub(crate) warps: u32,
    /// The tiles of one row that a head has, and the heads of a matrix: those of the keys, and then any of the queries.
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
        let AppendParams {
            queries,
            keys,
            from,
            to,
            rotary,
            element,
            key_heads,
            width,
            warps,
            extents: [tiles, heads],
        } = params.get();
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
        // SAFETY: only a matrix's own tokens are read, and only rows that the cache has are written.
        unsafe {
            let (sequence, own, query) = queries.find(matrix, tile, [1, 1]);
            if query >= own.len {
                return;
            }
            let is_query = head >= *key_heads;
            let at =
                [own.matrix, if is_query { head - key_heads } else { head }, own.first + query];
            // The rows and the length are asked for together, so that their waits overlap.
            let row = if is_query { from[0].row(at) } else { from[1].row(at) };
            let row = rotary.load(row, [lane, width / 8]);
            let value = if is_query { [0u32; 4] } else { from[2].row(at).add(lane.into()).read() };
            let span =
                if sequence < queries.sequences { keys.of(sequence) } else { Span::default() };
            // A place before the first key wraps round to one that does not exist.
            let place = (query + span.len).wrapping_sub(own.len);
            let vector = match element {
                _ if rotary.address == 0 => row.own,
                ElementType::F16 => row.turned::<half_t>(place as i32),
                _ => row.turned::<bf16>(place as i32),
            };
            if is_query {
                return to[0].row(at).add(lane.into()).write(vector);
            }
            if let (true, [matrix, row]) = keys.locate(span, place) {
                to[1].row([matrix, head, row]).add(lane.into()).write(vector);
                to[2].row([matrix, head, row]).add(lane.into()).write(value);
            }
        }
    }
}
