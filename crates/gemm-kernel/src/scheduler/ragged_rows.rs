//! The scheduler for groups of rows.

use super::{Scheduler, Worker};
use crate::{
    preparation::Preparation,
    ragged::{Listed, Ragged},
    tile::Tile,
};
use falchion_arch::{GlobalPtr, Param, warp};
use falchion_epilogue::Position;
use falchion_tile::Divisor;

/// Each cluster takes every n-th tile of those that [`ListTiles`](crate::ragged::ListTiles) has listed. Half of them go
/// backwards, so that narrow tiles, which wait for memory, run beside wide ones, which do not.
#[derive(Debug)]
pub struct RaggedRows;

/// The parameters of [`RaggedRows`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RaggedRowsParams {
    list: GlobalPtr<Listed>,
    /// The tiles of each entry.
    down: Divisor,
    steps: u32,
}

impl RaggedRowsParams {
    /// # Safety
    /// The whole warp calls it. The list is made, and has this `place`.
    #[inline(always)]
    unsafe fn listed(&self, place: u32) -> Listed {
        // SAFETY: nothing writes it meanwhile.
        let words: [u32; 4] = unsafe { self.list.add(place.into()).cast().read() };
        bytemuck::cast(words.map(warp::uniform))
    }
}

// SAFETY: the list's entries do not overlap and lie inside D, and the workers' indices cover their tiles once.
unsafe impl Scheduler for RaggedRows {
    type Params = RaggedRowsParams;

    const RAGGED: Option<Ragged> = Some(Ragged::Rows);
    const IS_ROUND_ROBIN: bool = true;

    fn prepare(launch: &Preparation) -> RaggedRowsParams {
        let (list, down) = (GlobalPtr::new(launch.tile_list), Divisor::new(launch.tile_counts[1]));
        RaggedRowsParams { list, down, steps: launch.steps() }
    }

    #[inline(always)]
    fn tile_ids(
        params: Param<'_, RaggedRowsParams>,
        worker: Worker,
    ) -> impl Iterator<Item = u32> + Clone {
        worker.wait_for_previous();
        // SAFETY: the previous kernel has made the list. Its length is read afresh, to spare a register.
        let tiles = move || unsafe { params.listed(0) }.end * params.down.get();
        let (Worker { index, count, .. }, all) = (worker, tiles());
        let is_backwards = 2 * index >= count;
        let rounds = if is_backwards { all.saturating_sub(index + 1) / count.max(1) } else { 0 };
        let mut next = index + rounds * count;
        core::iter::from_fn(move || {
            let id = next;
            next = if is_backwards { id.wrapping_sub(count) } else { id + count };
            (id < tiles()).then_some(id)
        })
    }

    #[inline(always)]
    fn tile(params: Param<'_, RaggedRowsParams>, worker: Worker, id: u32) -> Tile {
        // SAFETY: an id comes of the list, which has an entry for it.
        unsafe {
            // A band has the ids that its entries would have one by one, in another order.
            let place = params.down.divide(id).0;
            let [index, length] = params.listed(1 + place).band.map(u32::from);
            let (first, length) = (place - index, length.max(1));
            let id = id - first * params.down.get();
            let Listed { group, start, end, .. } = params.listed(1 + first + id % length);
            let origin = Position::new(group, id / length * worker.tile[0], start);
            Tile { end: Some(end), ..Tile::new(origin, 0..params.steps) }
        }
    }
}
