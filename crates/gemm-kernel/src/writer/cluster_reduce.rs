//! Split-K that adds up its pieces inside a cluster, through distributed shared memory.
//!
//! Each block has summed a piece of k of the same tile. It finishes a share of the tile's columns, and
//! sends its sums of each share to the block that finishes that:
//!
//! ```text
//!            its sums     what it receives, and adds up in this order
//! block 0    a0 b0 c0     a0 + a1 + a2
//! block 1    a1 b1 c1     b0 + b1 + b2
//! block 2    a2 b2 c2     c0 + c1 + c2
//! ```

use super::{Context, TmaStore, Writer, destination::Destination};
use crate::{
    accumulator::RegisterTiles,
    description::Described,
    preparation::Preparation,
    tile::Tile,
    value::{EpilogueOf, Sum},
};
use bytemuck::cast;
use core::marker::PhantomData;
use falchion_arch::{
    Param, SharedPtr, cluster, field,
    mbarrier::{Mbarrier, Phase},
    warp::{self, WARP_SIZE},
};
use falchion_epilogue::Epilogue;
use falchion_numeric::rolled;
use falchion_tile::{RegisterTile, lane};

/// A lane holds four sums of this many columns, which it sends at once.
const GROUP: u32 = 8;

/// Adds up the pieces of a [`ClusterSplitK`](crate::Schedule::ClusterSplitK), and hands each block's
/// share of the tile to writer `W`. Any other tile goes straight to that.
#[derive(Debug)]
pub struct ClusterReduce<W = TmaStore>(PhantomData<W>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Params<W> {
    pieces: u32,
    /// The columns of each share.
    columns: u32,
    inner: W,
}

#[repr(C)]
pub struct Barriers<W> {
    /// Every warp of every piece is done with its stages.
    ready: Mbarrier,
    /// This block's share has come from all the others.
    landed: Mbarrier,
    inner: W,
}

// SAFETY: a cluster that cuts its tile has no other, as its scheduler is round robin, so its stages are free for the sums. The shares
// cover the tile once.
unsafe impl<S: Sum, A: RegisterTiles<Sum = S>, W: Writer<A>> Writer<A> for ClusterReduce<W> {
    type Params<E: Epilogue> = Params<W::Params<E>>;
    type Barriers = Barriers<W::Barriers>;
    type State = W::State;

    const HAS_STORE_WARP: bool = W::HAS_STORE_WARP;
    const REDUCES_IN_CLUSTER: bool = {
        assert!(!A::IS_STACKED, "a warpgroup that reduces in a cluster sums 64 rows");
        true
    };

    fn prepare<E: EpilogueOf<S>>(launch: &Preparation, to: &Destination<E>) -> Self::Params<E> {
        let (pieces, columns) = (launch.kernel.cluster.pieces(), launch.kernel.own_columns());
        Params { pieces, columns, inner: W::prepare(launch, to) }
    }

    #[inline(always)]
    unsafe fn init<E: Epilogue>(
        params: Param<'_, Self::Params<E>>,
        context: Context<Self::Barriers>,
    ) {
        let warps = context.kernel.team_rows / RegisterTile::ROWS;
        // SAFETY: one warp is here, before the barriers are published.
        unsafe {
            if warp::elect() {
                field!(context.barriers, Self::Barriers, ready).init(params.pieces * warps);
                field!(context.barriers, Self::Barriers, landed).init(1);
            }
            W::init(field!(params, Self::Params<E>, inner), inner(context));
        }
    }

    #[inline(always)]
    unsafe fn run_store_warp<E: EpilogueOf<S>>(
        params: Param<'_, Self::Params<E>>,
        context: Context<Self::Barriers>,
        tiles: impl Iterator<Item = Tile> + Clone,
    ) {
        let shares = tiles.map(|tile| own_share(&tile, params.columns));
        // SAFETY: those are what the consumers hand on.
        unsafe { W::run_store_warp(field!(params, Self::Params<E>, inner), inner(context), shares) }
    }

    #[inline(always)]
    unsafe fn start<E: Epilogue>(
        params: Param<'_, Self::Params<E>>,
        context: Context<Self::Barriers>,
    ) -> W::State {
        // SAFETY: its barriers were published with these.
        unsafe { W::start(field!(params, Self::Params<E>, inner), inner(context)) }
    }

    #[inline(always)]
    unsafe fn write<K: Described, E: EpilogueOf<S>>(
        params: Param<'_, Self::Params<E>>,
        context: Context<Self::Barriers>,
        state: &mut W::State,
        warp: u32,
        tile: &Tile,
        sums: &mut A,
    ) {
        let share = own_share(tile, params.columns);
        // SAFETY: every warp of every piece is here with its only tile, of which it then holds the share.
        unsafe {
            if params.pieces > 1 {
                exchange(context, warp, tile, params.columns, sums.registers_mut());
            }
            let params = field!(params, Self::Params<E>, inner);
            W::write::<K, E>(params, inner(context), state, warp, &share, sums);
        }
    }
}

#[inline(always)]
fn inner<W>(context: Context<Barriers<W>>) -> Context<W> {
    let Context { kernel, target, stages, staging, staging_bytes, barriers, team } = context;
    let barriers = field!(barriers, Barriers<W>, inner);
    Context { kernel, target, stages, staging, staging_bytes, barriers, team }
}

/// What this block finishes of `tile`, if shares have so many `columns`.
#[inline(always)]
fn own_share(tile: &Tile, columns: u32) -> Tile {
    let first = tile.cluster.place()[2] * columns;
    Tile { origin: tile.origin.moved(0, first), shape: [tile.shape[0], columns], ..*tile }
}

/// Sends away `sums`, and leaves in their first columns the totals of this block's share. A share
/// has `each` columns.
///
/// # Safety
/// Every consumer of every piece calls it once, when it has summed its last tile.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn exchange<S: Sum, W>(
    context: Context<Barriers<W>>,
    warp: u32,
    tile: &Tile,
    each: u32,
    sums: &mut [S],
) {
    let ready = field!(context.barriers, Barriers<W>, ready);
    let landed = field!(context.barriers, Barriers<W>, landed);
    let (pieces, groups) = (tile.cluster.own_pieces(), sums.as_chunks_mut::<4>().0);
    // Otherwise the assembler works out every address before the main loop, and spills them.
    let each = warp::uniform(each);
    let group_bytes = context.kernel.team_rows * GROUP * size_of::<S>() as u32;
    let lanes: SharedPtr<[u32; 4]> =
        context.stages.byte_add((warp * WARP_SIZE + lane()) * 16).cast();
    let place =
        |piece: u32, column: u32| lanes.byte_add((piece * each + column) / GROUP * group_bytes);
    // SAFETY: each block waits for all the arrivals and bytes that come to it, and each group of each
    // piece has a place of its own.
    unsafe {
        if warp == 0 && warp::elect() {
            landed.arrive_expecting((tile.shape[1] - each) / GROUP * group_bytes);
        }
        warp::sync();
        ready.in_each(pieces).arrive(0);
        ready.wait(Phase::FIRST);

        // Later pieces are served first. Were all blocks to start with the same one, they would queue for it.
        let (own, share_bytes) = (tile.cluster.place()[2], each / GROUP * group_bytes);
        let first = lanes.byte_add(own * share_bytes);
        let own = pieces.first + own * pieces.stride;
        for is_second_pass in (0..rolled(2)).map(|pass| pass == 1) {
            // Hidden, or the addresses that the passes share would all be kept.
            let (mut rank, mut offset) = (warp::uniform(pieces.first), warp::uniform(0));
            for index in 0..groups.len() as u32 {
                if rolled(index * GROUP) >= tile.shape[1] {
                    break;
                }
                let (group, to) = (cast(groups[index as usize]), first.byte_add(offset));
                match (rank <= own) == is_second_pass {
                    true if rank == own => to.write(group),
                    true => cluster::send(group, rank, to, landed),
                    false => (),
                }
                offset += group_bytes;
                if offset == share_bytes {
                    (rank, offset) = (rank + pieces.stride, 0);
                }
            }
        }

        landed.wait(Phase::FIRST);
        // There are at least two pieces.
        let half = groups.len() / 2;
        for piece in 0..rolled(pieces.count) {
            for (index, totals) in (0..).zip(&mut groups[..half]) {
                if index * GROUP < each {
                    let group: [S; 4] = cast(place(piece, index * GROUP).read());
                    let added = core::array::from_fn(|it| totals[it].plus(group[it]));
                    *totals = if piece == 0 { group } else { added };
                }
            }
        }
    }
}
