//! The load of a quantised A and a dense B.

use super::{
    Load,
    l2_prefetch::Lines,
    source::{Source, is_streamed},
};
use crate::{
    batch::BatchStrides,
    config::{Clustering, TileShape},
    description::Loading,
    preparation::Preparation,
    quantised::{Activations, BAND_ROWS, Bands, STEP_DEPTH},
    stage::{QuantisedStage, QuantisedTile, WgmmaElement},
    tile::Tile,
};
use bytemuck::Zeroable;
use core::marker::PhantomData;
use falchion_arch::{
    Param, field,
    tma::{self, Eviction, TensorMap, TensorMapSpec},
    warp,
};
use falchion_array::Swizzle;
use falchion_numeric::ElementType;
use falchion_tile::Producer;

const WORD_BYTES: u32 = size_of::<u64>() as u32;

/// As [`Tma`](super::Tma), for a quantised A and activations of type `T`. Each block loads its own codes and scales,
/// which are too few to be worth sharing.
#[derive(Debug)]
pub struct QuantisedTma<T, Shape, Blocks = crate::Cluster<1>>(PhantomData<(T, Shape, Blocks)>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct QuantisedTmaParams {
    /// Each for a step of a tile's bands.
    codes: TensorMap,
    scales: TensorMap,
    b: Source<1>,
    planes: BatchStrides,
    bands: Bands,
    prefetched: [Lines; 2],
    is_streamed: bool,
}

// SAFETY: the stage and the tile have the same `M` and `N`, and a stage expects the bytes of both boxes, and B's.
unsafe impl<T: WgmmaElement + Activations, const M: usize, const N: usize, C: Clustering> Load
    for QuantisedTma<T, TileShape<M, N>, C>
{
    type Stage = QuantisedStage<T, M, N>;
    type Params = QuantisedTmaParams;

    const WARPS: u32 = 2;
    const ELEMENT: ElementType = T::TYPE;
    const IS_QUANTISED: bool = true;
    const TILE: [u32; 3] = [M as u32, N as u32, STEP_DEPTH];
    const CLUSTER: Option<u32> = C::BLOCKS;
    const LOADING: [Loading; 2] = [Loading::TmaAlongK; 2];

    fn prepare(launch: &Preparation) -> Self::Params {
        let a = launch.operands.map(|[a, _]| a);
        let (words, bands) = (a.map(|it| it.stored()), a.and_then(|it| it.bands()));
        let map = |bytes: u32| {
            let tile = [bytes / WORD_BYTES, M as u32 / BAND_ROWS];
            let spec = words.map(|it| TensorMapSpec { tile, ..it.tensor_map(Swizzle::None, 1) });
            spec.map_or(Zeroable::zeroed(), |spec| launch.encode(&spec))
        };
        let bands = bands.unwrap_or(Bands::zeroed());
        QuantisedTmaParams {
            codes: map(bands.format.step_bytes()),
            scales: map(bands.format.step_scales_bytes()),
            b: Source::prepare(launch),
            planes: words.map_or(BatchStrides::even(0), |it| it.plane_indices()),
            bands,
            prefetched: words.map_or([Lines::NONE; 2], |it| Lines::of_bands(it, &bands)),
            is_streamed: is_streamed(launch, 0),
        }
    }

    #[inline(always)]
    unsafe fn prefetch(params: Param<'_, Self::Params>, warp: u32, warps: u32) {
        if warp == 0 && params.bands.steps > 0 && warp::elect() {
            tma::prefetch_map(field!(params, Self::Params, codes));
            tma::prefetch_map(field!(params, Self::Params, scales));
            Source::prefetch_maps(field!(params, Self::Params, b));
        }
        params.prefetched.iter().for_each(|lines| lines.prefetch(warp, warps));
    }

    #[inline(always)]
    unsafe fn load(
        params: Param<'_, Self::Params>,
        tile: &Tile,
        warp: u32,
        stages: &mut Producer<Self::Stage>,
    ) {
        if warp > 0 {
            let b = field!(params, Self::Params, b);
            // SAFETY: B is live, and has its own part of the stages.
            return unsafe { Source::load_tile(b, tile, stages, |it| field!(it, Self::Stage, b)) };
        }
        let (codes, scales) =
            (field!(params, Self::Params, codes), field!(params, Self::Params, scales));
        let (band, plane) =
            (tile.origin.row / BAND_ROWS, params.planes.offset(tile.origin.batch) as u32);
        let (format, eviction) = (params.bands.format, Eviction::first_if(params.is_streamed));
        let bytes = M as u32 / BAND_ROWS * (format.step_bytes() + format.step_scales_bytes());
        for step in tile.interleaved(0..tile.steps) {
            let of_scales = params.bands.scales + format.scales_of(step * STEP_DEPTH);
            let [of_codes, of_scales] =
                [step * format.step_bytes(), of_scales].map(|it| [it / WORD_BYTES, band, plane]);
            // SAFETY: the stage is free, and the copies bring those bytes.
            stages.fill(bytes, |stage, full| unsafe {
                let a = field!(stage, Self::Stage, a);
                tma::load_with(field!(a, QuantisedTile<M>, codes), codes, of_codes, full, eviction);
                tma::load(field!(a, QuantisedTile<M>, scales), scales, of_scales, full);
            });
        }
    }
}
