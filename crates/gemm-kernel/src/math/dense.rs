//! The plain loop over k.

use super::{
    Math,
    formats::{Formats, in_formats, loses_bits},
};
use crate::{
    options::BitOp,
    preparation::Preparation,
    stage::{DenseStage, LeftOperand, WgmmaElement},
    tile::Tile,
};
use falchion_arch::{
    Param,
    wgmma::{self, Accumulator, Columns, Descriptor, InputType, Major, Width},
};
use falchion_tile::Consumer;

/// wgmma on both operands in shared memory. For 8-bit floats this is the fast accumulation, and for
/// bits it is AND.
///
/// Warpgroups that share a tile each wait for a step before the next, and fill each other's gaps.
/// That frees a stage nearly a step sooner. One that is alone, if only at times, keeps a step in flight.
#[derive(Debug)]
pub struct Wgmma;

// SAFETY: each stage is released once, after a wait has covered the group that read it.
unsafe impl<T: WgmmaElement, const M: usize, const N: usize> Math<DenseStage<T, M, N>> for Wgmma
where
    Columns<N>: Width,
{
    type Accumulator = Accumulator<Columns<N>, <T as InputType>::Sum>;
    type Params = Formats;

    const HAS_FAST_ACCUMULATION: bool = loses_bits(T::TYPE);
    const BIT_OPS: &[BitOp] = if T::TYPE.bits() == 1 { &[BitOp::And] } else { &[] };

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
        let may_be_mn = [true, (N as u32).is_multiple_of(Descriptor::SLAB_ROWS)];
        // SAFETY: the formats are those of the operands that fill the stages.
        unsafe {
            in_formats!(
                formats,
                T,
                may_be_mn,
                sum::<T, M, N>(tile.steps, warp, stages, sums, &last_issued)
            )
        }
    }
}

/// # Safety
/// As for [`Math::sum`], and the stages hold an `A` and a `B` in these majors.
#[inline(always)]
unsafe fn sum<A, B, T, const M: usize, const N: usize>(
    [major_a, major_b]: [Major; 2],
    steps: u32,
    warp: u32,
    stages: &mut Consumer<DenseStage<T, M, N>>,
    sums: &mut Accumulator<Columns<N>, A::Sum>,
    last_issued: &impl Fn(),
) where
    Columns<N>: Width,
    A: InputType,
    B: InputType<Sum = A::Sum, Family = A::Family>,
{
    let is_alone = const { M as u32 == wgmma::ROWS } || stages.takes_turns();
    let mut flight = sums.begin();
    for step in 0..steps {
        let stage = stages.wait_full();
        // SAFETY: the stage is full, and is held until a wait has covered this group.
        unsafe {
            let a = DenseStage::a(stages, stage, warp, major_a);
            flight.multiply::<A, B>(&a, DenseStage::b(stages, stage, 0, major_b), step > 0);
        }
        match is_alone {
            true => flight.wait::<1>(),
            false => flight.wait::<0>(),
        }
        if !is_alone || step > 0 {
            // SAFETY: the wait covered the group that read the oldest stage that is held.
            unsafe { stages.release() };
        }
    }
    last_issued();
    flight.finish();
    if is_alone {
        // SAFETY: every group is over, and the last stage is still held.
        unsafe { stages.release() };
    }
}
