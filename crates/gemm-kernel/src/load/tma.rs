//! The load of dense operands.

use super::{
    Load,
    l2_prefetch::{Lines, first_lines},
    source::{Share, Source},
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
#[derive(Debug)]
pub struct Tma<T, Shape, Blocks = Cluster<1>>(PhantomData<(T, Shape, Blocks)>);

/// The parameters of [`Tma`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TmaParams {
    a: Source<0>,
    b: Source<1>,
    /// What it fetches of each into L2 before the previous kernel has ended.
    prefetched: [Lines; 2],
    accepts_any_sums: bool,
}

// SAFETY: the stage and the tile have the same `M` and `N`, and a stage expects its shares' bytes.
unsafe impl<T: WgmmaElement, const M: usize, const N: usize, C: Clustering> Load
    for Tma<T, TileShape<M, N>, C>
{
    type Stage = DenseStage<T, M, N>;
    type Params = TmaParams;

    const ELEMENT: ElementType = T::TYPE;
    const TILE: [u32; 3] = [M as u32, N as u32, OperandTile::<T, M>::DEPTH * packing(T::TYPE)];
    const CLUSTER: Option<u32> = C::BLOCKS;
    const LOADING: [Loading; 2] =
        [Source::<0>::loading(T::TYPE, M), Source::<1>::loading(T::TYPE, N)];

    fn prepare(launch: &Preparation) -> Self::Params {
        let operands = launch.operands.filter(|_| launch.prefetches);
        TmaParams {
            a: Source::prepare(launch),
            b: Source::prepare(launch),
            prefetched: operands.map_or([Lines::NONE; 2], |it| first_lines(it, launch.majors)),
            accepts_any_sums: launch.accepts_any_sums,
        }
    }

    #[inline(always)]
    unsafe fn prefetch(params: Param<'_, Self::Params>, warp: u32, warps: u32) {
        if warp == 0 && warp::elect() {
            Source::prefetch_maps(field!(params, Self::Params, a));
            Source::prefetch_maps(field!(params, Self::Params, b));
        }
        // SAFETY: the lines lie within the operands, which are live.
        params.prefetched.iter().for_each(|lines| unsafe { lines.prefetch(warp, warps) });
    }

    #[inline(always)]
    unsafe fn load(
        params: Param<'_, Self::Params>,
        tile: &Tile,
        stages: &mut Producer<Self::Stage>,
    ) {
        let shares = |is_trimmed| {
            [params.a.share::<T>(tile, is_trimmed), params.b.share::<T>(tile, is_trimmed)]
        };
        // If the epilogue minds what it is shown, the first round of the stages does load the zeros.
        let untrimmed = if params.accepts_any_sums { 0 } else { stages.depth() };
        if params.accepts_any_sums {
            stages.accept_leftovers();
        }
        let (mut done, (mut step, stride)) = (0, tile.interleaved);
        while done < tile.steps {
            let is_trimmed = done >= untrimmed;
            // A dynamic tile is fitted to the edge, and its producer has no registers for two rounds.
            let is_last = is_trimmed || Self::CLUSTER.is_none();
            let end = if is_last { tile.steps } else { tile.steps.min(untrimmed) };
            let shares = shares(is_trimmed);
            // SAFETY: the cluster's blocks take the same steps, and their shares are of one tile.
            unsafe {
                // The usual case has no branches, for which the steps of a small tile have no time.
                if shares[0].is_one_copy() & shares[1].is_one_copy() {
                    for _ in done..end {
                        fill::<T, M, N, true>(params, shares, step, stages);
                        step += stride;
                    }
                } else {
                    for _ in done..end {
                        fill::<T, M, N, false>(params, shares, step, stages);
                        step += stride;
                    }
                }
            }
            done = if Self::CLUSTER.is_none() { return } else { end };
        }
    }
}

/// Starts loading one `step` of these shares into the next stage.
///
/// # Safety
/// Every block of the cluster does so, with its own shares of the same tile. If it `IS_ONE_COPY`,
/// so is each.
#[inline(always)]
unsafe fn fill<T, const M: usize, const N: usize, const IS_ONE_COPY: bool>(
    params: Param<'_, TmaParams>,
    [of_a, of_b]: [Share; 2],
    step: u32,
    stages: &mut Producer<DenseStage<T, M, N>>,
) {
    let (stage, full) = stages.wait_empty(of_a.bytes + of_b.bytes);
    let (a, b) = (field!(params, TmaParams, a), field!(params, TmaParams, b));
    // SAFETY: the stage is free in every block, and the cluster's shares bring those bytes.
    unsafe {
        Source::load::<T, M, IS_ONE_COPY>(
            a,
            (of_a, step),
            field!(stage, DenseStage<T, M, N>, a),
            full,
        );
        Source::load::<T, N, IS_ONE_COPY>(
            b,
            (of_b, step),
            field!(stage, DenseStage<T, M, N>, b),
            full,
        );
    }
}
