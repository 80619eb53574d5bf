//! Hopper's skeleton for warpgroups that take turns at the tensor cores.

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

/// As [`Cooperative`](super::Cooperative), but each of two warpgroups has tiles to itself,
/// so that one writes while the other multiplies. That hides a long epilogue, and costs more loads.
///
/// ```text
/// warpgroup 0    sum 0 . . .  write 0 . .  sum 2 . . .  write 2
/// warpgroup 1                 sum 1 . . .  write 1 . .  sum 3 . . .
/// ```
#[derive(Debug)]
pub struct PingPong<
    L,
    Depth,
    M = <<L as Load>::Stage as DefaultMath>::Math,
    S = Persistent,
    W = TmaStore,
>(PhantomData<(L, Depth, M, S, W)>);

impl<L, M, S, W, const STAGES: usize> Described for PingPong<L, Stages<STAGES>, M, S, W>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
{
    const DESCRIPTION: Description = {
        let description = BlockLayout::<L, M, S, W, STAGES, 2>::DESCRIPTION;
        assert!(
            description.team_rows == 64 && L::TILE[0] * L::TILE[1] <= 64 * 256,
            "a ping-pong tile has 64 rows, or with `StackedWgmma` 128 rows and at most 128 columns"
        );
        description
    };
}

// SAFETY: its constants and its block come from one layout, and only its parts touch global memory.
unsafe impl<L, M, S, W, const STAGES: usize> Skeleton for PingPong<L, Stages<STAGES>, M, S, W>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
{
    type Sum = SumOf<L, M>;
    type Params<E: Epilogue> = ParamsOf<L, M, S, W, E>;

    const TARGET: Target = Target::Sm90a;
    const THREADS: u32 = BlockLayout::<L, M, S, W, STAGES, 2>::ROLES.threads();
    const SHARED_BYTES: u32 = BlockLayout::<L, M, S, W, STAGES, 2>::SHARED_BYTES;
    const STARTS_EARLY: bool = true;

    fn prepare<E: EpilogueOf<Self::Sum>>(
        launch: &Preparation,
        to: &Destination<E>,
    ) -> Self::Params<E> {
        BlockLayout::<L, M, S, W, STAGES, 2>::prepare(launch, to)
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<Self::Sum>>(
        params: Param<'_, Self::Params<E>>,
        shared: SharedPtr<u8>,
    ) {
        // SAFETY: every thread is here, with parameters for this launch.
        let block = unsafe { Block::<L, M, S, W, E, STAGES, 2>::start(params, shared) };
        let (writer, in_turns) =
            (block.writer(), || (0u32..).map(|it| it % 2).zip(block.tile_ids()));
        let (group, warp) = match block.role {
            Role::Consumer(warp) => (warp / WARPS_PER_GROUP, warp % WARPS_PER_GROUP),
            Role::Producer(warp) => {
                let of = |team| in_turns().filter(move |it| it.0 == team).map(|(_, id)| id);
                // SAFETY: those are the tiles that each warpgroup writes.
                return unsafe { block.produce(warp, of) };
            }
        };

        // SAFETY: each consumer gets here once, and below it waits for and passes each of its turns.
        let ((mut stages, mut state), mut turn) =
            unsafe { (block.become_consumer(group), OrderBarrier::join(block.turns(), group)) };
        let (context, mut sums) = (block.context(group), Accumulator::zero());
        for (owner, id) in in_turns() {
            let tile = block.tile(id);
            if owner != group {
                // SAFETY: this group's next turn comes only once the other has waited for them all.
                unsafe { stages.skip(tile.steps) };
            } else {
                zero_if_empty::<S, _>(context.kernel, &tile, &mut sums);
                turn.wait();
                if tile.steps > 0 {
                    // SAFETY: the other group's stages were skipped, so the next are this tile's.
                    unsafe {
                        M::sum(block.math(), &tile, warp, &mut stages, &mut sums, || turn.pass())
                    };
                } else {
                    // One lane passes for all, which must first have seen that the turn came.
                    warp::sync();
                    turn.pass();
                }
                // SAFETY: every warp of the group writes its tiles, as does its store warp.
                unsafe {
                    W::write::<Self, E>(
                        writer,
                        context,
                        &mut state,
                        warp,
                        &block.tile(id),
                        &mut sums,
                    )
                };
            }
            // Without this the assembler takes the whole loop to be divergent.
            warp::sync();
        }
    }
}
