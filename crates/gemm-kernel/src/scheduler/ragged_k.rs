//! The scheduler for groups along k.

use super::{Scheduler, WholeTiles, WholeTilesParams, Worker};
use crate::{
    preparation::Preparation,
    ragged::{Listed, Ragged},
    tile::Tile,
};
use falchion_arch::{GlobalPtr, Param, field, warp};
use falchion_tile::Divisor;

/// As [`WholeTiles`], where each matrix of the batch is the sum over its own part of k, as
/// [`ListGroups`](crate::ragged::ListGroups) has listed that.
#[derive(Debug)]
pub struct RaggedK;

/// The parameters of [`RaggedK`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RaggedKParams {
    tiles: WholeTilesParams,
    list: GlobalPtr<Listed>,
    /// The most k of a group, which is none if the operands are not read.
    longest: u32,
    /// The k of a step.
    depth: Divisor,
}

// SAFETY: its tiles are those of `WholeTiles`, and their parts of k lie inside the operands.
unsafe impl Scheduler for RaggedK {
    type Params = RaggedKParams;

    const RAGGED: Option<Ragged> = Some(Ragged::K);
    const GIVES_EVERY_TILE: bool = true;

    fn prepare(launch: &Preparation) -> RaggedKParams {
        RaggedKParams {
            tiles: WholeTiles::prepare(launch),
            list: GlobalPtr::new(launch.tile_list),
            longest: if launch.operands.is_some() { u32::MAX } else { 0 },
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
        // SAFETY: the batch has a matrix for each group, and the previous kernel has listed those.
        let Listed { start, end, .. } = unsafe { params.list.add(origin.batch.into()).read() };
        let [start, length] = [start, (end - start).min(params.longest)].map(warp::uniform);
        let steps = params.depth.divide(length + params.depth.get() - 1).0;
        Tile { part_of_k: Some([start, length]), ..Tile::new(origin, 0..steps) }
    }
}
