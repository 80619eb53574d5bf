//! The load of `f32` operands that have been split in two.

use super::{Load, Tma, TmaParams};
use crate::{
    config::Cluster, config::TileShape, description::Loading, preparation::Preparation,
    prepass::SPLIT_DEPTH, stage::DenseStage, tile::Tile,
};
use core::marker::PhantomData;
use falchion_arch::Param;
use falchion_numeric::{ElementType, tf32};
use falchion_tile::Producer;

/// As [`Tma`], from the copies that [`SplitTf32`](crate::SplitTf32) multiplies. A step has both halves of 16 of k.
#[derive(Debug)]
pub struct SplitTma<Shape, Blocks = Cluster<1>>(PhantomData<(Shape, Blocks)>);

// SAFETY: it is `Tma` on the halves, of which a step has twice as many as it has of k.
unsafe impl<const M: usize, const N: usize, const BLOCKS: u32> Load
    for SplitTma<TileShape<M, N>, Cluster<BLOCKS>>
{
    type Stage = DenseStage<tf32, M, N>;
    type Params = TmaParams;

    const WARPS: u32 = Tma::<tf32, TileShape<M, N>, Cluster<BLOCKS>>::WARPS;
    const ELEMENT: ElementType = ElementType::F32;
    const TILE: [u32; 3] = [M as u32, N as u32, SPLIT_DEPTH];
    const CLUSTER: Option<u32> = Some(BLOCKS);
    const LOADING: [Loading; 2] = [Loading::Split; 2];

    fn prepare(launch: &Preparation) -> TmaParams {
        Tma::<tf32, TileShape<M, N>, Cluster<BLOCKS>>::prepare(launch)
    }

    #[inline(always)]
    unsafe fn load(
        params: Param<'_, TmaParams>,
        tile: &Tile,
        warp: u32,
        stages: &mut Producer<Self::Stage>,
    ) {
        // SAFETY: the requirements are the same.
        unsafe { Tma::<tf32, TileShape<M, N>, Cluster<BLOCKS>>::load(params, tile, warp, stages) }
    }
}
