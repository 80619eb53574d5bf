//! The loop over k for a warpgroup that has 128 rows to itself.

use super::{
    Math, Wgmma,
    formats::{Formats, in_formats, loses_bits},
};
use crate::{
    accumulator::Stacked,
    options::BitOp,
    preparation::Preparation,
    stage::{DenseStage, LeftOperand, WgmmaElement},
    tile::Tile,
};
use falchion_arch::{
    Param,
    wgmma::{Columns, Descriptor, InputType, Major, Width},
};
use falchion_tile::{Consumer, WARPS_PER_GROUP};

/// As [`Wgmma`], with two instructions one above the other. For a
/// [`PingPong`](crate::PingPong) that makes a square tile, which loads the least.
#[derive(Debug)]
pub struct StackedWgmma;

// SAFETY: each stage is released once, after a wait has covered both groups that read it.
unsafe impl<T: WgmmaElement, const N: usize> Math<DenseStage<T, 128, N>> for StackedWgmma
where
    Columns<N>: Width,
{
    type Accumulator = Stacked<N, <T as InputType>::Sum>;
    type Params = Formats;

    const HAS_FAST_ACCUMULATION: bool = loses_bits(T::TYPE);
    const BIT_OPS: &[BitOp] = <Wgmma as Math<DenseStage<T, 128, N>>>::BIT_OPS;

    fn prepare(launch: &Preparation) -> Formats {
        Formats::of(launch)
    }

    #[inline(always)]
    unsafe fn sum(
        formats: Param<'_, Formats>,
        tile: &Tile,
        _: u32,
        stages: &mut Consumer<DenseStage<T, 128, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        let may_be_mn = [true, (N as u32).is_multiple_of(Descriptor::SLAB_ROWS)];
        // SAFETY: the formats are those of the operands that fill the stages.
        unsafe {
            in_formats!(formats, T, may_be_mn, sum::<T, N>(tile.steps, stages, sums, &last_issued))
        }
    }
}

/// # Safety
/// As for [`Math::sum`], and the stages hold an `A` and a `B` in these majors.
#[inline(always)]
unsafe fn sum<A, B, T, const N: usize>(
    [major_a, major_b]: [Major; 2],
    steps: u32,
    stages: &mut Consumer<DenseStage<T, 128, N>>,
    Stacked([upper, lower]): &mut Stacked<N, A::Sum>,
    last_issued: &impl Fn(),
) where
    Columns<N>: Width,
    A: InputType,
    B: InputType<Sum = A::Sum, Family = A::Family>,
{
    let (mut upper, mut lower) = (upper.begin(), lower.begin());
    for step in 0..steps {
        let stage = stages.wait_full();
        let b = DenseStage::b(stages, stage, 0, major_b);
        // SAFETY: the stage is full. The wait covers both groups that read the one before it.
        unsafe {
            upper.multiply::<A, B>(&DenseStage::a(stages, stage, 0, major_a), b, step > 0);
            let a = DenseStage::a(stages, stage, WARPS_PER_GROUP, major_a);
            lower.multiply::<A, B>(&a, b, step > 0);
            // Between the two, a release would make the assembler serialise them.
            upper.wait::<2>();
            if step > 0 {
                stages.release();
            }
        }
    }
    last_issued();
    upper.finish();
    lower.finish();
    // SAFETY: every group is over, and the last stage is still held.
    unsafe { stages.release() };
}
