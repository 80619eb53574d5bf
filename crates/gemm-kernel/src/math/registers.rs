//! The loop over k for an A that wgmma takes from registers.

use super::Math;
use crate::{
    preparation::Preparation,
    stage::{LeftOperand, Stage, TransposedStage},
    tile::Tile,
};
use falchion_arch::{
    Param, warp,
    wgmma::{Accumulator, Columns, InputType, Major, Width},
};
use falchion_numeric::tf32;
use falchion_tile::Consumer;

/// wgmma on the stages of a [`TransposedTma`](crate::TransposedTma). It waits for each step, and another
/// warpgroup fills the gap.
#[derive(Debug)]
pub struct TransposedWgmma;

// SAFETY: each step releases its stage once its group is over.
unsafe impl<const M: usize, const N: usize> Math<TransposedStage<M, N>> for TransposedWgmma
where
    Columns<N>: Width,
{
    type Accumulator = Accumulator<Columns<N>, f32>;
    type Params = ();

    fn prepare(_: &Preparation) {}

    #[inline(always)]
    unsafe fn sum(
        _: Param<'_, ()>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<TransposedStage<M, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        // SAFETY: both operands are tf32, and B has k contiguous.
        unsafe { sum::<tf32, tf32, _, _, N>([Major::K; 2], tile.steps, warp, stages, sums) };
        last_issued();
    }
}

/// # Safety
/// As for [`Math::sum`], and the stages hold an `A`, and a `B` in this major.
#[inline(always)]
pub(super) unsafe fn sum<A, B, L, T, const N: usize>(
    [_, major]: [Major; 2],
    steps: u32,
    warp: u32,
    stages: &mut Consumer<Stage<L, T, N>>,
    sums: &mut Accumulator<Columns<N>, A::Sum>,
) where
    Stage<L, T, N>: LeftOperand,
    Columns<N>: Width,
    A: InputType,
    B: InputType<Sum = A::Sum, Family = A::Family>,
{
    let mut stage = stages.wait_full();
    // SAFETY: a stage is full when it is read, and is held until its group is over.
    unsafe {
        let mut a = Stage::a(stages, stage, warp, Major::K);
        // Two turns are written out, so that each has registers of its own for the next A.
        for pair in 0..steps.div_ceil(2) {
            for turn in 0..2 {
                let step = 2 * pair + turn;
                if falchion_numeric::rolled(step) == steps {
                    return;
                }
                let (mut flight, b) = (sums.begin(), Stage::b(stages, stage, 0, major));
                flight.multiply::<A, B>(&a[..Stage::<L, T, N>::SLICES], b, step > 0);
                if step + 1 < steps {
                    stage = stages.wait_full();
                }
                let next = Stage::a(stages, stage, warp, Major::K);
                flight.finish();
                a = next;
                warp::sync();
                stages.release();
            }
        }
    }
}
