//! Hopper's skeleton for warpgroups that share a tile.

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
use falchion_tile::Role;

/// One thread runs load `L` into a pipeline of `Depth` [`Stages`]. A warpgroup runs math `M` for each
/// 64 rows of a tile, and then writer `W`, while the next tile's stages fill.
///
/// ```text
/// producer       load 0 . . . . load 1 . . . . load 2
/// consumers        sum 0 . . . . write 0  sum 1 . . . . write 1
/// store warp       inputs 0        store 0, inputs 1      store 1
/// ```
///
/// Two blocks of 64 rows fit a multiprocessor if their stages take at most 96 KiB.
#[derive(Debug)]
pub struct Cooperative<
    L,
    Depth,
    M = <<L as Load>::Stage as DefaultMath>::Math,
    S = Persistent,
    W = TmaStore,
>(PhantomData<(L, Depth, M, S, W)>);

impl<L, M, S, W, const STAGES: usize> Described for Cooperative<L, Stages<STAGES>, M, S, W>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
{
    const DESCRIPTION: Description = {
        let [rows, columns, _] = L::TILE;
        assert!(matches!(rows, 64 | 128 | 192), "a cooperative tile has 64, 128 or 192 rows");
        assert!(rows == 128 || columns <= 128, "a tile of 64 or 192 rows has at most 128 columns");
        Plan::<L, M, S, W, STAGES, 1>::DESCRIPTION
    };
}

impl<L, M, S, W, const STAGES: usize> Skeleton for Cooperative<L, Stages<STAGES>, M, S, W>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
{
    type Sum = SumOf<L, M>;
    type Params<E: Epilogue> = ParamsOf<L, M, S, W, E>;

    const TARGET: Target = Target::Sm90a;
    const THREADS: u32 = Plan::<L, M, S, W, STAGES, 1>::ROLES.threads();
    const SHARED_BYTES: u32 = Plan::<L, M, S, W, STAGES, 1>::SHARED_BYTES;
    const STARTS_EARLY: bool = true;

    fn prepare<E: EpilogueOf<Self::Sum>>(
        launch: &mut Preparation,
        to: &Destination<E>,
    ) -> Self::Params<E> {
        Plan::<L, M, S, W, STAGES, 1>::prepare(launch, to)
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<Self::Sum>>(
        params: Param<'_, Self::Params<E>>,
        shared: SharedPtr<u8>,
    ) {
        // SAFETY: every role goes through the same tiles, and a tile's steps are the next stages.
        unsafe {
            let block = Block::<L, M, S, W, E, STAGES, 1>::start(params, shared);
            let warp = match block.role {
                Role::Mover(mover) => return block.run_mover(mover),
                Role::Consumer(warp) => warp,
            };
            let (mut stages, mut writer) = block.become_consumer(0);
            let mut sums = Accumulator::zero();
            for number in block.numbers() {
                let tile = block.tile(number);
                if tile.steps > 0 {
                    M::sum(block.math(), &tile, warp, &mut stages, &mut sums, || ());
                }
                let tile = block.tile(number);
                W::write::<Self, E>(
                    block.writer(),
                    block.context(0),
                    &mut writer,
                    warp,
                    &tile,
                    &sums,
                );
                // Without this the assembler takes the whole loop to be divergent, and so keeps none
                // of its state in uniform registers.
                warp::sync();
            }
        }
    }
}
