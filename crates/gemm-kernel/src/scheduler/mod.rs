//! Schedulers: which cluster computes which tiles, and which of their steps along k.

mod listed_tiles;
mod persistent;
mod ragged_k;
mod ragged_rows;
mod raster;
mod triangular;
mod whole_tiles;

pub use listed_tiles::{ListedTiles, ListedTilesParams};
pub use persistent::{Persistent, PersistentParams};
pub use ragged_k::{RaggedK, RaggedKParams};
pub use ragged_rows::{RaggedRows, RaggedRowsParams};
pub(crate) use raster::Raster;
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use triangular::TriangleOrder;
pub use triangular::{Triangular, TriangularParams};
pub use whole_tiles::{WholeTiles, WholeTilesParams};

use crate::{description::Coverage, preparation::Preparation, ragged::Ragged, tile::Tile};
use falchion_arch::{Param, grid};

/// One of the clusters of a launch, or one of its blocks if it has none.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Worker {
    /// Its number.
    pub index: u32,
    /// How many there are.
    pub count: u32,
    /// The rows and columns of its tiles.
    pub tile: [u32; 2],
    pub(crate) starts_early: bool,
}

impl Worker {
    /// Waits for the previous kernel, if that may still be running.
    #[inline(always)]
    pub fn wait_for_previous(self) {
        if self.starts_early {
            grid::wait_for_previous();
        }
    }
}

/// A way to hand out the tiles of a launch.
///
/// It may run before the previous kernel has ended, and so must [wait](Worker::wait_for_previous) for that before it reads memory.
///
/// # Safety
/// Over all workers it gives no tile twice, and no tile or step that the launch does not have; and it
/// gives every thread of a worker the same ones, in the same order. Its constants are true.
pub unsafe trait Scheduler {
    /// What the host works out for it.
    type Params: Copy + 'static;

    /// The axis along which it finds [groups](crate::ragged), if it does.
    const RAGGED: Option<Ragged> = None;
    /// Whether it follows the launch's [`Schedule`](crate::Schedule), which it can do only by way of
    /// [`Persistent`]. If not, plans give it whole tiles.
    const CUTS_TILES: bool = false;
    /// Whether it gives every tile. One that it leaves out is not written, and a reduction needs all.
    const GIVES_EVERY_TILE: bool = false;
    /// Whether it follows the launch's [triangle](Preparation::triangle), which it can do only by way of [`Triangular`].
    const COVERAGE: Coverage = Coverage::Whole;
    /// Whether the workers take the tiles in turn, each with all the launch's steps. A writer that reduces
    /// in a cluster needs that.
    const IS_ROUND_ROBIN: bool = false;

    /// Its parameters for one launch.
    fn prepare(launch: &Preparation) -> Self::Params;

    /// The ids of one `worker`'s tiles. An id is all that a thread need keep of a tile while
    /// it sums that. Each role in a block asks for itself, so that they share no register.
    fn tile_ids(
        params: Param<'_, Self::Params>,
        worker: Worker,
    ) -> impl Iterator<Item = u32> + Clone;

    /// The tile with one of those ids. What a role does not use of it costs nothing.
    fn tile(params: Param<'_, Self::Params>, worker: Worker, id: u32) -> Tile;
}
