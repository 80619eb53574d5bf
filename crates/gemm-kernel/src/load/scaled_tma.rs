//! The load of block-scaled operands.

use super::{Load, Tma, TmaParams, source::Source};
use crate::{
    block_scaled::{BLOCK, BlockScales},
    config::{Cluster, Clustering, TileShape},
    description::Loading,
    preparation::Preparation,
    stage::{ScaledStage, ScaledTile},
    tile::Tile,
};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{Param, SharedPtr, async_copy, field, warp::WARP_SIZE};
use falchion_numeric::{ElementType, e4m3};
use falchion_tile::{Producer, lane};

/// As [`Tma`] for e4m3. The lanes of a third warp copy the scales, which may so have any strides.
#[derive(Debug)]
pub struct ScaledTma<Shape, Blocks = Cluster<1>>(PhantomData<(Shape, Blocks)>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ScaledTmaParams {
    codes: TmaParams,
    scales: [BlockScales; 2],
}

// SAFETY: the stage and the tile have the same `M` and `N`, and a stage waits for its shares' bytes and its scales.
unsafe impl<const M: usize, const N: usize, C: Clustering> Load for ScaledTma<TileShape<M, N>, C> {
    type Stage = ScaledStage<M, N>;
    type Params = ScaledTmaParams;

    const WARPS: u32 = 3;
    const ARRIVALS: u32 = 2 + WARP_SIZE;
    const ELEMENT: ElementType = ElementType::E4m3;
    const TILE: [u32; 3] = {
        assert!(M as u32 <= BLOCK, "a block-scaled tile has 64 or 128 rows");
        [M as u32, N as u32, BLOCK]
    };
    const CLUSTER: Option<u32> = C::BLOCKS;
    const LOADING: [Loading; 2] = [Loading::TmaAlongK; 2];

    fn prepare(launch: &Preparation) -> ScaledTmaParams {
        ScaledTmaParams {
            codes: Tma::<e4m3, TileShape<M, N>, C>::prepare(launch),
            scales: BlockScales::of(launch),
        }
    }

    #[inline(always)]
    unsafe fn prefetch(params: Param<'_, ScaledTmaParams>, warp: u32, warps: u32) {
        // SAFETY: the operands are live.
        unsafe {
            Tma::<e4m3, TileShape<M, N>, C>::prefetch(
                field!(params, ScaledTmaParams, codes),
                warp,
                warps,
            )
        }
    }

    #[inline(always)]
    unsafe fn load(
        params: Param<'_, ScaledTmaParams>,
        tile: &Tile,
        warp: u32,
        stages: &mut Producer<Self::Stage>,
    ) {
        let codes = field!(params, ScaledTmaParams, codes);
        let (a, b) = (field!(codes, TmaParams, a), field!(codes, TmaParams, b));
        let of_a = |stage: SharedPtr<Self::Stage>| {
            field!(field!(stage, Self::Stage, a), ScaledTile<M>, codes)
        };
        // Only a dynamic math takes a scale for each column.
        let columns =
            if C::BLOCKS.is_none() { [tile.shape[1], 1] } else { [N as u32 / BLOCK, BLOCK] };
        // SAFETY: the operands are live, and each warp has its own part of the stages.
        unsafe {
            match warp {
                0 => Source::load_tile(a, tile, stages, of_a),
                1 => Source::load_tile(b, tile, stages, |it| field!(it, Self::Stage, b)),
                _ => load_scales(&params.get().scales, [[M as u32, 1], columns], tile, stages),
            }
        }
    }
}

/// Of each operand of `tile`, it copies the scales of so many `lines` that are so far apart.
///
/// # Safety
/// As for [`Load::load`].
#[inline(always)]
unsafe fn load_scales<const M: usize, const N: usize>(
    scales: &[BlockScales; 2],
    lines: [[u32; 2]; 2],
    tile: &Tile,
    stages: &mut Producer<ScaledStage<M, N>>,
) {
    const TURNS: usize = (BLOCK / WARP_SIZE) as usize;
    let (lane, at) = (lane() % WARP_SIZE, tile.origin);
    // The operand and the line of each of a lane's copies.
    let place = |copy: usize| (copy / TURNS, (copy % TURNS) as u32 * WARP_SIZE + lane);
    let starts: [_; 2 * TURNS] = from_fn(|copy| {
        let (operand, line) = place(copy);
        scales[operand].line(at.batch, [at.row, at.column][operand] + line * lines[operand][1])
    });
    for step in tile.interleaved(0..tile.steps) {
        stages.fill_by_lanes(|stage, full| {
            let staged = field!(field!(stage, ScaledStage<M, N>, a), ScaledTile<M>, scales);
            let copies: [_; 2 * TURNS] = from_fn(|copy| {
                let (operand, line) = place(copy);
                let source = scales[operand].at(starts[copy], step);
                (line < lines[operand][0]).then_some((staged.at(operand as u32).at(line), source))
            });
            // SAFETY: the stage is free, and each lane has its own scales and its own arrival.
            unsafe {
                #[expect(
                    clippy::needless_range_loop,
                    reason = "a flattened iterator would not unroll"
                )]
                for index in 0..2 * TURNS {
                    let Some((target, source)) = copies[index] else { continue };
                    async_copy::copy_in_phase(target, source, true, full);
                }
                async_copy::arrive_once_landed(full);
            }
        });
    }
}
