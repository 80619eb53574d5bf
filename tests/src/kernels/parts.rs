//! GEMM kernels with parts that are written outside `falchion-gemm-kernel`.

use core::marker::PhantomData;
use falchion_arch::{Param, field, mma::Mma};
use falchion_epilogue::{LinearCombination, Position};
use falchion_gemm_kernel::{
    AsyncCopy, Cluster, ClusterReduce, Clustering, Cooperative, Dynamic, DynamicWgmma, Loading,
    MmaSync, Multistage, PingPong, Preparation, Stages, Staggered, Step, Tile, TileShape, Tma,
    Wgmma, WholeTiles, gemm_kernels,
    load::{Load, Source},
    scheduler::{Scheduler, Worker},
    stage::DenseStage,
};
use falchion_numeric::{ElementType, bf16};
use falchion_tile::Producer;

/// The columns of every tile here, and the k of every step.
pub(crate) const SIDE: usize = 64;

/// Loads a tile's steps from the last to the first.
pub(crate) struct Backwards<C>(PhantomData<C>);

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Sources {
    a: Source<0>,
    b: Source<1>,
}

// SAFETY: the stage has the tile's extents, and expects the bytes of both whole shares.
unsafe impl<C: Clustering> Load for Backwards<C> {
    type Stage = DenseStage<bf16, SIDE, SIDE>;
    type Params = Sources;

    const WARPS: u32 = 2;
    const ELEMENT: ElementType = ElementType::Bf16;
    const TILE: [u32; 3] = [SIDE as u32; 3];
    const CLUSTER: Option<u32> = C::BLOCKS;
    const LOADING: [Loading; 2] = [Source::<0>::loading(Self::ELEMENT, SIDE); 2];

    fn prepare(launch: &Preparation) -> Sources {
        Sources { a: Source::prepare(launch), b: Source::prepare(launch) }
    }

    unsafe fn load(
        params: Param<'_, Sources>,
        tile: &Tile,
        warp: u32,
        stages: &mut Producer<Self::Stage>,
    ) {
        let (a, b) = (field!(params, Sources, a), field!(params, Sources, b));
        let (shares, steps) =
            ([a.share::<bf16>(tile, false), b.share::<bf16>(tile, false)], tile.steps().rev());
        // SAFETY: the operands are live, and each has its own part of the stages.
        unsafe {
            match warp {
                0 => Source::load(a, shares[0], steps, stages, |it| field!(it, Self::Stage, a)),
                _ => Source::load(b, shares[1], steps, stages, |it| field!(it, Self::Stage, b)),
            }
        }
    }
}

/// Sums the j-th column of tiles from step j % 4 on, which for a short k is none.
pub(crate) struct Staircase;

// SAFETY: each id below the count of tiles has one worker, and stands for one tile.
unsafe impl Scheduler for Staircase {
    /// The counts of tiles, and their steps.
    type Params = [u32; 4];

    fn prepare(launch: &Preparation) -> [u32; 4] {
        let [matrices, down, across] = launch.tile_counts;
        [matrices, down, across, launch.steps()]
    }

    fn tile_ids(params: Param<'_, [u32; 4]>, worker: Worker) -> impl Iterator<Item = u32> + Clone {
        let [matrices, down, across, _] = *params;
        (worker.index..matrices * down * across).step_by(worker.count as usize)
    }

    fn tile(params: Param<'_, [u32; 4]>, worker: Worker, id: u32) -> Tile {
        let ([_, down, across, steps], [rows, columns]) = (*params, worker.tile);
        let (line, column) = (id / across, id % across);
        Tile::new(
            Position::new(line / down, line % down * rows, column * columns),
            column % 4..steps,
        )
    }
}

type Square = TileShape<SIDE, SIDE>;
type Warp = MmaSync<Mma<bf16, bf16, f32, 16, 8, 16>, 2>;

gemm_kernels!(pub(crate) STAIRS: LinearCombination {
    stairs_backwards: Cooperative<Backwards<Cluster<1>>, Stages<4>, Wgmma, Staircase>,
    stairs_dynamic: Cooperative<Tma<bf16, Square, Dynamic>, Stages<4>, DynamicWgmma, Staircase>,
    backwards_in_pieces: Cooperative<Backwards<Dynamic>, Stages<4>, DynamicWgmma, WholeTiles, ClusterReduce>,
    // Its stages leave room for only one staging buffer.
    stairs_in_turns: PingPong<Tma<bf16, Square>, Stages<13>, Wgmma, Staircase>,
    stairs_staggered: Staggered<Tma<bf16, TileShape<128, SIDE>>, Stages<2>, Wgmma, Staircase>,
    stairs_mma: Multistage<Warp, Square, Step<SIDE>, Stages<3>, AsyncCopy, Staircase>,
});
