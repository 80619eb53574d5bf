//! The loop over k that keeps all the bits of sums of 8-bit floats, at a width that each launch chooses.

use super::{
    Math,
    formats::{Formats, in_formats},
};
use crate::{
    preparation::Preparation,
    stage::{DenseStage, WgmmaElement},
    tile::Tile,
};
use falchion_arch::{
    Param, hint, warp,
    wgmma::{Accumulator, Columns, Major, Operand, column_step},
};
use falchion_tile::{Consumer, WARPS_PER_GROUP};

/// The columns whose partial sums there are registers for, beside the tile's own.
const N: usize = 128;

/// As [`Promoted`](super::Promoted), for only the columns that a tile has, of at most 128.
#[derive(Debug)]
pub struct DynamicPromoted;

// SAFETY: each stage is released once, after the wait for its group.
unsafe impl<T: WgmmaElement + Operand<Sum = f32>, const M: usize> Math<DenseStage<T, M, N>>
    for DynamicPromoted
{
    type Accumulator = Accumulator<Columns<N>, f32>;
    type Params = Formats;

    const COLUMN_STEP: Option<u32> = {
        assert!(size_of::<T>() == 1, "only the sums of 8-bit floats are promoted");
        Some(column_step::<T>())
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
        let (group, sums) =
            (if M == 64 { 0 } else { warp / WARPS_PER_GROUP }, sums.registers_mut());
        // SAFETY: the formats are those of the operands that fill the stages.
        unsafe { in_formats!(formats, T, [false; 2], sum::<T, M>(tile, group, stages, sums)) };
        last_issued();
    }
}

/// # Safety
/// As for [`Math::sum`], and the stages hold an `A` and a `B`.
#[inline(always)]
unsafe fn sum<A, B, T, const M: usize>(
    _: [Major; 2],
    tile: &Tile,
    group: u32,
    stages: &mut Consumer<DenseStage<T, M, N>>,
    sums: &mut [f32],
) where
    A: Operand<Sum = f32>,
    B: Operand<Sum = f32, Family = A::Family>,
{
    let mut partial = Accumulator::<Columns<N>, f32>::zero();
    // If the assembler saw this, it would give each width registers of its own, and run out.
    let accumulate = warp::uniform(0) != 0;
    let mut stage = stages.wait_full();
    for step in 0..tile.steps {
        let a = DenseStage::rows_of(stages, stage, group, Major::K);
        let (b, mut flight) = (DenseStage::b(stages, stage, 0, Major::K), partial.begin());
        // SAFETY: the stage is held until the next step, whose group follows this one's wait.
        unsafe {
            flight.multiply_first::<A, B>(tile.shape[1], [a, b], accumulate);
            if step > 0 {
                warp::sync();
                stages.release();
            }
        }
        if step + 1 < tile.steps {
            stage = stages.wait_full();
        }
        flight.finish();
        for quarter in 0..4 {
            let range = quarter * N / 8..(quarter + 1) * N / 8;
            if quarter == 0 || tile.shape[1] as usize > quarter * N / 4 {
                range.clone().for_each(|it| sums[it] += partial.registers()[it]);
                // Otherwise the additions sink past the next group, whose partial sums then spill.
                hint::pin(&mut sums[range]);
            }
        }
    }
    warp::sync();
    // SAFETY: every group is over, and the last stage is still held.
    unsafe { stages.release() };
}
