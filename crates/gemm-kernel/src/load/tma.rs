//! The load of dense operands.

use super::{
    Load,
    l2_prefetch::{Lines, first_steps},
    source::Source,
};
use crate::{
    config::{Cluster, Clustering, TileShape},
    description::Loading,
    operand_type::packing,
    preparation::Preparation,
    stage::{DenseStage, WgmmaElement},
    tile::Tile,
};
use core::marker::PhantomData;
use falchion_arch::{Param, field, warp};
use falchion_numeric::ElementType;
use falchion_tile::{OperandTile, Producer};

/// TMA loads 128 bytes of k of A and of B, of type `T`, for each step of a [`TileShape`]. The blocks
/// of a [`Cluster`] each load a share of B, and multicast it. A [`Dynamic`](crate::Dynamic) one may
/// share A too.
///
/// Each operand has a warp, since one would take longer over six copies than a narrow step lasts.
#[derive(Debug)]
pub struct Tma<T, Shape, Blocks = Cluster<1>>(PhantomData<(T, Shape, Blocks)>);

/// The parameters of [`Tma`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TmaParams {
    pub(super) a: Source<0>,
    pub(super) b: Source<1>,
    /// What it fetches of each into L2 before the first loads.
    prefetched: [Lines; 2],
}

// SAFETY: the stage and the tile have the same `M` and `N`, and a stage expects its shares' bytes.
unsafe impl<T: WgmmaElement, const M: usize, const N: usize, C: Clustering> Load
    for Tma<T, TileShape<M, N>, C>
{
    type Stage = DenseStage<T, M, N>;
    type Params = TmaParams;

    const WARPS: u32 = 2;
    const ELEMENT: ElementType = T::TYPE;
    const TILE: [u32; 3] = [M as u32, N as u32, OperandTile::<T, M>::DEPTH * packing(T::TYPE)];
    const CLUSTER: Option<u32> = C::BLOCKS;
    const LOADING: [Loading; 2] =
        [Source::<0>::loading(T::TYPE, M), Source::<1>::loading(T::TYPE, N)];

    fn prepare(launch: &Preparation) -> Self::Params {
        TmaParams {
            a: Source::prepare(launch),
            b: Source::prepare(launch),
            // The whole grid shares those lines, and a problem of a list has only a part of that.
            prefetched: launch
                .operands
                .filter(|_| !launch.kernel.takes_list)
                .map_or([Lines::NONE; 2], |it| first_steps(it, launch)),
        }
    }

    #[inline(always)]
    unsafe fn prefetch(params: Param<'_, Self::Params>, warp: u32, warps: u32) {
        if warp == 0 && warp::elect() {
            Source::prefetch_maps(field!(params, Self::Params, a));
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
        let (a, b) = (field!(params, Self::Params, a), field!(params, Self::Params, b));
        // SAFETY: the operands are live, and each has its own part of the stages.
        unsafe {
            match warp {
                0 => Source::load_tile(a, tile, stages, |it| field!(it, Self::Stage, a)),
                _ => Source::load_tile(b, tile, stages, |it| field!(it, Self::Stage, b)),
            }
        }
    }
}
