//! The writer for wgmma's accumulators.
//!
//! A tile leaves in subtiles of 32 or 64 columns, each through a staging buffer. The buffers are a
//! pipeline between the consumers and a store warp, which does all that touches global memory:
//!
//! ```text
//! store warp   loads the vectors, and C into each free buffer   stores the buffer, and loads the next C
//!                        | full                                    ^ empty
//! consumers    sum the tile ... apply the epilogue in registers, and write D over C
//! ```

mod consumer;
mod conversion;
mod format;
mod pacing;
mod route;
mod stopping;
mod store_warp;

#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use route::mode_by_tma;

use super::{Context, Writer, destination::Destination, staged::write_staged};
use crate::{
    accumulator::RegisterTiles,
    description::Described,
    preparation::Preparation,
    tile::Tile,
    value::{EpilogueOf, Sum},
};
use falchion_arch::{Param, field, warp::WARP_SIZE};
use falchion_epilogue::Epilogue;
use falchion_tile::{Consumer, RegisterTile};
use format::{FastPath, may_use_tma};
use route::{BufferBarriers, TmaStoreParams};

/// The epilogue runs where wgmma leaves the sums, and TMA moves the output and one full-size input.
/// A launch that TMA cannot serve goes the way of [`Staged`](super::Staged).
///
/// It takes all the shared memory that the stages leave. With room for a whole tile, the consumers
/// never wait for memory.
#[derive(Debug)]
pub struct TmaStore;

// SAFETY: the route fits its buffers and vectors to the staging, TMA clips at the edges, and the store
// warp outlasts its stores.
unsafe impl<S: Sum, A: RegisterTiles<Sum = S>> Writer<A> for TmaStore {
    type Params<E: Epilogue> = TmaStoreParams<E>;
    type Barriers = BufferBarriers;
    type State = Consumer<u8>;

    const HAS_STORE_WARP: bool = true;

    fn prepare<E: EpilogueOf<S>>(
        launch: &Preparation,
        destination: &Destination<E>,
    ) -> TmaStoreParams<E> {
        TmaStoreParams::new(launch, destination)
    }

    #[inline(always)]
    unsafe fn init<E: Epilogue>(
        params: Param<'_, TmaStoreParams<E>>,
        context: Context<BufferBarriers>,
    ) {
        let warps = context.kernel.team_rows / RegisterTile::ROWS;
        // SAFETY: one warp is here, before the barriers are published.
        unsafe { params.route.buffers(context).init(WARP_SIZE, warps * WARP_SIZE) }
    }

    #[inline(always)]
    unsafe fn run_store_warp<E: EpilogueOf<S>>(
        params: Param<'_, TmaStoreParams<E>>,
        context: Context<BufferBarriers>,
        tiles: impl Iterator<Item = Tile> + Clone,
    ) {
        if params.route.is_used() {
            // SAFETY: the consumers follow the same route, for the same tiles.
            unsafe { store_warp::run::<S, E>(params, context, tiles) }
        }
    }

    #[inline(always)]
    unsafe fn start<E: Epilogue>(
        params: Param<'_, TmaStoreParams<E>>,
        context: Context<BufferBarriers>,
    ) -> Consumer<u8> {
        // SAFETY: `init` counted every warp of the team.
        unsafe { params.route.buffers(context).consumer(None) }
    }

    #[inline(always)]
    unsafe fn write<K: Described, E: EpilogueOf<S>>(
        params: Param<'_, TmaStoreParams<E>>,
        context: Context<BufferBarriers>,
        buffers: &mut Consumer<u8>,
        warp: u32,
        tile: &Tile,
        sums: &mut A,
    ) {
        let output = field!(params, TmaStoreParams<E>, output);
        // SAFETY: the store warp has the staging only if the route is used, and then has the same tiles.
        unsafe {
            if params.route.is_used() && tile.slot.is_some() {
                consumer::write_sums(context, buffers, warp, sums.registers());
            } else if const { !may_use_tma::<E>(A::SHAPE[1]) } {
                write_staged::<_, E, _, false>(output, context, warp, tile, sums);
            } else if params.route.is_used() {
                let (place, sums) = ((warp, tile), sums.registers());
                seq_macro::seq!(NUMBER in 0..32 {
                    if const { FastPath::of::<E>(&K::DESCRIPTION, NUMBER).is_some() } && params.route.fast_path == NUMBER {
                        let fast = const { FastPath::of::<E>(&K::DESCRIPTION, NUMBER) };
                        return consumer::write_outputs(params, context, buffers, place, sums, fast);
                    }
                });
                consumer::write_outputs(params, context, buffers, place, sums, None);
            } else {
                write_staged::<_, E, _, true>(output, context, warp, tile, sums);
            }
        }
    }
}
