//! True `f32` on the CUDA cores.

use super::{
    WarpMath,
    variant::{AlongMn, Variant},
};
use crate::{accumulator::Staging, load::Transfer, options::OpClass, preparation::Preparation};
use core::array::from_fn;
use falchion_arch::{Target, warp};
use falchion_numeric::math::fma;
use falchion_tile::{Banking, TileCursor};

/// A warp sums 64x64 with fused multiply-adds, each lane 4x2 squares of 4x4.
///
/// That is 128 multiply-adds for 6 loads of 16 bytes. Every other instruction takes the place of a
/// multiply-add, so the ratio is what sets the speed.
#[derive(Debug)]
pub struct Simt;

/// The row and column of a lane's first square. Lanes that read the same 16 bytes are one or two
/// apart, which lets shared memory serve two quarters of the warp at once.
#[inline(always)]
fn first_square() -> (u32, u32) {
    let lane = warp::lane_id();
    (4 * (lane / 16 * 2 + lane % 2), 4 * (lane / 2 % 8))
}

// SAFETY: its lanes' vectors cover the warp's rows of A and its 64 columns of B, and no more.
unsafe impl WarpMath for Simt {
    type Element = f32;
    type Sum = f32;
    type Sums = [[f32; 8]; 16];
    type Fragments<A: Variant, B: Variant> = ([[f32; 4]; 4], [[f32; 4]; 2]);
    type Padding = [u8; 4];
    type OtherA = AlongMn;
    type OtherB = AlongMn;
    type RowOfA<const K: usize> = [f32; K];
    type FeedOfA<X: Transfer> = X::Feed;
    type Params = ();

    const OP_CLASS: OpClass = OpClass::Simt;
    const TARGET: Target = Target::Sm75;
    const BANKING: Banking = Banking::PaddedAlongMn;
    const ROWS: u32 = 64;
    const DEPTH: u32 = 1;
    const HOLDS_WARP_INDEX: bool = false;
    const COPY_SLICES: u32 = 4;
    const COPY_SLICES_ALONG_MN: u32 = 1;

    fn prepare(_: &Preparation) {}

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn load<A: Variant, B: Variant>(
        a: TileCursor,
        b: TileCursor,
        k: u32,
        _: &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B> {
        let (row, column) = first_square();
        let (a, b) = (a.moved(row, 0), b.moved(column, 0));
        // SAFETY: the whole warp is here, and the slice has landed.
        unsafe {
            let rows = from_fn(|square| a.moved(16 * square as u32, k).pointer().read());
            (rows, from_fn(|square| b.moved(32 * square as u32, k).pointer().read()))
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn multiply<A: Variant, B: Variant>((a, b): &Self::Fragments<A, B>, sums: &mut Self::Sums) {
        let (a, b) = (a.as_flattened(), b.as_flattened());
        // Back and forth, so that each multiply-add shares an operand with the one before it.
        for row in 0..16 {
            for step in 0..8 {
                let column = if row % 2 == 0 { step } else { 7 - step };
                sums[row][column] = fma(a[row], b[column], sums[row][column]);
            }
        }
    }

    #[inline(always)]
    unsafe fn stage(sums: &Self::Sums, patch: usize, staging: Staging<f32>) {
        let (first_row, first_column) = first_square();
        for (row, sums) in (first_row..).zip(&sums[4 * patch..][..4]) {
            // One at a time: a vector store would tie the sums to registers whose banks clash with
            // the fragments' all through the main loop.
            for (index, &sum) in (0..).zip(sums) {
                // SAFETY: the staging is free, and each lane has its own slots.
                unsafe { staging.at(row, first_column + index / 4 * 32 + index % 4).write(sum) };
            }
        }
    }
}
