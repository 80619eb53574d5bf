//! The loops over k for block-scaled 8-bit floats. A step is one block, so its sums are scaled as they are promoted.

use super::{
    Math, dynamic_promoted,
    promoted::{self, PART, Promotion},
};
use crate::{
    accumulator::PATCH_ROWS,
    block_scaled::Scaling,
    preparation::Preparation,
    stage::{ScaledStage, ScaledTile},
    tile::Tile,
};
use core::{array::from_fn, ops::Range};
use falchion_arch::{
    Param, SharedPtr, field, in_width, warp,
    wgmma::{Accumulator, Columns, Major, Width},
};
use falchion_numeric::{e4m3, math::fma};
use falchion_tile::{Consumer, RegisterTile};

/// As [`Promoted`](super::Promoted), for tiles of 128 or 256 columns and a B that has a scale for each square. All of a
/// row's sums in a square then have one factor, so the scales cost next to nothing.
#[derive(Debug)]
pub struct BlockScaledWgmma;

/// As [`DynamicPromoted`](super::DynamicPromoted), for up to 128 columns that may each have their own scales.
#[derive(Debug)]
pub struct DynamicBlockScaled;

// SAFETY: only `promoted::sum` touches the stages.
unsafe impl<const M: usize, const N: usize> Math<ScaledStage<M, N>> for BlockScaledWgmma
where
    Columns<N>: Width,
{
    type Accumulator = Accumulator<Columns<N>, f32>;
    type Params = ();

    const SCALING: Option<Scaling> = {
        assert!(N.is_multiple_of(PART), "a tile of block-scaled floats has 128 or 256 columns");
        Some(Scaling::SquareSecond)
    };

    fn prepare(_: &Preparation) {}

    #[inline(always)]
    unsafe fn sum(
        _: Param<'_, ()>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<ScaledStage<M, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        *sums = Accumulator::zero();
        let (majors, sums) = ([Major::K; 2], sums.registers_mut());
        // SAFETY: the next stages are the tile's, and hold e4m3.
        unsafe {
            promoted::sum::<e4m3, e4m3, _, _, Self, N, PART>(majors, tile.steps, warp, stages, sums)
        };
        last_issued();
    }
}

// SAFETY: only `dynamic_promoted::steps` touches the stages.
unsafe impl<const M: usize, const N: usize> Math<ScaledStage<M, N>> for DynamicBlockScaled
where
    Columns<N>: Width,
{
    type Accumulator = Accumulator<Columns<N>, f32>;
    type Params = ();

    const COLUMN_STEP: Option<u32> = Some(dynamic_promoted::COLUMN_STEP);
    const SCALING: Option<Scaling> = {
        assert!(N <= PART, "a dynamic tile of block-scaled floats has up to 128 columns");
        Some(Scaling::Any)
    };

    fn prepare(_: &Preparation) {}

    #[inline(always)]
    unsafe fn sum(
        _: Param<'_, ()>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<ScaledStage<M, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        use dynamic_promoted::{COLUMN_STEP, steps};
        *sums = Accumulator::zero();
        let sums = sums.registers_mut();
        // SAFETY: a tile has one of these widths, and the stages hold that many columns. Each step pins the sums
        // that its scales went into.
        unsafe {
            in_width!(
                tile.shape[1],
                COLUMN_STEP,
                N,
                steps::<e4m3, e4m3, _, _, Self, N>(tile.steps, warp, stages, sums)
            );
            // The pieces of a cluster may now send their sums over the scales.
            (0..stages.depth())
                .for_each(|it| field!(stages.stage(it), ScaledStage<M, N>, a).retire_loads());
        }
        last_issued();
    }
}

/// The scales of a lane's two rows in a `stage`, and where those of the columns are.
///
/// # Safety
/// The `warp` holds the stage.
#[inline(always)]
unsafe fn scales<const M: usize, const N: usize>(
    stage: SharedPtr<ScaledStage<M, N>>,
    warp: u32,
) -> ([f32; 2], SharedPtr<[f32; PART]>) {
    let staged = field!(field!(stage, ScaledStage<M, N>, a), ScaledTile<M>, scales);
    let row = warp * PATCH_ROWS + RegisterTile::position(warp::lane_id(), 0).0;
    // SAFETY: the load has brought one for each row of the tile.
    ([0, PATCH_ROWS / 2].map(|down| unsafe { staged.at(0).at(row + down).read() }), staged.at(1))
}

impl<const M: usize, const N: usize> Promotion<ScaledStage<M, N>> for BlockScaledWgmma {
    #[inline(always)]
    unsafe fn adder(
        stage: SharedPtr<ScaledStage<M, N>>,
        warp: u32,
        columns: Range<u32>,
    ) -> impl FnOnce(&mut [f32], &[f32]) {
        // SAFETY: the warp holds the stage, which has a scale for each part.
        let factors = unsafe {
            let (rows, squares) = scales(stage, warp);
            let square = squares.at(columns.start / PART as u32).read();
            rows.map(|row| row * square)
        };
        move |sums, partial| {
            for (place, (sum, &partial)) in sums.iter_mut().zip(partial).enumerate() {
                *sum = fma(factors[place / 2 % 2], partial, *sum);
            }
        }
    }
}

impl<const M: usize, const N: usize> Promotion<ScaledStage<M, N>> for DynamicBlockScaled {
    #[inline(always)]
    unsafe fn adder(
        stage: SharedPtr<ScaledStage<M, N>>,
        warp: u32,
        columns: Range<u32>,
    ) -> impl FnOnce(&mut [f32], &[f32]) {
        // SAFETY: the warp holds the stage.
        let (rows, staged) = unsafe { scales(stage, warp) };
        let pairs: [[f32; 2]; PART / 8] = from_fn(|index| {
            let first = RegisterTile::position(warp::lane_id(), 4 * index).1;
            if 8 * index < columns.len() {
                // SAFETY: that has a scale for each column of the tile.
                unsafe { staged.at(first).cast().read() }
            } else {
                [0.0; 2]
            }
        });
        move |sums, partial| {
            for (place, (sum, &partial)) in sums.iter_mut().zip(partial).enumerate() {
                *sum = fma(rows[place / 2 % 2] * pairs[place / 4][place % 2], partial, *sum);
            }
        }
    }
}
