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

    /// Starts fetching the maps that `work` begins with.
    #[inline(always)]
    pub(super) fn prefetch_maps<E: EpilogueOf<SumOf<T>>>(params: Param<'_, Params<E>>, work: Work) {
        let (sources, tile) = (Self::sources(params), params.tiling.task(work).tile);
        let [of_a, of_b] = Self::shares(&sources, Self::origin(params, tile), E::IS_STOCK);
        sources[0].prefetch_map(of_a);
        sources[1].prefetch_map(of_b);
    }

    #[inline(always)]
    pub(super) unsafe fn produce<E: EpilogueOf<SumOf<T>>>(
        params: Param<'_, Params<E>>,
        shared: SharedPtr<Storage<T, M, N, STAGES>>,
        work: impl Iterator<Item = Work>,
    ) {
        let sources @ [a, b] = &Self::sources(params);
        // SAFETY: the caller's promise.
        let mut pipeline = unsafe { Producer::new(field!(shared, Storage<T, M, N, STAGES>, ring)) };
        let mut steps_alone = params.steps_alone;
        for work in work {
            let Task { tile, steps, .. } = params.tiling.task(work);
            let origin = Self::origin(params, tile);
            let [trimmed, whole] = [true, false].map(|it| Self::shares(sources, origin, it));
            for step in steps.clone() {
                let is_trimmed = E::IS_STOCK || step >= steps.start + STAGES as u32;
                let ([of_a, of_b], k) =
                    (if is_trimmed { trimmed } else { whole }, step * Self::STEP);
                let a_bytes =
                    if T::IS_SPARSE { size_of::<[T::RowOfA; M]>() as u32 } else { of_a.bytes };
                let (stage, full) = pipeline.wait_empty(a_bytes + of_b.bytes);
                // As late as can be, since all that follows it adds to the time of each launch.
                if step == steps.start {
                    grid::wait_for_previous();
                }
                // Any sooner, and the next kernel's prefetches would only hold up these loads.
                if Self::IS_LIGHT && steps_alone == 0 {
                    grid::let_next_start();
                }
                steps_alone = steps_alone.wrapping_sub(1);
                let a_rows = field!(stage, Stage<T, M, N>, a).at(0);
                let b_rows = field!(stage, Stage<T, M, N>, b).at(Self::rank() * Self::SHARE_OF_B);
                // SAFETY: the stage is free in every block, and the cluster's shares bring those bytes.
                unsafe {
                    if T::IS_SPARSE {
                        a.load_sparse(a_rows, Format::of::<T::Element>(), (of_a, step), full);
                    } else {
                        a.load(a_rows.cast(), (of_a, k), full);
                    }
                    b.load(b_rows, (of_b, k), full);
                }
            }
        }
        if CLUSTER > 1 {
            pipeline.drain();
        }
    }
}
