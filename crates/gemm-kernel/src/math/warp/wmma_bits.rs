//! Bits through WMMA.

use super::{
    WarpMath,
    instruction::Operation,
    variant::{Usual, Variant},
};
use crate::{
    accumulator::{PATCH_COLUMNS, PATCH_ROWS, Staging},
    load::Transfer,
    options::{BitOp, OpClass},
    preparation::Preparation,
};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    Target,
    wmma::{self, Accumulator, ColumnMajor, MatrixA, MatrixB, RowMajor, WmmaFragmentArray},
};
use falchion_numeric::bin1;
use falchion_tile::{Banking, TileCursor};

const SIDE: u32 = 8;
const DEPTH_BITS: u32 = 128;
/// The fragments along each side of a warp's part.
const COUNT: usize = (PATCH_COLUMNS / SIDE) as usize;

type Fragment<Role, T> = wmma::Fragment<Role, T, SIDE, SIDE, DEPTH_BITS>;
type FragmentA = Fragment<MatrixA<RowMajor>, bin1>;
type FragmentB = Fragment<MatrixB<ColumnMajor>, bin1>;

/// A warp sums 64x64 in fragments of 8x8x128, with operation `O`: [`wmma::Xor`] or [`wmma::And`].
#[derive(Debug)]
pub struct WmmaBits<O>(PhantomData<O>);

// SAFETY: its fragments cover the warp's rows of A and its 64 columns of B, and no more.
unsafe impl<O: Operation> WarpMath for WmmaBits<O> {
    type Element = bin1;
    type Sum = i32;
    type Sums = WmmaFragmentArray<Fragment<Accumulator, i32>, { COUNT * COUNT }>;
    type Fragments<A: Variant, B: Variant> = ([FragmentA; COUNT], [FragmentB; COUNT]);
    type Padding = [u8; 16];
    type OtherA = Usual;
    type OtherB = Usual;
    type RowOfA<const K: usize> = [bin1; K];
    type FeedOfA<X: Transfer> = X::Feed;
    type Params = ();

    const OP_CLASS: OpClass = OpClass::Wmma;
    const TARGET: Target = if O::IS_XOR { Target::Sm75 } else { Target::Sm80 };
    const BIT_OPS: &[BitOp] = O::BIT_OPS;
    const BANKING: Banking = Banking::Padded;
    const SWIZZLES_STAGING: bool = false;
    const ROWS: u32 = COUNT as u32 * SIDE;
    const DEPTH: u32 = DEPTH_BITS / 8;

    fn prepare(_: &Preparation) {}

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn load<A: Variant, B: Variant>(
        a: TileCursor,
        b: TileCursor,
        k: u32,
        _: &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B> {
        let at =
            |tile: TileCursor, index: usize| tile.moved(index as u32 * SIDE, k).pointer::<bin1>();
        // SAFETY: the slice has landed, and every slice of a line is aligned to 16 bytes.
        unsafe {
            let rows = from_fn(|index| FragmentA::load(at(a, index), 8 * a.pitch));
            (rows, from_fn(|index| FragmentB::load(at(b, index), 8 * b.pitch)))
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn multiply<A: Variant, B: Variant>((a, b): &Self::Fragments<A, B>, sums: &mut Self::Sums) {
        for index in 0..COUNT * COUNT {
            let (a, b) = (&a[index / COUNT], &b[index % COUNT]);
            if O::IS_XOR { sums[index].xor_add(a, b) } else { sums[index].multiply_add(a, b) }
        }
    }

    #[inline(always)]
    unsafe fn stage(sums: &Self::Sums, patch: usize, staging: Staging<i32>) {
        let per_patch = (PATCH_ROWS / SIDE) as usize * COUNT;
        for index in 0..per_patch {
            let corner = staging.at((index / COUNT) as u32 * SIDE, (index % COUNT) as u32 * SIDE);
            // SAFETY: the whole warp is here, and the staging is free.
            unsafe { sums[patch * per_patch + index].store::<RowMajor>(corner, PATCH_COLUMNS) };
        }
    }
}
