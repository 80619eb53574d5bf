//! A warp's two products in each step.

use crate::{
    params::Params,
    schedule::{Row, Tile},
    score::ScoreMod,
};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    GlobalPtr, matrix,
    mma::{Atom, Mma},
    warp,
};
use falchion_numeric::{Float16, bf16, half_t};
use falchion_tile::{TileCursor, WarpRows};

/// The most sums of a lane, for the widest head. A kernel uses only the first.
pub(super) const MOST: usize = 128;

/// A type of Q, K and V.
pub trait Multiplies: Float16 {
    /// Adds the product of 16 by 16 of A and of B, which is two of the instruction's, to these `sums`.
    fn multiply(a: &[u32; 4], b: [u32; 4], sums: &mut [f32; 8]);
}

macro_rules! multiplies {
    ($($type:ty)*) => {$(
        impl Multiplies for $type {
            #[inline(always)]
            fn multiply(a: &[u32; 4], b: [u32; 4], sums: &mut [f32; 8]) {
                for (b, sums) in b.as_chunks().0.iter().zip(sums.as_chunks_mut().0) {
                    Mma::<Self, Self, f32, 16, 8, 16>::multiply(a, b, sums);
                }
            }
        }
    )*};
}

multiplies!(half_t bf16);

/// A lane's part of 16 rows of Q, as the A of an instruction for each 16 columns.
pub(super) struct Queries<T, S, const WIDTH: usize> {
    /// Where the lane's first pair of each row is, and how many columns the row has.
    rows: [(GlobalPtr<u32>, u32); 2],
    held: [[u32; 4]; MOST / 8],
    types: PhantomData<(T, S)>,
}

impl<T: Multiplies, S: ScoreMod, const WIDTH: usize> Queries<T, S, WIDTH> {
    /// The widest heads leave no registers for a change to the scores, so each step loads the rest of those again.
    const HELD: usize = if WIDTH > 128 && !S::IS_IDENTITY { 8 } else { WIDTH / 16 };

    /// The rows of `tile` from the `first` on, with zeros past the edges.
    ///
    /// # Safety
    /// Q is live for as long as this is.
    #[inline(always)]
    pub(super) unsafe fn load(params: &Params<S>, tile: &Tile, first: u32) -> Self {
        let rows =
            WarpRows::own().map(|it| tile.row(first + it)).map(|Row { is_inside, at, .. }| {
                let start = params.q.row::<u16>(at).add(WarpRows::first_column().into());
                (start.cast(), if is_inside { params.output.width } else { 0 })
            });
        let mut queries = Self { rows, held: Default::default(), types: PhantomData };
        (0..Self::HELD).for_each(|index| queries.held[index] = queries.fetch(index));
        queries
    }

    #[inline(always)]
    fn fetch(&self, index: usize) -> [u32; 4] {
        from_fn(|it| {
            let ((start, width), column) = (self.rows[it % 2], 16 * index + 8 * (it / 2));
            // SAFETY: Q is live, and a row is whole groups of eight columns.
            if (column as u32) < width { unsafe { start.add(column as u64 / 2).read() } } else { 0 }
        })
    }

    /// Adds their `products` with as many of the `keys` as those have room for.
    ///
    /// # Safety
    /// The whole warp calls it, and the keys have landed.
    #[inline(always)]
    pub(super) unsafe fn multiply(&self, keys: TileCursor, products: &mut [f32]) {
        let lane = warp::lane_id();
        let keys = keys.moved(lane % 8 + lane / 16 * 8, lane / 8 % 2 * 8);
        for index in 0..WIDTH / 16 {
            let queries = if index < Self::HELD { self.held[index] } else { self.fetch(index) };
            for (key, products) in products.as_chunks_mut().0.iter_mut().enumerate() {
                let square = keys.moved(16 * key as u32, 16 * index as u32).pointer();
                // SAFETY: the square is within the stage.
                T::multiply(&queries, unsafe { matrix::load(square) }, products);
            }
        }
    }
}

/// Adds the `values`, by their `weights`, to the `sums`.
///
/// # Safety
/// The whole warp calls it, and the values have landed.
#[inline(always)]
pub(super) unsafe fn add_values<T: Multiplies>(
    weights: WarpRows,
    values: TileCursor,
    sums: &mut [f32],
) {
    let values = values.moved(warp::lane_id() % 16, warp::lane_id() / 16 * 8);
    for index in 0..weights.0.len() / 8 {
        let weights = weights.operand::<T>(index);
        for (column, sums) in sums.as_chunks_mut().0.iter_mut().enumerate() {
            let square = values.moved(16 * index as u32, 16 * column as u32).pointer();
            // SAFETY: the square is within the stage.
            T::multiply(&weights, unsafe { matrix::load_transposed(square) }, sums);
        }
    }
}
