//! `f32` on the tensor cores, as three products of tf32.

use super::{
    Math,
    promoted::{PART, Promotion, Unscaled, sum},
};
use crate::{preparation::Preparation, stage::DenseStage, tile::Tile};
use core::ops::Range;
use falchion_arch::{
    Param, SharedPtr,
    wgmma::{Accumulator, Columns, Descriptor, InFlight, Left, Major, Operand, Width},
};
use falchion_numeric::tf32;
use falchion_tile::Consumer;

/// With each operand [split](crate::prepass::SplitLines) into a high and a low tf32, a product is low·high + high·low +
/// high·high. Its load is [`SplitTma`](crate::SplitTma).
///
/// Tensor cores truncate, so a step's small terms go first, and its sums are then added to a true `f32`.
#[derive(Debug)]
pub struct SplitTf32;

impl<const M: usize, const N: usize> Promotion<DenseStage<tf32, M, N>> for SplitTf32 {
    #[inline(always)]
    unsafe fn multiply<A, B, W: Width>(flight: &mut InFlight<W>, a: &[Left; 4], b: Descriptor)
    where
        A: Operand<Sum = f32>,
        B: Operand<Sum = f32, Family = A::Family>,
    {
        // SAFETY: the requirements are the same. A row has two slices of high halves, and then the low.
        unsafe {
            flight.multiply::<A, B>(&[a[2], a[3], a[0], a[1]], b, false);
            flight.multiply::<A, B>(&a[..2], b, true);
        }
    }

    #[inline(always)]
    unsafe fn adder(
        stage: SharedPtr<DenseStage<tf32, M, N>>,
        warp: u32,
        columns: Range<u32>,
    ) -> impl FnOnce(&mut [f32], &[f32]) {
        // SAFETY: the requirements are the same.
        unsafe { Unscaled::adder(stage, warp, columns) }
    }
}

// SAFETY: each stage is released once, after the wait for its last part's groups.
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
        const { assert!(N.is_multiple_of(PART), "a tile of split products has 128 columns or 256") };
        *sums = Accumulator::zero();
        let (majors, sums) = ([Major::K; 2], sums.registers_mut());
        // SAFETY: both operands are tf32.
        unsafe { sum::<tf32, tf32, _, _, Self, N, PART>(majors, tile.steps, warp, stages, sums) };
        last_issued();
    }
}
