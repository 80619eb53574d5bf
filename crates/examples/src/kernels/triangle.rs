//! A part from outside Falchion: a scheduler that skips the tiles above the diagonal.

use falchion::bf16;
use falchion::fuse::{
    AsyncCopy, Cooperative, Mma, MmaSync, Multistage, Position, Stages, Step, TileShape, Tma,
    Wgmma, gemm_kernels,
};
use falchion_epilogue::LinearCombination;
use falchion_gemm_kernel::scheduler::{Scheduler, Worker};
use falchion_gemm_kernel::{Preparation, Tile, arch::Param};

/// Gives out the tiles that have an element on or below D's diagonal, such as causal attention scores
/// or a Gram matrix need. The others are left as they were.
pub(crate) struct LowerTriangle;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Params {
    /// The matrices, and the rows and columns of tiles in each.
    counts: [u32; 3],
    steps: u32,
    is_transposed: bool,
}

// SAFETY: each id below the count of tiles has one worker, and stands for one tile.
unsafe impl Scheduler for LowerTriangle {
    type Params = Params;

    fn prepare(launch: &Preparation) -> Params {
        Params {
            counts: launch.tile_counts,
            steps: launch.steps(),
            is_transposed: launch.is_transposed,
        }
    }

    fn tile_ids(params: Param<'_, Params>, worker: Worker) -> impl Iterator<Item = u32> + Clone {
        let [matrices, down, across] = params.counts;
        let own = (worker.index..matrices * down * across).step_by(worker.count as usize);
        own.filter(move |&id| {
            let Position { row, column, .. } = Self::tile(params, worker, id).origin;
            let [rows, columns] = worker.tile;
            if params.is_transposed { row < column + columns } else { column < row + rows }
        })
    }

    fn tile(params: Param<'_, Params>, worker: Worker, id: u32) -> Tile {
        let ([_, down, across], [rows, columns]) = (params.counts, worker.tile);
        let (line, column) = (id / across, id % across);
        Tile::new(Position::new(line / down, line % down * rows, column * columns), 0..params.steps)
    }
}

type Square = TileShape<128, 128>;
type Warp = MmaSync<Mma<bf16, bf16, f32, 16, 8, 16>, 2>;

gemm_kernels!(pub(crate) TRIANGLE: LinearCombination {
    triangle_wgmma: Cooperative<Tma<bf16, Square>, Stages<5>, Wgmma, LowerTriangle>,
    triangle_mma: Multistage<Warp, Square, Step<32>, Stages<4>, AsyncCopy, LowerTriangle>,
});
