//! The scheduler of every shipped kernel.

use super::{Scheduler, Worker};
use crate::{
    divisor::Divisor,
    preparation::Preparation,
    tile::Tile,
    tile_schedule::{Piece, TileSchedule},
};
use falchion_arch::Param;
use falchion_epilogue::Position;

/// Each cluster stays resident, and takes every n-th tile or piece of one, as the launch's
/// [`Schedule`](crate::Schedule) says. None ever waits for another.
///
/// Tiles are numbered in bands of a few rows, so that those in progress at one time form a near
/// square and share their operands in L2. Bands run in alternate directions, so that a band starts
/// on the columns of B that the last one ended on. A single wave has bands of one row.
///
/// ```text
///  0  2  4  6
///  1  3  5  7
/// 14 12 10  8
/// 15 13 11  9
/// ```
#[derive(Debug)]
pub struct Persistent;

/// The parameters of [`Persistent`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct PersistentParams {
    pub(crate) schedule: TileSchedule,
    /// The tiles across one matrix.
    columns: u32,
    /// The tiles of one matrix, and of one whole band.
    per_matrix: Divisor,
    per_band: Divisor,
    whole_bands: u32,
    /// The rows of tiles in a whole band, and in any band after those.
    heights: [Divisor; 2],
}

// SAFETY: the workers' indices cover the schedule's pieces once, and `origin` is one to one.
unsafe impl Scheduler for Persistent {
    type Params = PersistentParams;

    const CUTS_TILES: bool = true;
    const GIVES_EVERY_TILE: bool = true;

    fn prepare(launch: &Preparation) -> PersistentParams {
        let ([_, rows, columns], schedule) = (launch.tile_counts, launch.schedule);
        let [tile_rows, tile_columns] = launch.kernel.cluster_tile();
        // One wave has all tiles in L2 together. Then neighbouring blocks do best to share the rows
        // of A, since their requests for those are merged on the way.
        let is_one_wave =
            schedule.whole + schedule.shares <= launch.clusters && schedule.heads_from == u32::MAX;
        let square = (launch.clusters * tile_columns / tile_rows).isqrt();
        let height = if is_one_wave { 1 } else { square };
        PersistentParams::new([rows, columns], height, schedule)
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

    #[inline(always)]
    fn tile(params: Param<'_, PersistentParams>, worker: Worker, id: u32) -> Tile {
        let (_, Piece { tile, steps, slot }) = params.schedule.piece(id);
        let TileSchedule { whole, share, equal_pieces, .. } = params.schedule;
        let first = if equal_pieces > 1 { share.divide(steps.start).0 } else { steps.start };
        Tile {
            steps: steps.end - steps.start,
            slot: (id >= whole).then_some(slot),
            interleaved: (first, equal_pieces),
            ..Tile::new(params.origin(tile, worker.tile), steps)
        }
    }
}

impl PersistentParams {
    /// For matrices with these rows and columns of tiles, in bands of this `height`.
    pub(crate) fn new([rows, columns]: [u32; 2], height: u32, schedule: TileSchedule) -> Self {
        let height = height.clamp(1, rows);
        Self {
            schedule,
            columns,
            per_matrix: Divisor::new(rows * columns),
            per_band: Divisor::new(height * columns),
            whole_bands: rows / height,
            heights: [height, (rows % height).max(1)].map(Divisor::new),
        }
    }

    /// The first position of the tile with this `index`, if tiles have these `rows` and `columns`.
    #[inline(always)]
    pub(crate) fn origin(&self, index: u32, [rows, columns]: [u32; 2]) -> Position {
        let (batch, index) = self.per_matrix.divide(index);
        let (band, index) = self.per_band.divide(index);
        let [whole, last] = self.heights.map(|height| height.divide(index));
        let (along, down) = if band < self.whole_bands { whole } else { last };
        let column = if band.is_multiple_of(2) { along } else { self.columns - 1 - along };
        let row = band * self.heights[0].get() + down;
        Position::new(batch, row * rows, column * columns)
    }
}
