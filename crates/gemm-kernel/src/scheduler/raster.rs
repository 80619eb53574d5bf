//! The order of a launch's tiles.

use crate::preparation::Preparation;
use falchion_epilogue::Position;
use falchion_tile::Divisor;

/// About so many blocks in a row have their requests for the same lines merged, unless those are multicast.
const MERGING_BLOCKS: u32 = 16;
/// The rows of a band whose neighbouring tiles mostly lie side by side.
const LOW_BAND: u32 = 2;

/// Tiles are numbered in bands of a few rows, so that those in progress at one time form a near
/// square and share their operands in L2. Bands run in alternate directions, so that a band starts
/// on the columns of B that the last one ended on.
///
/// ```text
///  0  2  4  6
///  1  3  5  7
/// 14 12 10  8
/// 15 13 11  9
/// ```
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Raster {
    /// The tiles across one matrix.
    columns: u32,
    /// The tiles of one matrix, and of one whole band.
    per_matrix: Divisor,
    per_band: Divisor,
    whole_bands: u32,
    /// The rows of tiles in a whole band, and in any band after those.
    heights: [Divisor; 2],
}

impl Raster {
    /// For matrices with these rows and columns of tiles, in bands of this `height`.
    pub(crate) fn new([rows, columns]: [u32; 2], height: u32) -> Self {
        let height = height.clamp(1, rows);
        Self {
            columns,
            // A triangle may have more, and then does not use it.
            per_matrix: Divisor::new(rows.saturating_mul(columns).min(1 << 31)),
            per_band: Divisor::new(height * columns),
            whole_bands: rows / height,
            heights: [height, (rows % height).max(1)].map(Divisor::new),
        }
    }

    pub(crate) fn of(launch: &Preparation) -> Self {
        let ([_, rows, columns], schedule) = (launch.tile_counts, launch.schedule);
        let [tile_rows, tile_columns] = launch.kernel.cluster_tile();
        let is_one_wave =
            schedule.whole + schedule.shares <= launch.clusters && schedule.heads_from == u32::MAX;
        // One wave has all its tiles in L2 together, so what counts then is the square of a GPC.
        let is_merged = is_one_wave && launch.kernel.cluster.blocks() == 1;
        let together = if is_merged { MERGING_BLOCKS } else { launch.clusters };
        let height = (together * tile_columns / tile_rows).isqrt();
        let has_whole_rows = is_one_wave && columns.saturating_mul(height) <= MERGING_BLOCKS;
        // A cluster's blocks are pieces of one tile, and share nothing.
        let is_cut = launch.kernel.cluster.pieces() > 1;
        // A ping-pong cluster multicasts B and is limited by L2, so its neighbours had better share A. Low bands read B
        // more often, which costs more than that if one band would do, or if they are too long for L2 to keep it.
        let shares_a = launch.kernel.is_ping_pong() && launch.kernel.cluster.blocks() > 1;
        let is_low = shares_a && rows > height && columns <= 2 * launch.clusters;
        let height = if is_low { LOW_BAND } else { height };
        Self::new([rows, columns], if has_whole_rows || is_cut { 1 } else { height })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_band_starts_where_the_last_one_ended() {
        let corners = [6, 7, 8, 9, 10].map(|tile| Raster::new([4, 4], 2).origin(tile, [1, 1]));
        assert_eq!(corners.map(|it| (it.row, it.column)), [(0, 3), (1, 3), (2, 3), (3, 3), (2, 2)]);
    }
}
