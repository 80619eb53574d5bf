//! Hopper's skeleton for warpgroups that take turns at the tensor cores.

use super::{
    Skeleton,
    specialized::{AccumulatorOf, Block, ParamsOf, Plan, SumOf},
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
use falchion_tile::{Role, Turns, WARPS_PER_GROUP};

/// As [`Cooperative`](super::Cooperative), but each of two warpgroups has tiles of 64 rows to itself,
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
        assert!(L::TILE[0] == 64, "a ping-pong tile has 64 rows");
        Plan::<L, M, S, W, STAGES, 2>::DESCRIPTION
    };
}

impl<L, M, S, W, const STAGES: usize> Skeleton for PingPong<L, Stages<STAGES>, M, S, W>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
{
    type Sum = SumOf<L, M>;
    type Params<E: Epilogue> = ParamsOf<L, M, S, W, E>;

    const TARGET: Target = Target::Sm90a;
    const THREADS: u32 = Plan::<L, M, S, W, STAGES, 2>::ROLES.threads();
    const SHARED_BYTES: u32 = Plan::<L, M, S, W, STAGES, 2>::SHARED_BYTES;
    const STARTS_EARLY: bool = true;

    fn prepare<E: EpilogueOf<Self::Sum>>(
        launch: &mut Preparation,
        to: &Destination<E>,
    ) -> Self::Params<E> {
        Plan::<L, M, S, W, STAGES, 2>::prepare(launch, to)
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<Self::Sum>>(
        params: Param<'_, Self::Params<E>>,
        shared: SharedPtr<u8>,
    ) {
        // SAFETY: every role goes through the same tiles. A warpgroup's turn comes only once the
        // other has waited for all the stages that it skipped.
        unsafe {
            let block = Block::<L, M, S, W, E, STAGES, 2>::start(params, shared);
            let (group, warp) = match block.role {
                Role::Mover(mover) => return block.run_mover(mover),
                Role::Consumer(warp) => (warp / WARPS_PER_GROUP, warp % WARPS_PER_GROUP),
            };
            let (mut stages, mut writer) = block.become_consumer(group);
            let (mut turn, mut sums) = (Turns::join(block.turns(), group), Accumulator::zero());
            for (count, number) in (0u32..).zip(block.numbers()) {
                let tile = block.tile(number);
                if count % 2 != group {
                    stages.skip(tile.steps);
                } else {
                    if tile.steps > 0 {
                        turn.wait();
                        M::sum(block.math(), &tile, warp, &mut stages, &mut sums, || turn.pass());
                    }
                    let tile = block.tile(number);
                    W::write::<Self, E>(
                        block.writer(),
                        block.context(group),
                        &mut writer,
                        warp,
                        &tile,
                        &sums,
                    );
                }
                // Without this the assembler takes the whole loop to be divergent.
                warp::sync();
            }
        }
    }
}
