//! The scheduler of kernels whose start must be short.

use super::{Raster, Scheduler, Worker};
use crate::{preparation::Preparation, tile::Tile};
use falchion_arch::Param;

/// As [`Persistent`](super::Persistent), but it cuts no tile. So a block finds its first tile sooner, and
/// its writer needs no code for partial sums.
#[derive(Debug)]
pub struct WholeTiles;

/// The parameters of [`WholeTiles`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct WholeTilesParams {
    tiles: u32,
    steps: u32,
    raster: Raster,
}

// SAFETY: the workers' indices cover the tiles once, and `origin` is one to one.
unsafe impl Scheduler for WholeTiles {
    type Params = WholeTilesParams;

    const GIVES_EVERY_TILE: bool = true;
    const IS_ROUND_ROBIN: bool = true;

    fn prepare(launch: &Preparation) -> WholeTilesParams {
        let (tiles, steps) = (launch.schedule.whole, launch.schedule.steps);
        WholeTilesParams { tiles, steps, raster: Raster::of(launch) }
    }

    #[inline(always)]
    fn tile_ids(
        params: Param<'_, WholeTilesParams>,
        worker: Worker,
    ) -> impl Iterator<Item = u32> + Clone {
        let mut next = worker.index;
        core::iter::from_fn(move || {
            let id = next;
            next += worker.count;
            (id < params.tiles).then_some(id)
        })
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn tile(params: Param<'_, WholeTilesParams>, worker: Worker, id: u32) -> Tile {
        Tile::new(params.raster.origin(id, worker.tile), 0..params.steps)
    }
}
