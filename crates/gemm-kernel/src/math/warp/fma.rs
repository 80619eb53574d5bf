//! Small parts of a tile on the CUDA cores, real or complex.

use super::{
    WarpMath,
    variant::{AlongMn, Variant},
};
use crate::{
    accumulator::{PATCH_ROWS, Staging},
    fma_element::{Conjugation, FmaElement},
    load::Transfer,
    options::OpClass,
    preparation::Preparation,
    value::Sum,
    view::UNIT_BYTES,
};
use bytemuck::Zeroable;
use core::marker::PhantomData;
use falchion_arch::{Target, warp, wgmma::Major};
use falchion_tile::{Banking, TileCursor};

/// A warp sums 16 or 32 `ROWS` by 32 or 64 `COLUMNS` of `T`, which is `f32` or `Complex<f32>`. Each lane
/// holds squares whose side is 16 bytes.
///
/// A lane loads a square in the same way from either major, so an operand is copied as it lies.
/// [`Simt`](super::Simt) transposes it an element at a time, which only a large tile can afford.
#[derive(Debug)]
pub struct Fma<T, const ROWS: u32, const COLUMNS: u32>(PhantomData<T>);

/// A lane's values of one operand, by index of m or n and then by k. It may use only the first of each.
type Lines<T> = [[T; 4]; 8];

/// The rows and columns of a warp's lanes.
const LANES: [u32; 2] = [4, 8];

impl<T: FmaElement<Sum = T> + Sum, const ROWS: u32, const COLUMNS: u32> Fma<T, ROWS, COLUMNS> {
    const SIDE: u32 = (UNIT_BYTES / size_of::<T>()) as u32;
    /// The rows and columns that a lane sums.
    const OWN: [usize; 2] = [(ROWS / LANES[0]) as usize, (COLUMNS / LANES[1]) as usize];

    /// The first row or column of a lane, by `axis`. Lanes that read the same 16 bytes are one or two
    /// apart, which lets shared memory serve two quarters of the warp at once.
    #[inline(always)]
    fn first(axis: usize) -> u32 {
        let lane = warp::lane_id();
        Self::SIDE * [lane / 16 * 2 + lane % 2, lane / 2 % 8][axis]
    }

    /// How far from there its row or column of this `index` is.
    #[inline(always)]
    fn further(axis: usize, index: usize) -> u32 {
        index as u32 / Self::SIDE * Self::SIDE * LANES[axis] + index as u32 % Self::SIDE
    }

    /// # Safety
    /// The slice at `k` has landed.
    #[inline(always)]
    unsafe fn lines(tile: TileCursor, axis: usize, k: u32, conjugation: Conjugation) -> Lines<T> {
        let (mut lines, side) = (Lines::zeroed(), Self::SIDE as usize);
        let tile = tile.moved(Self::first(axis), k);
        for index in 0..Self::OWN[axis] {
            let (square, line) = (index / side * side, index % side);
            let unit = match tile.major {
                Major::K => tile.moved(Self::further(axis, index), 0),
                Major::Mn => tile.moved(Self::further(axis, square), line as u32),
            };
            // SAFETY: the unit is within the slice.
            let mut values = unsafe { unit.pointer::<T::Vector>().read() };
            for (place, value) in values.as_mut().iter().enumerate() {
                let [index, k] =
                    if tile.major == Major::K { [index, place] } else { [square + place, line] };
                lines[index][k] = value.widened(conjugation);
            }
        }
        lines
    }
}

// SAFETY: its lanes' squares cover the warp's rows of A and its columns of B, and no more.
unsafe impl<T: FmaElement<Sum = T> + Sum, const ROWS: u32, const COLUMNS: u32> WarpMath
    for Fma<T, ROWS, COLUMNS>
{
    type Element = T;
    type Sum = T;
    type Sums = [[T; 8]; 8];
    type Fragments<A: Variant, B: Variant> = ([Lines<T>; 2], [Conjugation; 2]);
    type Padding = ();
    type OtherA = AlongMn;
    type OtherB = AlongMn;
    type RowOfA<const K: usize> = [T; K];
    type FeedOfA<X: Transfer> = X::Feed;
    type Params = [Conjugation; 2];

    const OP_CLASS: OpClass = OpClass::Simt;
    const TARGET: Target = Target::Sm75;
    const BANKING: Banking = Banking::Squares;
    const ROWS: u32 = {
        assert!(matches!((ROWS, COLUMNS), (16 | 32, 32 | 64)), "a warp sums 16 or 32 by 32 or 64");
        ROWS
    };
    const COLUMNS: u32 = COLUMNS;
    const SUM_REGISTERS: u32 = ROWS * COLUMNS / warp::WARP_SIZE * size_of::<T>() as u32 / 4;
    const DEPTH: u32 = Self::SIDE;
    const LOADS_AHEAD: bool = false;

    fn prepare(launch: &Preparation) -> Self::Params {
        Conjugation::of(launch)
    }

    #[inline(always)]
    fn start<A: Variant, B: Variant>(conjugations: &Self::Params) -> Self::Fragments<A, B> {
        (Zeroable::zeroed(), *conjugations)
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn load<A: Variant, B: Variant>(
        a: TileCursor,
        b: TileCursor,
        k: u32,
        &(_, [of_a, of_b]): &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B> {
        // TMA's swizzle repeats after two squares, so each two columns of lanes take k in their own order.
        let turns_k = b.banking == Banking::Boxes && B::MAJOR == Major::K && Self::SIDE == 4;
        let [a, b] =
            [a, b].map(|it| it.moved(0, if turns_k { warp::lane_id() / 4 % 4 * 4 } else { 0 }));
        // SAFETY: the slice has landed, and with boxes so has its whole step.
        (unsafe { [Self::lines(a, 0, k, of_a), Self::lines(b, 1, k, of_b)] }, [of_a, of_b])
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn multiply<A: Variant, B: Variant>(
        ([a, b], _): &Self::Fragments<A, B>,
        sums: &mut Self::Sums,
    ) {
        let [rows, columns] = Self::OWN;
        for (k, row) in (0..Self::SIDE as usize * rows).map(|it| (it / rows, it % rows)) {
            // Back and forth, so that each multiply-add shares an operand with the one before it.
            for step in 0..columns {
                let column = if row % 2 == 0 { step } else { columns - 1 - step };
                sums[row][column] = T::mul_add(a[row][k], b[column][k], sums[row][column]);
            }
        }
    }

    #[inline(always)]
    unsafe fn stage(sums: &Self::Sums, patch: usize, staging: Staging<T>) {
        let (rows, side) = ((PATCH_ROWS / LANES[0]) as usize, Self::SIDE as usize);
        for (row, sums) in sums[patch * rows..][..rows].iter().enumerate() {
            for (square, sums) in sums[..Self::OWN[1]].chunks_exact(side).enumerate() {
                let mut vector = T::Vector::zeroed();
                vector.as_mut().copy_from_slice(sums);
                let column = Self::first(1) + Self::further(1, square * side);
                let at = staging.at(Self::first(0) + Self::further(0, row), column);
                // SAFETY: the staging is free, and each lane has its own slots.
                unsafe { at.cast().write(vector) };
            }
        }
    }
}
