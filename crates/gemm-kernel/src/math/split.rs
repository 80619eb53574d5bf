//! `f32` on the tensor cores, as three products of tf32.

use super::Math;
use crate::{
    preparation::Preparation,
    prepass::SPLIT_SCALE,
    stage::{DenseStage, LeftOperand},
    tile::Tile,
};
use falchion_arch::{
    Param, hint,
    wgmma::{Accumulator, Columns, Major, Width},
};
use falchion_numeric::tf32;
use falchion_tile::Consumer;

/// With each operand [split](crate::prepass::SplitLines) into a high and a low tf32, a product is high·high + low·high +
/// high·low. Its load is [`SplitTma`](crate::SplitTma).
///
/// Tensor cores truncate, so each step's sums of the first are added to a true `f32`. The other two are too small
/// for that to matter, and stay in an accumulator of their own.
#[derive(Debug)]
pub struct SplitTf32;

// SAFETY: each stage is released once, after the wait for both its groups.
unsafe impl<const M: usize, const N: usize> Math<DenseStage<tf32, M, N>> for SplitTf32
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
        stages: &mut Consumer<DenseStage<tf32, M, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        const { assert!(N <= 128, "three accumulators of more than 128 columns would spill") };
        *sums = Accumulator::zero();
        let (mut partial, mut small) = (Self::Accumulator::zero(), Self::Accumulator::zero());
        for _ in 0..tile.steps {
            let stage = stages.wait_full();
            let (mut of_highs, mut of_lows) = (partial.begin(), small.begin());
            // SAFETY: the stage is full, and is held until both groups are over.
            unsafe {
                // A row has two slices of high halves, and then the low.
                let a = DenseStage::a(stages, stage, warp, Major::K);
                let b = DenseStage::b(stages, stage, 0, Major::K);
                of_lows.multiply::<tf32, tf32>(&[a[2], a[3], a[0], a[1]], b, true);
                of_highs.multiply::<tf32, tf32>(&a[..2], b, false);
                of_lows.finish();
                of_highs.finish();
                stages.release();
            }
            let sums = sums.registers_mut();
            sums.iter_mut().zip(partial.registers()).for_each(|(sum, partial)| *sum += partial);
            // Otherwise the additions sink into the next step.
            hint::pin(sums);
        }
        last_issued();
        for (sum, &small) in sums.registers_mut().iter_mut().zip(small.registers()) {
            // Beside an infinity the small terms mean nothing, and may have overflowed the other way.
            *sum = (*sum + if sum.is_finite() { small } else { 0.0 }) / (SPLIT_SCALE * SPLIT_SCALE);
        }
    }
}
