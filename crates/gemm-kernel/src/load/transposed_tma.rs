//! The load of a tf32 A that has m contiguous, which wgmma cannot read from shared memory.

use super::{Load, source::Source};
use crate::{
    batch::BatchStrides,
    config::{Cluster, TileShape},
    description::Loading,
    preparation::Preparation,
    stage::{TransposedStage, TransposedTile},
    tile::Tile,
};
use bytemuck::Zeroable;
use core::marker::PhantomData;
use falchion_arch::{
    Param, field,
    tma::{self, TensorMap, TensorMapSpec},
    warp,
};
use falchion_array::Swizzle;
use falchion_numeric::ElementType;
use falchion_tile::Producer;

/// As [`Tma`](super::Tma) for tf32, with A in the slabs of a [`TransposedTile`]. A product whose B has n
/// contiguous is computed as Bᵀ·Aᵀ.
#[derive(Debug)]
pub struct TransposedTma<Shape, Blocks = Cluster<1>>(PhantomData<(Shape, Blocks)>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct TransposedTmaParams {
    /// For one slab.
    a: TensorMap,
    b: Source<1>,
    planes: BatchStrides,
    has_steps: bool,
}

// SAFETY: the stage and the tile have the same `M` and `N`, and a stage expects A's and B's bytes.
unsafe impl<const M: usize, const N: usize, const BLOCKS: u32> Load
    for TransposedTma<TileShape<M, N>, Cluster<BLOCKS>>
{
    type Stage = TransposedStage<M, N>;
    type Params = TransposedTmaParams;

    const WARPS: u32 = 2;
    const ELEMENT: ElementType = ElementType::Tf32;
    const TILE: [u32; 3] = [M as u32, N as u32, TransposedTile::<M>::SIDE];
    const CLUSTER: Option<u32> = Some(BLOCKS);
    const LOADING: [Loading; 2] = [Loading::TmaAcrossK, Loading::TmaAlongK];

    fn prepare(launch: &Preparation) -> Self::Params {
        let lines = launch.operands.map(|[a, _]| a.transposed());
        let spec = lines.map(|it| it.tensor_map(Swizzle::Bytes128, TransposedTile::<M>::SIDE));
        let encode = |spec| launch.encode(&TensorMapSpec { rounds_to_tf32: true, ..spec });
        TransposedTmaParams {
            a: spec.map_or(Zeroable::zeroed(), encode),
            b: Source::prepare(launch),
            planes: lines.map_or(BatchStrides::even(0), |it| it.plane_indices()),
            has_steps: spec.is_some(),
        }
    }

    #[inline(always)]
    unsafe fn prefetch(params: Param<'_, Self::Params>, warp: u32, _: u32) {
        if warp == 0 && params.has_steps && warp::elect() {
            tma::prefetch_map(field!(params, Self::Params, a));
            Source::prefetch_maps(field!(params, Self::Params, b));
        }
    }

    #[inline(always)]
    unsafe fn load(
        params: Param<'_, Self::Params>,
        tile: &Tile,
        warp: u32,
        stages: &mut Producer<Self::Stage>,
    ) {
        let (a, b) = (field!(params, Self::Params, a), field!(params, Self::Params, b));
        if warp > 0 {
            // SAFETY: B is live, and has its own part of the stages.
            return unsafe { Source::load_tile(b, tile, stages, |it| field!(it, Self::Stage, b)) };
        }
        let (side, plane) = (TransposedTile::<M>::SIDE, params.planes.offset(tile.origin.batch));
        for step in tile.interleaved(0..tile.steps) {
            stages.fill(size_of::<TransposedTile<M>>() as u32, |stage, full| {
                for row in (0..M as u32 / side).map(|slab| slab * side) {
                    let to = TransposedTile::at(field!(stage, Self::Stage, a), row, 0).cast::<u8>();
                    let at = [tile.origin.row + row, step * side, plane as u32];
                    // SAFETY: the stage is free, and the copies bring those bytes.
                    unsafe { tma::load(to, a, at, full) };
                }
            });
        }
    }
}
