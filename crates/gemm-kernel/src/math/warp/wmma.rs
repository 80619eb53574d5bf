//! Tensor cores through WMMA, which Turing has too.

use super::{
    WarpMath,
    variant::{AlongMn, Variant},
};
use crate::{
    accumulator::{PATCH_COLUMNS, Staging},
    load::Transfer,
    options::OpClass,
    preparation::Preparation,
};
use core::array::from_fn;
use falchion_arch::{
    Target,
    wmma::{self, Accumulator, MatrixA, MatrixB, RowMajor, WmmaFragmentArray},
};
use falchion_numeric::half_t;
use falchion_tile::{Banking, TileCursor};

const SIDE: u32 = 16;
/// The fragments along each side of a warp's part.
const COUNT: usize = (PATCH_COLUMNS / SIDE) as usize;

type Fragment<Role, T> = wmma::Fragment<Role, T, SIDE, SIDE, SIDE>;

/// A warp sums 64x64 of f16 products, in 4x4 fragments.
#[derive(Debug)]
pub struct Wmma;

// SAFETY: its fragments cover the warp's rows of A and its 64 columns of B, and no more.
unsafe impl WarpMath for Wmma {
    type Element = half_t;
    type Sum = f32;
    type Sums = WmmaFragmentArray<Fragment<Accumulator, f32>, { COUNT * COUNT }>;
    type Fragments<A: Variant, B: Variant> =
        ([Fragment<MatrixA<A::OfA>, half_t>; COUNT], [Fragment<MatrixB<B::OfB>, half_t>; COUNT]);
    type Padding = [u8; 2];
    type OtherA = AlongMn;
    type OtherB = AlongMn;
    type RowOfA<const K: usize> = [half_t; K];
    type FeedOfA<X: Transfer> = X::Feed;
    type Params = ();

    const OP_CLASS: OpClass = OpClass::Wmma;
    const TARGET: Target = Target::Sm75;
    // WMMA cannot follow a swizzle, and its stride is a multiple of 32 bytes. Padding each line by
    // that much would not fit Turing.
    const BANKING: Banking = Banking::Slabs;
    const SWIZZLES_STAGING: bool = false;
    // On Turing a second set of fragments spills.
    const LOADS_AHEAD: bool = false;
    const ROWS: u32 = COUNT as u32 * SIDE;
    const DEPTH: u32 = SIDE;

    fn prepare(_: &Preparation) {}

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn load<A: Variant, B: Variant>(
        a: TileCursor,
        b: TileCursor,
        k: u32,
        _: &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B> {
        let at =
            |tile: TileCursor, index: usize| tile.moved(index as u32 * SIDE, k).pointer::<half_t>();
        let stride = |tile: TileCursor| tile.pitch / tile.element_bytes;
        // SAFETY: the slice has landed, and every line of a slab is aligned to 32 bytes.
        unsafe {
            let rows =
                from_fn(|index| Fragment::<MatrixA<A::OfA>, _>::load(at(a, index), stride(a)));
            (rows, from_fn(|index| Fragment::<MatrixB<B::OfB>, _>::load(at(b, index), stride(b))))
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn multiply<A: Variant, B: Variant>((a, b): &Self::Fragments<A, B>, sums: &mut Self::Sums) {
        for index in 0..COUNT * COUNT {
            sums[index].multiply_add(&a[index / COUNT], &b[index % COUNT]);
        }
    }

    #[inline(always)]
    unsafe fn stage(sums: &Self::Sums, patch: usize, staging: Staging<f32>) {
        for column in 0..COUNT {
            let corner = staging.at(0, column as u32 * SIDE);
            // SAFETY: the whole warp is here, and the staging is free.
            unsafe { sums[patch * COUNT + column].store::<RowMajor>(corner, PATCH_COLUMNS) };
        }
    }
}
