//! Complex numbers on the tensor cores for `f64`.

use super::{
    WarpMath,
    variant::{AlongMn, Variant},
};
use crate::{
    accumulator::{PATCH_ROWS, Staging},
    load::Transfer,
    operand_type::OperandType,
    options::OpClass,
    preparation::Preparation,
    tile::Tile,
    value::Sum,
};
use bytemuck::{Zeroable, cast, cast_slice, cast_slice_mut};
use core::marker::PhantomData;
use falchion_arch::{Target, mma::Atom, warp};
use falchion_epilogue::Position;
use falchion_numeric::{Complex, Real, math::fma};
use falchion_tile::{Banking, TileCursor};

/// The rows and columns of the numbers that one instruction of 16 by 8 sums.
const SHAPE: [u32; 2] = [8, 4];
/// Of a warp's part.
const DOWN: usize = 2;
const ACROSS: usize = 8;
/// The lanes that are side by side along k.
const QUAD: u32 = 4;

/// A warp sums 16 by 32 of `Complex<T>`, by instruction `I`. That takes the parts of A as rows and those
/// of B as columns, so a lane has all four products of a sum, and combines them only at the end.
///
/// Parts of `f32` are widened as they are loaded, and their sums rounded once. That pays where `f64`'s tensor cores
/// are as fast as `f32`'s CUDA cores, since they come nearer to their peak.
#[derive(Debug)]
pub struct MmaComplex<T, I>(PhantomData<(T, I)>);

// SAFETY: its fragments cover the warp's rows of A and its columns of B, and no more.
unsafe impl<T: Real, I> WarpMath for MmaComplex<T, I>
where
    I: Atom<Sum = f64, Register = f64>,
    Complex<T>: OperandType + Sum,
{
    type Element = Complex<T>;
    type Sum = Complex<T>;
    /// By part of A, and then of B.
    type Sums = [[[[f64; 2]; 2]; ACROSS]; DOWN];
    /// Of A, both parts of a number for each four of k. It may use only the first.
    type Fragments<A: Variant, B: Variant> = ([[[f64; 2]; 4]; DOWN], [I::FragmentB; ACROSS]);
    type Padding = ();
    type OtherA = AlongMn;
    type OtherB = AlongMn;
    type RowOfA<const K: usize> = [Complex<T>; K];
    type FeedOfA<X: Transfer> = X::Feed;
    /// What each operand's imaginary parts are multiplied by.
    type Params = [f64; 2];

    const OP_CLASS: OpClass = OpClass::Mma;
    // As for real `f64`, later GPUs are not given Hopper's shapes.
    const TARGET: Target =
        if matches!(I::TARGET, Target::Sm90) { Target::Sm90a } else { I::TARGET };
    const BANKING: Banking = Banking::Swizzled;
    const ROWS: u32 = PATCH_ROWS;
    const COLUMNS: u32 = ACROSS as u32 * SHAPE[1];
    const DEPTH: u32 = I::K;
    const LOADS_AHEAD: bool = false;
    const HOLDS_WARP_INDEX: bool = false;
    const COPY_SLICES: u32 = 2;

    fn prepare(launch: &Preparation) -> Self::Params {
        launch.conjugates.map(|it| if it { -1.0 } else { 1.0 })
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn load<A: Variant, B: Variant>(
        a: TileCursor,
        b: TileCursor,
        k: u32,
        _: &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B> {
        let (group, place) = (warp::lane_id() / QUAD, warp::lane_id() % QUAD);
        let (a, b) = (a.moved(group, place), b.moved(group / 2, place));
        let (mut rows, mut columns) = Self::Fragments::<A, B>::zeroed();
        for quad in 0..(I::K / QUAD) as usize {
            let k = k + quad as u32 * QUAD;
            for (index, row) in (0..).zip(&mut rows) {
                // SAFETY: the number is within the slice, which has landed.
                let number = unsafe { a.moved(index * SHAPE[0], k).pointer::<Complex<T>>().read() };
                row[quad] = [number.re, number.im].map(T::as_f64);
            }
            for (index, column) in (0..).zip(&mut columns) {
                let parts = b.moved(index * SHAPE[1], k).pointer::<[T; 2]>();
                // SAFETY: so is this one.
                column.as_mut()[quad] = unsafe { parts.at(group % 2).read() }.as_f64();
            }
        }
        (rows, columns)
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn multiply<A: Variant, B: Variant>((a, b): &Self::Fragments<A, B>, sums: &mut Self::Sums) {
        for (column, row) in (0..ACROSS * DOWN).map(|it| (it / DOWN, it % DOWN)) {
            // An instruction of 8 rows takes one part of A at a time.
            for (a, sums) in cast_slice(&a[row]).iter().zip(cast_slice_mut(&mut sums[row][column]))
            {
                I::multiply(a, &b[column], sums);
            }
        }
    }

    /// Puts each sum in the place of its first two products.
    #[inline(always)]
    unsafe fn finish(&[of_a, of_b]: &[f64; 2], _: Position, _: &Tile, sums: &mut Self::Sums) {
        for products in sums.as_flattened_mut() {
            let [[re_re, re_im], [im_re, im_im]] = *products;
            products[0] = [fma(-of_a * of_b, im_im, re_re), fma(of_b, re_im, of_a * im_re)];
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn stage(sums: &Self::Sums, _: usize, staging: Staging<Complex<T>>) {
        let (row, column) = (warp::lane_id() / QUAD, warp::lane_id() % QUAD);
        for (index, [sum, _]) in (0..).zip(sums.as_flattened()) {
            let (top, left) = (index / ACROSS as u32 * SHAPE[0], index % ACROSS as u32 * SHAPE[1]);
            // SAFETY: the staging is free, and each lane has its own slots.
            unsafe { staging.at(top + row, left + column).write(cast(sum.map(T::round_from_f64))) };
        }
    }
}
