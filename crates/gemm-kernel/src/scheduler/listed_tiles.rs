//! The scheduler for one problem of a list.

use super::{Scheduler, WholeTiles, WholeTilesParams, Worker};
use crate::{preparation::Preparation, tile::Tile};
use falchion_arch::{Param, field};
use falchion_tile::Divisor;

/// As [`WholeTiles`], where the workers that a problem was prepared for are a run of a larger grid, as in a
/// [`ProblemList`](crate::ProblemList).
#[derive(Debug)]
pub struct ListedTiles;

/// The parameters of [`ListedTiles`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ListedTilesParams {
    tiles: WholeTilesParams,
    workers: Divisor,
}

// SAFETY: wherever a run of indices starts, its remainders by its length are each below that once.
unsafe impl Scheduler for ListedTiles {
    type Params = ListedTilesParams;

    const GIVES_EVERY_TILE: bool = true;
    const IS_ROUND_ROBIN: bool = true;

    fn prepare(launch: &Preparation) -> ListedTilesParams {
        ListedTilesParams {
            tiles: WholeTiles::prepare(launch),
            workers: Divisor::new(launch.clusters),
        }
    }

    #[inline(always)]
    fn tile_ids(
        params: Param<'_, ListedTilesParams>,
        worker: Worker,
    ) -> impl Iterator<Item = u32> + Clone {
        let (index, count) = (params.workers.divide(worker.index).1, params.workers.get());
        WholeTiles::tile_ids(
            field!(params, ListedTilesParams, tiles),
            Worker { index, count, ..worker },
        )
    }

    #[inline(always)]
    fn tile(params: Param<'_, ListedTilesParams>, worker: Worker, id: u32) -> Tile {
        WholeTiles::tile(field!(params, ListedTilesParams, tiles), worker, id)
    }
}
