//! Integers with [zero points](crate::zero_points), on either kind of tensor core.

use super::{
    Math,
    dense::Wgmma,
    warp::{Variant, WarpMath},
};
use crate::{
    accumulator::{PATCH_ROWS, RegisterTiles, Staging},
    load::Transfer,
    options::OpClass,
    preparation::Preparation,
    stage::DenseStage,
    tile::Tile,
    zero_points::ZeroPoints,
};
use core::marker::PhantomData;
use falchion_arch::{Param, Target, field, wgmma};
use falchion_epilogue::Position;
use falchion_tile::{Banking, Consumer, TileCursor};

/// Math `Plain` on 8-bit integers, whose sums are then corrected for the operands' zero points. Of a tile that is cut,
/// the first piece takes the whole correction.
#[derive(Debug)]
pub struct WithZeroPoints<Plain = Wgmma>(PhantomData<Plain>);

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ZeroPointParams<Plain> {
    zero_points: ZeroPoints,
    plain: Plain,
}

// SAFETY: only `Plain` touches the stages.
unsafe impl<Plain, const M: usize, const N: usize> Math<DenseStage<i8, M, N>>
    for WithZeroPoints<Plain>
where
    Plain: Math<DenseStage<i8, M, N>, Accumulator: RegisterTiles<Sum = i32>>,
{
    type Accumulator = Plain::Accumulator;
    type Params = ZeroPointParams<Plain::Params>;

    const HAS_ZERO_POINTS: bool = true;
    const COLUMN_STEP: Option<u32> = {
        assert!(N.is_multiple_of(32), "a tile with zero points has a multiple of 32 columns");
        Plain::COLUMN_STEP
    };

    fn prepare(launch: &Preparation) -> Self::Params {
        ZeroPointParams { zero_points: launch.zero_points, plain: Plain::prepare(launch) }
    }

    #[inline(always)]
    unsafe fn sum(
        params: Param<'_, Self::Params>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<DenseStage<i8, M, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        // SAFETY: the next stages are the tile's, and the lines are live, as all that `params` name is.
        unsafe {
            Plain::sum(field!(params, Self::Params, plain), tile, warp, stages, sums, last_issued);
            for (index, sums) in (0..).zip(sums.registers_mut().chunks_exact_mut(N / 2)) {
                let row = index * wgmma::ROWS + warp * PATCH_ROWS;
                params.zero_points.correct(sums, tile.origin.moved(row, 0), tile);
            }
        }
    }
}

// SAFETY: its constants and types are those of `Plain`, which alone reads the stages.
unsafe impl<Plain, const DOWN: usize> WarpMath for WithZeroPoints<Plain>
where
    Plain: WarpMath<Element = i8, Sum = i32, Sums = [[[i32; 4]; 8]; DOWN], Params = ()>,
{
    type Element = i8;
    type Sum = i32;
    type Sums = Plain::Sums;
    type Fragments<A: Variant, B: Variant> = Plain::Fragments<A, B>;
    type Padding = Plain::Padding;
    type OtherA = Plain::OtherA;
    type OtherB = Plain::OtherB;
    type RowOfA<const K: usize> = Plain::RowOfA<K>;
    type FeedOfA<X: Transfer> = Plain::FeedOfA<X>;
    type Params = ZeroPoints;

    const OP_CLASS: OpClass = Plain::OP_CLASS;
    const TARGET: Target = Plain::TARGET;
    const HAS_ZERO_POINTS: bool = {
        assert!(!Plain::IS_SPARSE, "only dense integers have zero points");
        true
    };
    const BANKING: Banking = Plain::BANKING;
    const ROWS: u32 = Plain::ROWS;
    const DEPTH: u32 = Plain::DEPTH;
    const LOADS_AHEAD: bool = Plain::LOADS_AHEAD;

    fn prepare(launch: &Preparation) -> ZeroPoints {
        launch.zero_points
    }

    #[inline(always)]
    unsafe fn load<A: Variant, B: Variant>(
        a: TileCursor,
        b: TileCursor,
        k: u32,
        last: &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B> {
        // SAFETY: the whole warp is here, and the slice has landed.
        unsafe { Plain::load(a, b, k, last) }
    }

    #[inline(always)]
    fn multiply<A: Variant, B: Variant>(fragments: &Self::Fragments<A, B>, sums: &mut Self::Sums) {
        Plain::multiply(fragments, sums);
    }

    #[inline(always)]
    unsafe fn finish(
        zero_points: &ZeroPoints,
        origin: Position,
        tile: &Tile,
        sums: &mut Self::Sums,
    ) {
        for (band, sums) in (0..).zip(sums) {
            // SAFETY: the whole warp is here, and the lines are live.
            unsafe {
                zero_points.correct(
                    sums.as_flattened_mut(),
                    origin.moved(band * PATCH_ROWS, 0),
                    tile,
                )
            };
        }
    }

    #[inline(always)]
    unsafe fn stage(sums: &Self::Sums, patch: usize, staging: Staging<i32>) {
        // SAFETY: the whole warp is here, and the staging is free.
        unsafe { Plain::stage(sums, patch, staging) }
    }
}
