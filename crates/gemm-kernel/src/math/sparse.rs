//! The loop over k for a 2:4 sparse A.

use super::{
    Math,
    formats::{Formats, in_formats, loses_bits},
};
use crate::{
    preparation::Preparation,
    sparse::{STEP_SLICES, SparseElement},
    stage::{LeftOperand, SparseStage, WgmmaElement},
    tile::Tile,
};
use falchion_arch::{
    Param, warp,
    wgmma::{Accumulator, Columns, Descriptor, Major, Operand, Width},
};
use falchion_tile::Consumer;

/// Sparse wgmma, with A in registers. So it waits for each step, and another warpgroup fills the
/// gap. For 8-bit floats this is the fast accumulation.
#[derive(Debug)]
pub struct SparseWgmma;

// SAFETY: each step releases its stage once its group is over.
unsafe impl<T: WgmmaElement + SparseElement, const M: usize, const N: usize>
    Math<SparseStage<T, M, N>> for SparseWgmma
where
    Columns<N>: Width,
{
    type Accumulator = Accumulator<Columns<N>, <T as Operand>::Sum>;
    type Params = Formats;

    const HAS_FAST_ACCUMULATION: bool = loses_bits(T::TYPE);

    fn prepare(launch: &Preparation) -> Formats {
        Formats::of(launch)
    }

    #[inline(always)]
    unsafe fn sum(
        formats: Param<'_, Formats>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<SparseStage<T, M, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        let may_be_mn = [false, (N as u32).is_multiple_of(Descriptor::SLAB_ROWS)];
        // SAFETY: the formats are those of the operands that fill the stages.
        unsafe {
            in_formats!(formats, T, may_be_mn, sum::<T, M, N>(tile.steps, warp, stages, sums))
        };
        last_issued();
    }
}

/// # Safety
/// As for [`Math::sum`], and the stages hold an `A`, and a `B` in this major.
#[inline(always)]
unsafe fn sum<A, B, T: SparseElement, const M: usize, const N: usize>(
    [_, major]: [Major; 2],
    steps: u32,
    warp: u32,
    stages: &mut Consumer<SparseStage<T, M, N>>,
    sums: &mut Accumulator<Columns<N>, A::Sum>,
) where
    Columns<N>: Width,
    A: Operand,
    B: Operand<Sum = A::Sum, Family = A::Family>,
{
    let mut stage = stages.wait_full();
    // SAFETY: a stage is full when it is read, and is held until its group is over.
    unsafe {
        let mut a = SparseStage::a(stages, stage, warp, Major::K);
        // Two turns are written out, so that each has registers of its own for the next A.
        for pair in 0..steps.div_ceil(2) {
            for turn in 0..2 {
                let step = 2 * pair + turn;
                if falchion_numeric::rolled(step) == steps {
                    return;
                }
                let (mut flight, b) = (sums.begin(), SparseStage::b(stages, stage, 0, major));
                flight.multiply::<A, B>(&a[..STEP_SLICES as usize], b, step > 0);
                if step + 1 < steps {
                    stage = stages.wait_full();
                }
                let next = SparseStage::a(stages, stage, warp, Major::K);
                flight.finish();
                a = next;
                warp::sync();
                stages.release();
            }
        }
    }
}
