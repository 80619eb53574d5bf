//! The scheduler for groups of rows.

use super::{Scheduler, Worker};
use crate::{
    preparation::Preparation,
    ragged::{Listed, Ragged},
    tile::Tile,
};
use falchion_arch::{GlobalPtr, Param, warp};
use falchion_epilogue::Position;

/// The entries of the list whose tiles are in progress together, and so share their weights in L2.
const BAND: u32 = 8;

/// Each cluster takes every n-th tile of those that [`ListTiles`](crate::ragged::ListTiles) has listed.
#[derive(Debug)]
pub struct RaggedRows;

/// The parameters of [`RaggedRows`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RaggedRowsParams {
    list: GlobalPtr<Listed>,
    /// The tiles of each entry.
    down: u32,
    steps: u32,
}

impl RaggedRowsParams {
    /// # Safety
    /// The whole warp calls it. The list is made, and has this `place`.
    #[inline(always)]
    unsafe fn listed(&self, place: u32) -> [u32; 3] {
        // SAFETY: nothing writes it meanwhile.
        let Listed { group, start, end, .. } = unsafe { self.list.add(place.into()).read() };
        [group, start, end].map(warp::uniform)
    }
}

// SAFETY: the list's entries do not overlap and lie inside D, and the workers' indices cover their tiles once.
unsafe impl Scheduler for RaggedRows {
    type Params = RaggedRowsParams;

    const RAGGED: Option<Ragged> = Some(Ragged::Rows);
    const IS_ROUND_ROBIN: bool = true;

    fn prepare(launch: &Preparation) -> RaggedRowsParams {
        let (list, down) = (GlobalPtr::new(launch.tile_list), launch.tile_counts[1]);
        RaggedRowsParams { list, down, steps: launch.steps() }
    }

    #[inline(always)]
    fn tile_ids(
        params: Param<'_, RaggedRowsParams>,
        worker: Worker,
    ) -> impl Iterator<Item = u32> + Clone {
        worker.wait_for_previous();
        let mut next = worker.index;
        core::iter::from_fn(move || {
            let id = next;
            next += worker.count;
            // SAFETY: the previous kernel has made the list. Its length is read afresh, to spare a register.
            (id < unsafe { params.listed(0) }[2] * params.down).then_some(id)
        })
    }

    #[inline(always)]
    fn tile(params: Param<'_, RaggedRowsParams>, worker: Worker, id: u32) -> Tile {
        // SAFETY: an id comes of the list, which has an entry for it.
        unsafe {
            let first = id / (BAND * params.down).max(1) * BAND;
            let (id, entries) = (id - first * params.down, params.listed(0)[2]);
            let band = (entries - first).clamp(1, BAND);
            let [group, start, end] = params.listed(1 + first + id % band);
            let origin = Position::new(group, id / band * worker.tile[0], start);
            Tile { end: Some(end), ..Tile::new(origin, 0..params.steps) }
        }
    }
}
