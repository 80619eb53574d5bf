//! The scheduler that follows any schedule.

use super::{Raster, Scheduler, Worker};
use crate::{
    preparation::Preparation,
    tile::Tile,
    tile_schedule::{Piece, TileSchedule},
};
use falchion_arch::Param;
use falchion_epilogue::Position;

/// Each cluster stays resident, and takes every n-th tile or piece of one, as the launch's
/// [`Schedule`](crate::Schedule) says. None ever waits for another.
#[derive(Debug)]
pub struct Persistent;

/// The parameters of [`Persistent`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct PersistentParams {
    pub(crate) schedule: TileSchedule,
    pub(crate) raster: Raster,
}

// SAFETY: the workers' indices cover the schedule's pieces once, and `origin` is one to one.
unsafe impl Scheduler for Persistent {
    type Params = PersistentParams;

    const CUTS_TILES: bool = true;
    const GIVES_EVERY_TILE: bool = true;

    fn prepare(launch: &Preparation) -> PersistentParams {
        PersistentParams { schedule: launch.schedule, raster: Raster::of(launch) }
    }

    #[inline(always)]
    fn tile_ids(
        params: Param<'_, PersistentParams>,
        worker: Worker,
    ) -> impl Iterator<Item = u32> + Clone {
        let mut next = worker.index;
        core::iter::from_fn(move || {
            let id = next;
            next += worker.count;
            params.schedule.piece(id).0.then_some(id)
        })
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn tile(params: Param<'_, PersistentParams>, worker: Worker, id: u32) -> Tile {
        params.piece(id, |index| params.raster.origin(index, worker.tile))
    }
}

impl PersistentParams {
    /// The piece with this `id`, given the `origin` of the tile of each index.
    #[inline(always)]
    pub(super) fn piece(&self, id: u32, origin: impl FnOnce(u32) -> Position) -> Tile {
        let (_, Piece { tile, steps, slot }) = self.schedule.piece(id);
        let TileSchedule { whole, share, equal_pieces, .. } = self.schedule;
        let first = if equal_pieces > 1 { share.divide(steps.start).0 } else { steps.start };
        Tile {
            steps: steps.end - steps.start,
            slot: (id >= whole).then_some(slot),
            interleaved: (first, equal_pieces),
            ..Tile::new(origin(tile), steps)
        }
    }
}
