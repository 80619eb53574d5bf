//! The plain loop over k.

use super::{
    Math,
    forms::{Forms, has_short_sums, in_form},
};
use crate::{
    options::BitOp,
    preparation::Preparation,
    stage::{DenseStage, LeftOperand, WgmmaElement},
    tile::Tile,
};
use falchion_arch::{
    Param,
    wgmma::{Accumulator, Columns, Descriptor, Major, Operand, Width},
};
use falchion_tile::Consumer;

/// wgmma on both operands in shared memory, with one step always in flight. For 8-bit floats this is
/// the fast accumulation, and for bits it is AND.
#[derive(Debug)]
pub struct Wgmma;

impl<T: WgmmaElement, const M: usize, const N: usize> Math<DenseStage<T, M, N>> for Wgmma
where
    Columns<N>: Width,
{
    type Accumulator = Accumulator<Columns<N>, <T as Operand>::Sum>;
    type Params = Forms;

    const HAS_FAST_ACCUMULATION: bool = has_short_sums(T::TYPE);
    const BIT_OPS: &[BitOp] = if T::TYPE.bits() == 1 { &[BitOp::And] } else { &[] };

    fn prepare(launch: &Preparation) -> Forms {
        Forms::of(launch)
    }

    #[inline(always)]
    unsafe fn sum(
        forms: Param<'_, Forms>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<DenseStage<T, M, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        let turns = [true, (N as u32).is_multiple_of(Descriptor::SLAB_ROWS)];
        // SAFETY: the forms are those of the operands that fill the stages.
        unsafe {
            in_form!(forms, T, turns, sum::<T, M, N>(tile.steps, warp, stages, sums, &last_issued))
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
    A: Operand,
    B: Operand<Sum = A::Sum, Family = A::Family>,
{
    let mut flight = sums.begin();
    for step in 0..steps {
        let stage = stages.wait_full();
        // SAFETY: the stage is full, and is held until a wait has covered this group.
        unsafe {
            let a = DenseStage::a(stages, stage, warp, major_a);
            flight.multiply::<A, B>(&a, DenseStage::b(stages, stage, 0, major_b), step > 0);
        }
        flight.wait::<1>();
        if step > 0 {
            // SAFETY: the wait covered the group that read the previous stage.
            unsafe { stages.release() };
        }
    }
    last_issued();
    flight.finish();
    // SAFETY: every group is over, and the last stage is still held.
    unsafe { stages.release() };
}
