//! Hopper's skeleton for warpgroups that share a tile.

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
use falchion_tile::Role;

/// Producer warps run load `L` into a pipeline of `Depth` [`Stages`]. A warpgroup runs math `M` for each
/// 64 rows of a tile, and then writer `W`, while the next tile's stages fill.
///
/// ```text
/// producers      load 0 . . . . load 1 . . . . load 2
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
        let description = BlockLayout::<L, M, S, W, STAGES, 1>::DESCRIPTION;
        assert!(
            matches!(rows, 64 | 128 | 192) || description.loads_boxes(),
            "a cooperative tile has 64, 128 or 192 rows"
        );
        assert!(rows < 192 || columns <= 192, "a tile of 192 rows has at most 192 columns");
        assert!(description.team_rows == rows, "a cooperative warpgroup sums 64 rows");
        description
    };
}

// SAFETY: its constants and its block come from one layout, and only its parts touch global memory.
unsafe impl<L, M, S, W, const STAGES: usize> Skeleton for Cooperative<L, Stages<STAGES>, M, S, W>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
{
    type Sum = SumOf<L, M>;
    type Params<E: Epilogue> = ParamsOf<L, M, S, W, E>;

    const TARGET: Target = Target::Sm90a;
    const THREADS: u32 = BlockLayout::<L, M, S, W, STAGES, 1>::ROLES.threads();
    const SHARED_BYTES: u32 = BlockLayout::<L, M, S, W, STAGES, 1>::SHARED_BYTES;
    const STARTS_EARLY: bool = true;

    fn prepare<E: EpilogueOf<Self::Sum>>(
        launch: &Preparation,
        to: &Destination<E>,
    ) -> Self::Params<E> {
        BlockLayout::<L, M, S, W, STAGES, 1>::prepare(launch, to)
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<Self::Sum>>(
        params: Param<'_, Self::Params<E>>,
        shared: SharedPtr<u8>,
    ) {
        // SAFETY: every thread is here, with parameters for this launch.
        let block = unsafe { Block::<L, M, S, W, E, STAGES, 1>::start(params, shared) };
        let (writer, context) = (block.writer(), block.context(0));
        let warp = match block.role {
            Role::Consumer(warp) => warp,
            // SAFETY: the consumers write all the block's tiles.
            Role::Producer(warp) => return unsafe { block.produce(warp, |_| block.tile_ids()) },
        };

        // SAFETY: each consumer gets here once.
        let (mut stages, mut state) = unsafe { block.become_consumer(0) };
        let mut sums = Accumulator::zero();
        for id in block.tile_ids() {
            let tile = block.tile(id);
            zero_if_empty::<S, _>(context.kernel, &tile, &mut sums);
            if tile.steps > 0 {
                // SAFETY: the producer goes through the same tiles, so the next stages are this one's.
                unsafe { M::sum(block.math(), &tile, warp, &mut stages, &mut sums, || ()) };
            }
            // SAFETY: every consumer writes each tile, as does the store warp.
            unsafe {
                W::write::<Self, E>(writer, context, &mut state, warp, &block.tile(id), &mut sums)
            };
            // Without this the assembler takes the whole loop to be divergent, and so keeps none of
            // its state in uniform registers.
            warp::sync();
        }
    }
}
