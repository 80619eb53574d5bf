//! Hopper's skeleton for warpgroups that share a tile, and end it one after the other.

use super::{
    Skeleton,
    block::{Block, zero_if_empty},
    layout::{AccumulatorOf, BlockLayout, ParamsOf, SumOf},
};
use crate::{
    accumulator::Accumulator,
    config::Stages,
    description::{Described, Description},
    load::Load,
    math::{DefaultMath, Math},
    preparation::Preparation,
    scheduler::{Persistent, Scheduler},
    value::EpilogueOf,
    writer::{Destination, TmaStore, Writer},
};
use core::marker::PhantomData;
use falchion_arch::{Param, SharedPtr, Target, warp};
use falchion_epilogue::Epilogue;
use falchion_tile::{OrderBarrier, Role, WARPS_PER_GROUP};

/// As [`Cooperative`](super::Cooperative) on 128 rows, but the two warpgroups take turns at a tile's last
/// steps. Each then writes its half while the other multiplies, as in [`PingPong`](super::PingPong), and they
/// still share the loads of B.
///
/// ```text
/// warpgroup 0    sum 0 . . . .  last steps  write 0     sum 1 . . . . . . . . .
/// warpgroup 1    sum 0 . . . .              last steps  write 0     sum 1 . . .
/// ```
#[derive(Debug)]
pub struct Staggered<
    L,
    Depth,
    M = <<L as Load>::Stage as DefaultMath>::Math,
    S = Persistent,
    W = TmaStore,
>(PhantomData<(L, Depth, M, S, W)>);

impl<L, M, S, W, const STAGES: usize> Described for Staggered<L, Stages<STAGES>, M, S, W>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
{
    const DESCRIPTION: Description = {
        assert!(
            L::TILE[0] == 128 && <AccumulatorOf<L, M>>::SHAPE[0] == 16,
            "a staggered tile has 128 rows, of which each warpgroup sums 64"
        );
        BlockLayout::<L, M, S, W, STAGES, 2, 2>::DESCRIPTION
    };
}

// SAFETY: its constants and its block come from one layout, and only its parts touch global memory.
unsafe impl<L, M, S, W, const STAGES: usize> Skeleton for Staggered<L, Stages<STAGES>, M, S, W>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
{
    type Sum = SumOf<L, M>;
    type Params<E: Epilogue> = ParamsOf<L, M, S, W, E>;

    const TARGET: Target = Target::Sm90a;
    const THREADS: u32 = BlockLayout::<L, M, S, W, STAGES, 2, 2>::ROLES.threads();
    const SHARED_BYTES: u32 = BlockLayout::<L, M, S, W, STAGES, 2, 2>::SHARED_BYTES;
    const STARTS_EARLY: bool = true;

    fn prepare<E: EpilogueOf<Self::Sum>>(
        launch: &Preparation,
        to: &Destination<E>,
    ) -> Self::Params<E> {
        BlockLayout::<L, M, S, W, STAGES, 2, 2>::prepare(launch, to)
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<Self::Sum>>(
        params: Param<'_, Self::Params<E>>,
        shared: SharedPtr<u8>,
    ) {
        // SAFETY: every thread is here, with parameters for this launch.
        let block = unsafe { Block::<L, M, S, W, E, STAGES, 2, 2>::start(params, shared) };
        let (group, warp) = match block.role {
            Role::Consumer(warp) => (warp / WARPS_PER_GROUP, warp),
            // SAFETY: each warpgroup writes its half of all the block's tiles.
            Role::Producer(warp) => return unsafe { block.produce(warp, |_| block.tile_ids()) },
        };

        // SAFETY: each consumer gets here once, and below it waits for and passes each of its turns.
        let ((mut stages, mut state), mut turn) =
            unsafe { (block.become_consumer(group), OrderBarrier::join(block.turns(), group)) };
        let (writer, context) = (block.writer(), block.context(group));
        let mut sums = Accumulator::zero();
        for id in block.tile_ids() {
            let tile = block.tile(id);
            zero_if_empty::<S, _>(context.kernel, &tile, &mut sums);
            if tile.steps > 0 {
                // They must all fit the stages, and a narrow tile has little writing to hide.
                let last_steps = stages.depth().min(2 + tile.shape[1] / 80);
                stages.wait_after(tile.steps.saturating_sub(last_steps), &mut turn);
                let pass = || {
                    warp::sync();
                    turn.pass();
                };
                // SAFETY: the producer goes through the same tiles, so the next stages are this one's.
                unsafe { M::sum(block.math(), &tile, warp, &mut stages, &mut sums, pass) };
            }
            let (half, warp) = (block.tile_of(group, id), warp % WARPS_PER_GROUP);
            // SAFETY: every warp of the group writes its half of each tile, as does its store warp.
            unsafe { W::write::<Self, E>(writer, context, &mut state, warp, &half, &mut sums) };
            // Without this the assembler takes the whole loop to be divergent.
            warp::sync();
        }
    }
}
