//! The scheduler for groups along k.

use super::{Scheduler, WholeTiles, WholeTilesParams, Worker};
use crate::{
    divisor::Divisor,
    preparation::Preparation,
    ragged::{Ends, Ragged},
    tile::Tile,
};
use falchion_arch::{Param, field, warp};

/// As [`WholeTiles`], where each matrix of the batch is the sum over its own part of k. A group whose end is
/// below the one before it is empty.
#[derive(Debug)]
pub struct RaggedK;

/// The parameters of [`RaggedK`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RaggedKParams {
    tiles: WholeTilesParams,
    ends: Ends,
    /// The k of a step.
    depth: Divisor,
}

// SAFETY: its tiles are those of `WholeTiles`, and their parts of k lie inside the operands.
unsafe impl Scheduler for RaggedK {
    type Params = RaggedKParams;

    const RAGGED: Option<Ragged> = Some(Ragged::K);
    const GIVES_EVERY_TILE: bool = true;

    fn prepare(launch: &Preparation) -> RaggedKParams {
        let extent = if launch.operands.is_some() { launch.ends.extent } else { 0 };
        RaggedKParams {
            tiles: WholeTiles::prepare(launch),
            ends: Ends { extent, ..launch.ends },
            depth: Divisor::new(launch.kernel.tile[2]),
        }
    }

    #[inline(always)]
    fn tile_ids(
        params: Param<'_, RaggedKParams>,
        worker: Worker,
    ) -> impl Iterator<Item = u32> + Clone {
        worker.wait_for_previous();
        WholeTiles::tile_ids(field!(params, RaggedKParams, tiles), worker)
    }

    #[inline(always)]
    fn tile(params: Param<'_, RaggedKParams>, worker: Worker, id: u32) -> Tile {
        let origin = WholeTiles::tile(field!(params, RaggedKParams, tiles), worker, id).origin;
        // SAFETY: the batch has a matrix for each group.
        let end_of = |group| unsafe { params.ends.of(group) };
        let ends = [origin.batch.checked_sub(1).map_or(0, end_of), end_of(origin.batch)];
        let [start, end] = ends.map(warp::uniform);
        let length = end.saturating_sub(start);
        let steps = params.depth.divide(length + params.depth.get() - 1).0;
        Tile { part_of_k: Some([start, length]), ..Tile::new(origin, 0..steps) }
    }
}
