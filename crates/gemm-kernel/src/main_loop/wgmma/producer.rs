//! The thread that fills the stages.
//!
//! TMA is slow to make zeros, so the rows of a tile that lie past an operand's edge are not loaded.
//! What the stage held before then makes sums that are never stored. A custom epilogue is shown
//! those sums too, so for one of them a tile's first round of the stages does load the zeros.

use super::{
    Stage, Storage, SumOf, Wgmma, WgmmaMath,
    source::{Share, Source},
};
use crate::{
    Params,
    pipeline::Producer,
    scheduler::{Task, Work},
    sparse::Format,
    writer::EpilogueOf,
};
use falchion_arch::{
    Param, SharedPtr, field, grid,
    wgmma::{Columns, Width},
};
use falchion_epilogue::Position;

/// What the producer keeps from one step to the next.
struct Filler<Stage, const STAGES: usize> {
    pipeline: Producer<Stage, STAGES>,
    /// What is left of [`Params::steps_alone`].
    steps_alone: u32,
}

impl<T: WgmmaMath, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32>
    Wgmma<T, M, N, STAGES, CLUSTER>
where
    Columns<N>: Width,
{
    #[inline(always)]
    fn sources<E: EpilogueOf<SumOf<T>>>(params: Param<'_, Params<E>>) -> [Source<'_>; 2] {
        let [of_a, of_b] = Self::TAKES_EITHER_MAJOR;
        let (a, b) = (field!(params, Params<E>, a_maps), field!(params, Params<E>, b_maps));
        [
            Source::new(a, params.a, of_a, M as u32, 1),
            Source::new(b, params.b, of_b, Self::SHARE_OF_B, CLUSTER),
        ]
    }

    #[inline(always)]
    fn shares([a, b]: &[Source; 2], origin: Position, is_trimmed: bool) -> [Share; 2] {
        let Position { batch, row, column, .. } = origin;
        // The metadata of a sparse operand must be valid even where its values do not matter.
        [
            a.share([row, batch], 0, is_trimmed && !T::IS_SPARSE),
            b.share([column, batch], Self::rank(), is_trimmed),
        ]
    }

    #[inline(always)]
    pub(super) fn prefetch_maps<E: EpilogueOf<SumOf<T>>>(params: Param<'_, Params<E>>) {
        let [a, b] = Self::sources(params);
        a.prefetch_maps(E::IS_STOCK && !T::IS_SPARSE);
        b.prefetch_maps(E::IS_STOCK);
    }

    #[inline(always)]
    pub(super) unsafe fn produce<E: EpilogueOf<SumOf<T>>>(
        params: Param<'_, Params<E>>,
        shared: SharedPtr<Storage<T, M, N, STAGES>>,
        work: impl Iterator<Item = Work>,
    ) {
        let sources = &Self::sources(params);
        // SAFETY: the caller's promise.
        let pipeline = unsafe { Producer::new(field!(shared, Storage<T, M, N, STAGES>, ring)) };
        let mut filler = Filler { pipeline, steps_alone: params.steps_alone };
        for work in work {
            let Task { tile, steps, .. } = params.tiling.task(work);
            let origin = Self::origin(params, tile);
            let [trimmed, whole] = [true, false].map(|it| Self::shares(sources, origin, it));
            let ((mut step, stride), count) =
                (params.tiling.in_turns(&steps), steps.end - steps.start);
            let is_usual = sources[0].is_one_copy(trimmed[0]) & sources[1].is_one_copy(trimmed[1]);
            let untrimmed = if E::IS_STOCK { 0 } else { STAGES as u32 };
            let careful = if is_usual { count.min(untrimmed.max(1)) } else { count };
            // SAFETY: the cluster's blocks take the same steps, and their shares are of one tile.
            unsafe {
                for turn in 0..careful {
                    let shares = if turn < untrimmed { whole } else { trimmed };
                    Self::fill::<false>(&mut filler, sources, shares, step, turn == 0);
                    step += stride;
                }
                // The same without its branches, for which the steps of a small tile have no time.
                for _ in careful..count {
                    Self::fill::<true>(&mut filler, sources, trimmed, step, false);
                    step += stride;
                }
            }
        }
        if CLUSTER > 1 {
            filler.pipeline.drain();
        }
    }

    /// Starts loading one `step` of these shares into the next stage.
    ///
    /// # Safety
    /// Every block of the cluster does so, with its own shares of the same tile. If it `IS_USUAL`,
    /// each is one copy.
    #[inline(always)]
    unsafe fn fill<const IS_USUAL: bool>(
        filler: &mut Filler<Stage<T, M, N>, STAGES>,
        [a, b]: &[Source; 2],
        [of_a, of_b]: [Share; 2],
        step: u32,
        is_first: bool,
    ) {
        let a_bytes = if T::IS_SPARSE { size_of::<[T::RowOfA; M]>() as u32 } else { of_a.bytes };
        let (stage, full) = filler.pipeline.wait_empty(a_bytes + of_b.bytes);
        // As late as can be, since all that follows it adds to the time of each launch.
        if is_first {
            grid::wait_for_previous();
        }
        // Any sooner, and the next kernel's prefetches would only hold up these loads.
        if Self::IS_LIGHT && filler.steps_alone == 0 {
            grid::let_next_start();
        }
        filler.steps_alone = filler.steps_alone.wrapping_sub(1);
        let (a_rows, k) = (field!(stage, Stage<T, M, N>, a).at(0), step * Self::STEP);
        let b_rows = field!(stage, Stage<T, M, N>, b).at(Self::rank() * Self::SHARE_OF_B);
        // SAFETY: the stage is free in every block, and the cluster's shares bring those bytes.
        unsafe {
            if T::IS_SPARSE {
                a.load_sparse(a_rows, Format::of::<T::Element>(), (of_a, step), full);
            } else {
                a.load::<IS_USUAL>(a_rows.cast(), (of_a, k), full);
            }
            b.load::<IS_USUAL>(b_rows, (of_b, k), full);
        }
    }
}
