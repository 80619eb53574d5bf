//! The load of dense operands.

use super::{
    Load,
    l2_prefetch::{Lines, first_lines},
    source::{Share, Source},
};
use crate::{
    config::{Cluster, TileShape},
    description::Loading,
    operand_type::packing,
    preparation::Preparation,
    stage::{DenseStage, WgmmaElement},
    tile::Tile,
};
use core::marker::PhantomData;
use falchion_arch::{Param, cluster, field, warp};
use falchion_numeric::ElementType;
use falchion_tile::{OperandTile, Producer};

/// TMA loads 128 bytes of k of A and of B, of type `T`, for each step of a [`TileShape`]. The blocks
/// of a [`Cluster`] each load a share of B, and multicast it.
#[derive(Debug)]
pub struct Tma<T, Shape, Blocks = Cluster<1>>(PhantomData<(T, Shape, Blocks)>);

/// The parameters of [`Tma`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TmaParams<const M: usize, const N: usize, const BLOCKS: u32> {
    a: Source<M, 1>,
    b: Source<N, BLOCKS>,
    /// What it fetches of each into L2 before the previous kernel has ended.
    prefetched: [Lines; 2],
    accepts_any_sums: bool,
}

// SAFETY: the stage and the tile have the same `M` and `N`, and a stage expects its shares' bytes.
unsafe impl<T: WgmmaElement, const M: usize, const N: usize, const BLOCKS: u32> Load
    for Tma<T, TileShape<M, N>, Cluster<BLOCKS>>
{
    type Stage = DenseStage<T, M, N>;
    type Params = TmaParams<M, N, BLOCKS>;

    const ELEMENT: ElementType = T::TYPE;
    const TILE: [u32; 3] = [M as u32, N as u32, OperandTile::<T, M>::DEPTH * packing(T::TYPE)];
    const CLUSTER: u32 = BLOCKS;
    const LOADING: [Loading; 2] =
        [Source::<M, 1>::loading(T::TYPE), Source::<N, BLOCKS>::loading(T::TYPE)];

    fn prepare(launch: &Preparation) -> Self::Params {
        let operands = launch.operands.filter(|_| launch.prefetches);
        TmaParams {
            a: Source::prepare(launch, 0),
            b: Source::prepare(launch, 1),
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
        let (origin, rank) = (tile.origin, if BLOCKS == 1 { 0 } else { cluster::rank() });
        let shares = |is_trimmed| {
            let a = params.a.share::<T>([origin.row, origin.batch], 0, is_trimmed);
            [a, params.b.share::<T>([origin.column, origin.batch], rank, is_trimmed)]
        };
        // If the epilogue minds what it is shown, the first round of the stages does load the zeros.
        let untrimmed = if params.accepts_any_sums { 0 } else { stages.depth() };
        if params.accepts_any_sums {
            stages.accept_leftovers();
        }
        let (mut done, (mut step, stride)) = (0, tile.interleaved);
        while done < tile.steps {
            let is_trimmed = done >= untrimmed;
            let end = if is_trimmed { tile.steps } else { tile.steps.min(untrimmed) };
            let shares = shares(is_trimmed);
            // SAFETY: the cluster's blocks take the same steps, and their shares are of one tile.
            unsafe {
                // The usual case has no branches, for which the steps of a small tile have no time.
                if shares[0].is_one_copy() & shares[1].is_one_copy() {
                    for _ in done..end {
                        fill::<T, M, N, BLOCKS, true>(params, shares, step, stages);
                        step += stride;
                    }
                } else {
                    for _ in done..end {
                        fill::<T, M, N, BLOCKS, false>(params, shares, step, stages);
                        step += stride;
                    }
                }
            }
            done = end;
        }
    }
}

/// Starts loading one `step` of these shares into the next stage.
///
/// # Safety
/// Every block of the cluster does so, with its own shares of the same tile. If it `IS_ONE_COPY`,
/// so is each.
#[inline(always)]
unsafe fn fill<T, const M: usize, const N: usize, const BLOCKS: u32, const IS_ONE_COPY: bool>(
    params: Param<'_, TmaParams<M, N, BLOCKS>>,
    [of_a, of_b]: [Share; 2],
    step: u32,
    stages: &mut Producer<DenseStage<T, M, N>>,
) {
    let (stage, full) = stages.wait_empty(of_a.bytes + of_b.bytes);
    let (a, b) =
        (field!(params, TmaParams<M, N, BLOCKS>, a), field!(params, TmaParams<M, N, BLOCKS>, b));
    // SAFETY: the stage is free in every block, and the cluster's shares bring those bytes.
    unsafe {
        Source::load::<T, IS_ONE_COPY>(
            a,
            (of_a, step),
            field!(stage, DenseStage<T, M, N>, a),
            full,
        );
        Source::load::<T, IS_ONE_COPY>(
            b,
            (of_b, step),
            field!(stage, DenseStage<T, M, N>, b),
            full,
        );
    }
}
