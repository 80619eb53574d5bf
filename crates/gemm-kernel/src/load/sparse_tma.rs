//! The load of a 2:4 sparse A and a dense B.

use super::{Load, source::Source};
use crate::{
    config::{Cluster, TileShape},
    description::Loading,
    preparation::Preparation,
    sparse::{Format, SparseElement},
    stage::{SparseStage, SparseTile, WgmmaElement},
    tile::Tile,
};
use bytemuck::Zeroable;
use core::marker::PhantomData;
use falchion_arch::{
    Param, field, sparse,
    tma::{self, TensorMap, TensorMapSpec},
    warp,
};
use falchion_array::Swizzle;
use falchion_numeric::ElementType;
use falchion_tile::{OperandTile, Producer};

/// As [`Tma`](super::Tma), for a 2:4 sparse A, whose values and metadata come in one copy.
#[derive(Debug)]
pub struct SparseTma<T, Shape, Blocks = Cluster<1>>(PhantomData<(T, Shape, Blocks)>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct SparseTmaParams {
    /// For a step of a tile's bands. It is never trimmed, since metadata must be valid even where
    /// its values do not matter.
    a: TensorMap,
    b: Source<1>,
    /// Zero if one A serves the whole batch, and otherwise 1.
    planes_per_matrix: u32,
    has_steps: bool,
}

// SAFETY: the stage and the tile have the same `M` and `N`, and a stage expects A's and B's bytes.
unsafe impl<T: WgmmaElement + SparseElement, const M: usize, const N: usize, const BLOCKS: u32> Load
    for SparseTma<T, TileShape<M, N>, Cluster<BLOCKS>>
{
    type Stage = SparseStage<T, M, N>;
    type Params = SparseTmaParams;

    const WARPS: u32 = 2;
    const ELEMENT: ElementType = T::TYPE;
    const IS_SPARSE: bool = true;
    const TILE: [u32; 3] = {
        assert!(M == 128, "a sparse wgmma tile has 128 rows");
        [M as u32, N as u32, OperandTile::<T, N>::DEPTH]
    };
    const CLUSTER: Option<u32> = Some(BLOCKS);
    const LOADING: [Loading; 2] = [Loading::TmaAlongK, Source::<1>::loading(T::TYPE, N)];

    fn prepare(launch: &Preparation) -> Self::Params {
        let bands = launch.operands.map(|[a, _]| a.stored());
        let tile = [Format::of::<T>().step_words(), M as u32 / sparse::ROWS];
        let spec = bands.map(|it| TensorMapSpec { tile, ..it.tensor_map(Swizzle::None, 1) });
        SparseTmaParams {
            a: spec.map_or(Zeroable::zeroed(), |spec| launch.encode(&spec)),
            b: Source::prepare(launch),
            planes_per_matrix: spec.is_some_and(|spec| spec.extents[2] > 1).into(),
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
        let origin = tile.origin;
        let (band, plane) = (origin.row / sparse::ROWS, origin.batch * params.planes_per_matrix);
        for step in tile.interleaved(0..tile.steps) {
            let at = [step * Format::of::<T>().step_words(), band, plane];
            // SAFETY: the stage is free, and the copy brings those bytes.
            stages.fill(size_of::<SparseTile<T, M>>() as u32, |stage, full| unsafe {
                tma::load(field!(stage, Self::Stage, a), a, at, full);
            });
        }
    }
}
