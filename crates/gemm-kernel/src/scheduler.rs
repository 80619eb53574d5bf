//! Which cluster computes which tile of D, and in what order.

use crate::{divisor::Divisor, sealed::Sealed};
use core::ops::Range;

/// How the output divides into the tiles that one cluster computes at a time.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Tiling {
    columns: u32,
    /// The tiles of one matrix, and of one of its bands; see [`Persistent`].
    per_matrix: Divisor,
    per_band: Divisor,
    /// How many bands of a matrix are whole, and the rows of tiles in those and in the one after.
    whole_bands: u32,
    heights: [Divisor; 2],
    /// The tiles of the whole batch, at most 2³¹.
    total: u32,
    /// The main loop's steps along k.
    pub(crate) steps: u32,
}

/// One tile, by its indices, and the steps along k to sum for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Work {
    pub(crate) batch: u32,
    pub(crate) row: u32,
    pub(crate) column: u32,
    pub(crate) steps: Range<u32>,
}

/// A way to deal out tiles to clusters. Work has no steps only when k is zero for every tile.
pub trait Scheduler: Sealed {
    /// The share of one `worker` out of `workers`.
    #[doc(hidden)]
    fn work(tiling: Tiling, worker: u32, workers: u32) -> impl Iterator<Item = Work>;
}

/// Each cluster stays resident and takes every n-th whole tile.
///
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
#[derive(Debug)]
pub struct Persistent;

impl Sealed for Persistent {}

impl Scheduler for Persistent {
    #[inline(always)]
    fn work(tiling: Tiling, worker: u32, workers: u32) -> impl Iterator<Item = Work> {
        let mut next = worker;
        core::iter::from_fn(move || {
            let index = next;
            next += workers;
            (index < tiling.total).then(|| tiling.tile(index))
        })
    }
}

impl Tiling {
    /// For a batch of matrices with these rows and columns of tiles, in bands of this `height`.
    #[cfg(not(target_arch = "nvptx64"))]
    pub(crate) fn new([batch, rows, columns]: [u32; 3], height: u32, steps: u32) -> Self {
        let height = height.clamp(1, rows);
        Self {
            columns,
            per_matrix: Divisor::new(rows * columns),
            per_band: Divisor::new(height * columns),
            whole_bands: rows / height,
            heights: [height, (rows % height).max(1)].map(Divisor::new),
            total: batch * rows * columns,
            steps,
        }
    }

    #[inline(always)]
    fn tile(&self, index: u32) -> Work {
        let (batch, index) = self.per_matrix.divide(index);
        let (band, index) = self.per_band.divide(index);
        let [whole, last] = self.heights.map(|height| height.divide(index));
        let (along, down) = if band < self.whole_bands { whole } else { last };
        let column = if band.is_multiple_of(2) { along } else { self.columns - 1 - along };
        Work { batch, row: band * self.heights[0].get() + down, column, steps: 0..self.steps }
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use super::*;
    use std::vec::Vec;

    fn tiling(batch: u32, rows: u32, columns: u32, band: u32) -> Tiling {
        Tiling::new([batch, rows, columns], band, 1)
    }

    #[test]
    fn every_tile_is_dealt_once() {
        for (rows, columns, band, workers) in
            [(1, 1, 8, 3), (7, 5, 3, 4), (9, 2, 4, 66), (3, 11, 1, 1)]
        {
            let mut dealt: Vec<_> = (0..workers)
                .flat_map(|worker| {
                    Persistent::work(tiling(2, rows, columns, band), worker, workers)
                })
                .map(|work| (work.batch * rows + work.row) * columns + work.column)
                .collect();
            dealt.sort_unstable();
            assert!(
                dealt.into_iter().eq(0..2 * rows * columns),
                "{rows}x{columns} in bands of {band}"
            );
        }
    }

    #[test]
    fn a_band_starts_where_the_last_one_ended() {
        let order: Vec<_> = Persistent::work(tiling(1, 4, 4, 2), 0, 1).collect();
        let turn: Vec<_> = order[6..11].iter().map(|work| (work.row, work.column)).collect();
        assert_eq!(turn, [(0, 3), (1, 3), (2, 3), (3, 3), (2, 2)]);
    }
}
