//! The loop over k that keeps all the bits of sums of 8-bit floats.

use super::{
    Math,
    formats::{Formats, in_formats},
};
use crate::{
    preparation::Preparation,
    stage::{LeftOperand, Stage, WgmmaElement},
    tile::Tile,
};
use core::ops::Range;
use falchion_arch::{
    Param, SharedPtr, hint, warp,
    wgmma::{Accumulator, Columns, InputType, Major, Width},
};
use falchion_tile::Consumer;

/// The columns whose partial sums there are registers for, beside the tile's own.
pub(super) const PART: usize = 128;

/// How the partial sums of a step join the tile's.
pub(super) trait Promotion<Stage> {
    /// What adds the partial sums of these `columns`. It is made while the tensor cores are at work on those.
    ///
    /// # Safety
    /// The `warp` holds the `stage`, and its tile has those columns.
    unsafe fn adder(
        stage: SharedPtr<Stage>,
        warp: u32,
        columns: Range<u32>,
    ) -> impl FnOnce(&mut [f32], &[f32]);
}

/// As they are.
pub(super) struct Unscaled;

impl<Stage> Promotion<Stage> for Unscaled {
    #[inline(always)]
    unsafe fn adder(_: SharedPtr<Stage>, _: u32, _: Range<u32>) -> impl FnOnce(&mut [f32], &[f32]) {
        |sums, partial| sums.iter_mut().zip(partial).for_each(|(sum, partial)| *sum += partial)
    }
}

/// wgmma sums each step afresh, and that is added to a true `f32`. While one warpgroup adds, another
/// has the tensor cores. A may be dense or sparse.
#[derive(Debug)]
pub struct Promoted;

// SAFETY: each stage is released once, after the wait for its last part's group.
unsafe impl<L, T: WgmmaElement + InputType<Sum = f32>, const N: usize> Math<Stage<L, T, N>>
    for Promoted
where
    Stage<L, T, N>: LeftOperand,
    Columns<N>: Width,
{
    type Accumulator = Accumulator<Columns<N>, f32>;
    type Params = Formats;

    const HAS_FAST_ACCUMULATION: bool = {
        assert!(size_of::<T>() == 1, "only the sums of 8-bit floats are promoted");
        assert!(
            N < PART || N.is_multiple_of(PART),
            "a tile of 8-bit floats has up to 128 columns or 256, unless its math is `Wgmma`"
        );
        false
    };

    fn prepare(launch: &Preparation) -> Formats {
        Formats::of(launch)
    }

    #[inline(always)]
    unsafe fn sum(
        formats: Param<'_, Formats>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<Stage<L, T, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        *sums = Accumulator::zero();
        let sums = sums.registers_mut();
        // SAFETY: the formats are those of the operands that fill the stages.
        unsafe {
            if const { N < PART } {
                in_formats!(
                    formats,
                    T,
                    [false; 2],
                    sum::<L, T, Unscaled, N, N>(tile.steps, warp, stages, sums)
                );
            } else {
                in_formats!(
                    formats,
                    T,
                    [false; 2],
                    sum::<L, T, Unscaled, N, PART>(tile.steps, warp, stages, sums)
                );
            }
        }
        last_issued();
    }
}

/// Takes `WIDTH` columns at a time.
///
/// # Safety
/// As for [`Math::sum`], and the stages hold an `A` and a `B`.
#[inline(always)]
pub(super) unsafe fn sum<
    A,
    B,
    L,
    T,
    P: Promotion<Stage<L, T, N>>,
    const N: usize,
    const WIDTH: usize,
>(
    _: [Major; 2],
    steps: u32,
    warp: u32,
    stages: &mut Consumer<Stage<L, T, N>>,
    sums: &mut [f32],
) where
    Stage<L, T, N>: LeftOperand,
    Columns<WIDTH>: Width,
    A: InputType<Sum = f32>,
    B: InputType<Sum = f32, Family = A::Family>,
{
    let mut partial = Accumulator::<Columns<WIDTH>, f32>::zero();
    let mut stage = stages.wait_full();
    // SAFETY: the stage is full.
    let mut a = unsafe { Stage::a(stages, stage, warp, Major::K) };
    for step in 0..steps {
        for (part, sums) in (0..).zip(sums.chunks_exact_mut(WIDTH / 2)) {
            let first = part * WIDTH as u32;
            let b = Stage::b(stages, stage, first, Major::K);
            let (mut flight, is_last) = (partial.begin(), part + 1 == (N / WIDTH) as u32);
            // SAFETY: the stage is held until the last part's wait, which also frees `a`.
            unsafe {
                flight.multiply::<A, B>(&a[..Stage::<L, T, N>::SLICES], b, false);
                // The other warpgroup's part is all the time that there is between this one's
                // groups, so whatever can be is done while a group runs.
                if part == 0 && step > 0 {
                    warp::sync();
                    stages.release();
                }
                let add = P::adder(stages.stage(stage), warp, first..first + WIDTH as u32);
                if is_last && step + 1 < steps {
                    stage = stages.wait_full();
                }
                flight.finish();
                if is_last {
                    a = Stage::a(stages, stage, warp, Major::K);
                }
                add(sums, partial.registers());
            }
            // Otherwise the additions sink past the next part, whose partial sums then spill.
            hint::pin(sums);
        }
    }
    warp::sync();
    // SAFETY: every group is over, and the last stage is still held.
    unsafe { stages.release() };
}
