//! The loop over k that keeps all the bits of sums of 8-bit floats, in a width that each launch chooses.

use super::{
    Math,
    formats::{Formats, in_formats},
    promoted::{Promotion, Unscaled},
};
use crate::{
    preparation::Preparation,
    stage::{DenseRows, DenseStage, Stage, WgmmaElement},
    tile::Tile,
};
use falchion_arch::{
    Param, hint, in_width, warp,
    wgmma::{Accumulator, Columns, FirstColumns, InputType, Major, Width},
};
use falchion_tile::{Consumer, WARPS_PER_GROUP};

/// Twice wgmma's, which halves the code: each width has its own additions.
pub(super) const COLUMN_STEP: u32 = 16;

/// As [`Promoted`](super::Promoted), for only the columns that a tile has.
#[derive(Debug)]
pub struct DynamicPromoted;

// SAFETY: each step releases its stage once its group is over.
unsafe impl<T: WgmmaElement + InputType<Sum = f32>, const M: usize, const N: usize>
    Math<DenseStage<T, M, N>> for DynamicPromoted
where
    Columns<N>: Width,
{
    type Accumulator = Accumulator<Columns<N>, f32>;
    type Params = Formats;

    const COLUMN_STEP: Option<u32> = {
        assert!(size_of::<T>() == 1, "only the sums of 8-bit floats are promoted");
        Some(COLUMN_STEP)
    };

    fn prepare(launch: &Preparation) -> Formats {
        Formats::of(launch)
    }

    #[inline(always)]
    unsafe fn sum(
        formats: Param<'_, Formats>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<DenseStage<T, M, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        *sums = Accumulator::zero();
        let sums = sums.registers_mut();
        // SAFETY: the formats are those of the operands that fill the stages.
        unsafe { in_formats!(formats, T, [false; 2], sum::<T, M, N>(tile, warp, stages, sums)) };
        last_issued();
    }
}

/// # Safety
/// As for [`Math::sum`], and the stages hold an `A` and a `B`.
#[inline(always)]
unsafe fn sum<A, B, T, const M: usize, const N: usize>(
    _: [Major; 2],
    tile: &Tile,
    warp: u32,
    stages: &mut Consumer<DenseStage<T, M, N>>,
    sums: &mut [f32],
) where
    Columns<N>: Width,
    A: InputType<Sum = f32>,
    B: InputType<Sum = f32, Family = A::Family>,
{
    // SAFETY: a tile has one of these widths, and the stages hold that many columns.
    unsafe {
        in_width!(
            tile.shape[1],
            COLUMN_STEP,
            N,
            steps::<A, B, _, T, Unscaled, N>(tile.steps, warp, stages, sums)
        )
    }
}

/// # Safety
/// As for [`sum`], and the tile has these `columns`.
#[inline(always)]
pub(super) unsafe fn steps<
    A,
    B,
    L: DenseRows,
    T,
    P: Promotion<Stage<L, T, N>>,
    const N: usize,
    const COLUMNS: u32,
>(
    columns: FirstColumns<COLUMNS>,
    count: u32,
    warp: u32,
    stages: &mut Consumer<Stage<L, T, N>>,
    sums: &mut [f32],
) where
    Columns<N>: Width,
    A: InputType<Sum = f32>,
    B: InputType<Sum = f32, Family = A::Family>,
{
    let mut partial = Accumulator::<Columns<N>, f32>::zero();
    let mut stage = stages.wait_full();
    for step in 0..count {
        let a = Stage::rows_of(stages, stage, warp / WARPS_PER_GROUP, Major::K);
        let (b, mut flight) = (Stage::b(stages, stage, 0, Major::K), partial.begin());
        let own = &mut sums[..columns.count() as usize / 2];
        // SAFETY: the stage is full, and is held until the group is over.
        unsafe {
            flight.multiply_first::<A, B, COLUMNS>(columns, [a, b], false);
            let add = P::adder(stages.stage(stage), warp, 0..columns.count());
            if step + 1 < count {
                stage = stages.wait_full();
            }
            flight.finish();
            warp::sync();
            stages.release();
            add(own, partial.registers());
            hint::pin(own);
        }
    }
}
