//! The scheduler that skips the tiles outside a triangle.

use super::{Persistent, PersistentParams, Scheduler, Worker};
use crate::{description::Coverage, options::Triangle, preparation::Preparation, tile::Tile};
use falchion_arch::{Param, field};
use falchion_epilogue::Position;
use falchion_numeric::rolled;
use falchion_tile::Divisor;

/// As [`Persistent`], over the tiles that have an element of the launch's [`Triangle`]. If it is `OPTIONAL`, the
/// kernel serves whole products too. One side of a cluster's tile is a multiple of the other.
#[derive(Debug)]
pub struct Triangular<const OPTIONAL: bool = false>;

/// The parameters of [`Triangular`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TriangularParams {
    pub(crate) whole: PersistentParams,
    has_triangle: bool,
    order: TriangleOrder,
}

/// Tiles are numbered in bands, each as high as a tile's longer side, from the triangle's tip on. An
/// edge then only cuts the last band short. These are the lower triangles of wide tiles, and of tall:
///
/// ```text
///  0                  0 1
///  1                  2 3 4 5
///  2   3
///  4   5
/// ```
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct TriangleOrder {
    per_matrix: Divisor,
    /// The lines of tiles in a band, and the tiles of a line in each square. One of them is 1.
    per_square: [u32; 2],
    is_upper: bool,
}

impl TriangleOrder {
    /// For a matrix with these `counts` of rows and columns of a `tile`. It has at most 2³¹ in `triangle`.
    fn new(triangle: Triangle, counts: [u32; 2], tile: [u32; 2]) -> Self {
        let per_matrix = Divisor::new(Self::count(triangle, counts, tile) as u32);
        let per_square = as_lower(triangle, per_square(tile));
        Self { per_matrix, per_square, is_upper: triangle == Triangle::Upper }
    }

    /// The tiles of one such matrix.
    pub(crate) fn count(triangle: Triangle, counts: [u32; 2], tile: [u32; 2]) -> u64 {
        let [[lines, longest], [high, wide]] =
            [counts, per_square(tile)].map(|it| as_lower(triangle, it).map(u64::from));
        let band = lines.saturating_sub(1) / high;
        high * wide * band * (band + 1) / 2 + (lines - band * high) * longest
    }

    #[inline(always)]
    fn origin(&self, index: u32, [rows, columns]: [u32; 2]) -> Position {
        let ((batch, index), [high, wide]) = (self.per_matrix.divide(index), self.per_square);
        let (squares, mut band) = (index / (high * wide).max(1), 0);
        // The greatest band that has no more squares before it, bit by bit.
        for bit in (0..rolled(16)).rev() {
            let later = band | 1 << bit;
            band = if later * (later + 1) / 2 <= squares { later } else { band };
        }
        let index = index - band * (band + 1) / 2 * high * wide;
        let length = ((band + 1) * wide).max(1);
        let (line, along) = (band * high + index / length, index % length);
        let (row, column) = if self.is_upper { (along, line) } else { (line, along) };
        Position::new(batch, row * rows, column * columns)
    }
}

/// The rows and columns of tiles in the smallest square of them.
fn per_square(tile @ [rows, columns]: [u32; 2]) -> [u32; 2] {
    assert!(rows.max(columns).is_multiple_of(rows.min(columns)), "no square has such tiles");
    tile.map(|side| rows.max(columns) / side)
}

fn as_lower(triangle: Triangle, [down, across]: [u32; 2]) -> [u32; 2] {
    if triangle == Triangle::Upper { [across, down] } else { [down, across] }
}

impl TriangularParams {
    /// The first position of the `tile` with this `index`.
    #[inline(always)]
    pub(crate) fn origin(&self, index: u32, tile: [u32; 2]) -> Position {
        match self.has_triangle {
            true => self.order.origin(index, tile),
            false => self.whole.raster.origin(index, tile),
        }
    }
}

// SAFETY: the pieces are `Persistent`'s, of as many tiles as the order has, and `origin` is one to one.
unsafe impl<const OPTIONAL: bool> Scheduler for Triangular<OPTIONAL> {
    type Params = TriangularParams;

    const CUTS_TILES: bool = true;
    const COVERAGE: Coverage = if OPTIONAL { Coverage::Either } else { Coverage::Triangle };

    fn prepare(launch: &Preparation) -> TriangularParams {
        let ([_, counts @ ..], tile) = (launch.tile_counts, launch.kernel.cluster_tile());
        let unused =
            TriangleOrder { per_matrix: Divisor::ONE, per_square: [1; 2], is_upper: false };
        TriangularParams {
            whole: Persistent::prepare(launch),
            has_triangle: launch.triangle.is_some(),
            order: launch.triangle.map_or(unused, |it| TriangleOrder::new(it, counts, tile)),
        }
    }

    #[inline(always)]
    fn tile_ids(
        params: Param<'_, TriangularParams>,
        worker: Worker,
    ) -> impl Iterator<Item = u32> + Clone {
        Persistent::tile_ids(field!(params, TriangularParams, whole), worker)
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn tile(params: Param<'_, TriangularParams>, worker: Worker, id: u32) -> Tile {
        params.whole.piece(id, |index| params.origin(index, worker.tile))
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use super::*;
    use std::vec::Vec;

    #[test]
    fn it_gives_once_each_tile_that_has_an_element_of_the_triangle() {
        for tile @ [rows, columns] in [[2, 2], [2, 4], [4, 2], [2, 8], [8, 2]] {
            for (size, triangle) in
                (1..40u32).flat_map(|it| [(it, Triangle::Lower), (it, Triangle::Upper)])
            {
                let order = TriangleOrder::new(triangle, tile.map(|it| size.div_ceil(it)), tile);
                let origins = (0..order.per_matrix.get()).map(|it| order.origin(it, tile));
                let mut given = Vec::from_iter(origins.map(|it| (it.row, it.column)));
                let mut needed = Vec::from_iter(
                    (0..size * size)
                        .map(|it| (it / size, it % size))
                        .filter(|&(row, column)| triangle.contains(row as usize, column as usize))
                        .map(|(row, column)| (row / rows * rows, column / columns * columns)),
                );
                given.sort();
                needed.sort();
                needed.dedup();
                assert_eq!(given, needed, "{triangle} of {size} in {tile:?}");
            }
        }
    }

    #[test]
    fn the_last_of_nearly_2_to_the_31_tiles_is_the_corner() {
        let order = TriangleOrder::new(Triangle::Lower, [65_535; 2], [32; 2]);
        let corner = 65_534 * 32;
        assert_eq!(
            order.origin(order.per_matrix.get() - 1, [32; 2]),
            Position::new(0, corner, corner)
        );
    }
}
