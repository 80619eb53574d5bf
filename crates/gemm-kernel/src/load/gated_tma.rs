//! The load of a gated linear unit's two weights, and of its tokens.

use super::{
    Load,
    l2_prefetch::{Lines, first_steps},
    source::Source,
};
use crate::{
    config::{Dynamic, TileShape},
    description::Loading,
    preparation::Preparation,
    stage::{GatedStage, WgmmaElement},
    tile::Tile,
};
use core::marker::PhantomData;
use falchion_arch::{Param, field, warp};
use falchion_numeric::ElementType;
use falchion_tile::{OperandTile, Producer};

/// As a [`Dynamic`] [`Tma`](super::Tma), with the same rows of the [gate](crate::Gate) beside those of A. Each weight
/// has its own tensor maps, so the two may lie anywhere.
#[derive(Debug)]
pub struct GatedTma<T, Shape>(PhantomData<(T, Shape, Dynamic)>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct GatedTmaParams {
    gate: Source<0>,
    a: Source<0>,
    b: Source<1>,
    prefetched: [Lines; 2],
}

// SAFETY: the stage and the tile have the same `M` and `N`, and a stage expects its three shares' bytes.
unsafe impl<T: WgmmaElement, const M: usize, const N: usize> Load for GatedTma<T, TileShape<M, N>> {
    type Stage = GatedStage<T, M, N>;
    type Params = GatedTmaParams;

    const WARPS: u32 = 2;
    const ELEMENT: ElementType = T::TYPE;
    const IS_GATED: bool = true;
    const TILE: [u32; 3] = [M as u32, N as u32, OperandTile::<T, M>::DEPTH];
    const CLUSTER: Option<u32> = None;
    const LOADING: [Loading; 2] = [Loading::TmaAlongK; 2];

    fn prepare(launch: &Preparation) -> GatedTmaParams {
        let given = launch.operands.zip(launch.gate);
        GatedTmaParams {
            gate: Source::prepare(&launch.of_gate()),
            a: Source::prepare(launch),
            b: Source::prepare(launch),
            prefetched: given
                .map_or([Lines::NONE; 2], |([a, _], gate)| first_steps([gate.view, a], launch)),
        }
    }

    #[inline(always)]
    unsafe fn prefetch(params: Param<'_, GatedTmaParams>, warp: u32, warps: u32) {
        if warp == 0 && warp::elect() {
            Source::prefetch_maps(field!(params, GatedTmaParams, gate));
            Source::prefetch_maps(field!(params, GatedTmaParams, a));
            Source::prefetch_maps(field!(params, GatedTmaParams, b));
        }
        params.prefetched.iter().for_each(|lines| lines.prefetch(warp, warps));
    }

    #[inline(always)]
    unsafe fn load(
        params: Param<'_, GatedTmaParams>,
        tile: &Tile,
        warp: u32,
        stages: &mut Producer<Self::Stage>,
    ) {
        if warp > 0 {
            let b = field!(params, GatedTmaParams, b);
            // SAFETY: B is live, and has its own part of the stages.
            return unsafe { Source::load_tile(b, tile, stages, |it| field!(it, Self::Stage, b)) };
        }
        let (gate, a) = (field!(params, GatedTmaParams, gate), field!(params, GatedTmaParams, a));
        if a.accepts_any_sums() {
            stages.accept_leftovers();
        }
        let [of_gate, of_a] = [gate, a].map(|it| it.share::<T>(tile, a.accepts_any_sums()));
        for step in tile.interleaved(0..tile.steps) {
            // SAFETY: the weights are live, and each has its own part of the stage.
            stages.fill(of_gate.bytes + of_a.bytes, |stage, full| unsafe {
                let parts = field!(stage, Self::Stage, a);
                Source::start(gate, (of_gate, step), parts.at(0), full);
                Source::start(a, (of_a, step), parts.at(1), full);
            });
        }
    }
}
