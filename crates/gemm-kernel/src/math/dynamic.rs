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
    Param, in_width,
    wgmma::{
        self, Accumulator, Columns, FirstColumns, InFlight, InputType, Major, Width, column_step,
    },
};
use falchion_tile::{Consumer, WARPS_PER_GROUP};

/// As [`Wgmma`](super::Wgmma), for only the columns that a tile has. The width is a part of the
/// instruction, so there is a copy of the short loop for each.
#[derive(Debug)]
pub struct DynamicWgmma;

// SAFETY: each stage is released once, after a wait has covered the group that read it.
unsafe impl<T: WgmmaElement, const M: usize, const N: usize> Math<DenseStage<T, M, N>>
    for DynamicWgmma
where
    Columns<N>: Width,
{
    type Accumulator = Accumulator<Columns<N>, <T as InputType>::Sum>;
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
    majors: [Major; 2],
    tile: &Tile,
    group: u32,
    stages: &mut Consumer<DenseStage<T, M, N>>,
    sums: &mut Accumulator<Columns<N>, A::Sum>,
    last_issued: &impl Fn(),
) where
    Columns<N>: Width,
    A: InputType,
    B: InputType<Sum = A::Sum, Family = A::Family>,
{
    // Unless it sees that they start from zero, the assembler serialises groups that stay in flight.
    *sums = Accumulator::zero();
    let mut flight = sums.begin();
    // SAFETY: a tile has one of these widths, and the stages hold that many columns.
    unsafe {
        in_width!(
            tile.shape[1],
            column_step::<A>(),
            N,
            steps::<A, B, T, M, N>(majors, tile.steps, group, stages, &mut flight)
        )
    }
    last_issued();
    flight.finish();
    if stages.takes_turns() || keeps_one_in_flight(M, tile.shape[1]) {
        // SAFETY: every group is over, and the last stage is still held.
        unsafe { stages.release() };
    }
}

/// Issues so many steps. If it [leaves the last in flight](keeps_one_in_flight), it holds that stage.
///
/// # Safety
/// As for [`sum`], and the tile has these `columns`.
#[inline(always)]
unsafe fn steps<A, B, T, const M: usize, const N: usize, const COLUMNS: u32>(
    columns: FirstColumns<COLUMNS>,
    [major_a, major_b]: [Major; 2],
    count: u32,
    group: u32,
    stages: &mut Consumer<DenseStage<T, M, N>>,
    flight: &mut InFlight<'_, Columns<N>, A::Sum>,
) where
    Columns<N>: Width,
    A: InputType,
    B: InputType<Sum = A::Sum, Family = A::Family>,
{
    let lags = stages.takes_turns() || keeps_one_in_flight(M, columns.count());
    for step in 0..count {
        let stage = stages.wait_full();
        let a = DenseStage::rows_of(stages, stage, group, major_a);
        let b = DenseStage::b(stages, stage, 0, major_b);
        // SAFETY: the stage is full, and the wait covers the group that read the one that is released.
        unsafe {
            flight.multiply_first::<A, B, COLUMNS>(columns, [a, b], step > 0);
            if lags {
                flight.wait::<1>()
            } else {
                flight.wait::<0>()
            }
            if !lags || step > 0 {
                stages.release();
            }
        }
    }
}

/// Other warpgroups fill the gap between two steps only if those are long. It is then better to free a
/// stage sooner, since there are few.
#[inline(always)]
fn keeps_one_in_flight(rows: usize, columns: u32) -> bool {
    rows as u32 == wgmma::ROWS || rows as u32 * columns <= 128 * 160
}
