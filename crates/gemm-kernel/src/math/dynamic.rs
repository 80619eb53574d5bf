//! The loop over k for tiles whose width each launch chooses.

use super::{
    Math,
    formats::{Formats, in_formats, loses_bits},
};
use crate::{
    preparation::Preparation,
    stage::{DenseStage, WgmmaElement},
    tile::Tile,
};
use falchion_arch::{
    Param,
    wgmma::{self, Accumulator, Columns, Major, Narrowing, Operand, column_step},
};
use falchion_tile::{Consumer, WARPS_PER_GROUP};

/// As [`Wgmma`](super::Wgmma), for only the columns that a tile has.
#[derive(Debug)]
pub struct DynamicWgmma;

// SAFETY: each stage is released once, after a wait has covered the group that read it.
unsafe impl<T: WgmmaElement, const M: usize, const N: usize> Math<DenseStage<T, M, N>>
    for DynamicWgmma
where
    Columns<N>: Narrowing,
{
    type Accumulator = Accumulator<Columns<N>, <T as Operand>::Sum>;
    type Params = Formats;

    const HAS_FAST_ACCUMULATION: bool = loses_bits(T::TYPE);
    const COLUMN_STEP: Option<u32> = Some(column_step::<T>());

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
        let group = if M as u32 == wgmma::ROWS { 0 } else { warp / WARPS_PER_GROUP };
        // SAFETY: the formats are those of the operands that fill the stages.
        unsafe {
            in_formats!(
                formats,
                T,
                [true; 2],
                sum::<T, M, N>(tile, group, stages, sums, &last_issued)
            )
        }
    }
}

/// # Safety
/// As for [`Math::sum`], and the stages hold an `A` and a `B` in these majors.
#[inline(always)]
unsafe fn sum<A, B, T, const M: usize, const N: usize>(
    [major_a, major_b]: [Major; 2],
    tile: &Tile,
    group: u32,
    stages: &mut Consumer<DenseStage<T, M, N>>,
    sums: &mut Accumulator<Columns<N>, A::Sum>,
    last_issued: &impl Fn(),
) where
    Columns<N>: Narrowing,
    A: Operand,
    B: Operand<Sum = A::Sum, Family = A::Family>,
{
    // Another warpgroup keeps the tensor cores busy, so a stage is best released at once.
    let (mut flight, is_eager) = (sums.begin(), M as u32 > wgmma::ROWS);
    for step in 0..tile.steps {
        let stage = stages.wait_full();
        let a = DenseStage::rows_of(stages, stage, group, major_a);
        let b = DenseStage::b(stages, stage, 0, major_b);
        // SAFETY: the stage is full, and the wait covers the group that read the one that is released.
        unsafe {
            flight.multiply_first::<A, B>(tile.shape[1], [a, b], step > 0);
            if is_eager {
                flight.wait::<0>();
            } else {
                flight.wait::<1>();
            }
            if is_eager || step > 0 {
                stages.release();
            }
        }
    }
    last_issued();
    flight.finish();
    if !is_eager {
        // SAFETY: every group is over, and the last stage is still held.
        unsafe { stages.release() };
    }
}
