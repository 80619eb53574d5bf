//! Operations on the whole rows of a warp's sums.

use crate::register::shuffle_xor;
use core::{array::from_fn, hint::select_unpredictable};
use falchion_arch::warp;
use falchion_numeric::Float16;

/// A lane's share of 16 rows of any length, laid out as in a [`RegisterTile`](crate::RegisterTile). The lane has a part
/// of two rows, which are 0 and 1 here, and the other three lanes of its quad have the rest of them.
pub struct WarpRows<'a>(pub &'a mut [f32]);

impl WarpRows<'_> {
    /// Which of the 16 the lane's two are.
    #[inline(always)]
    pub fn own() -> [u32; 2] {
        [0, 8].map(|first| first + warp::lane_id() / 4)
    }

    /// The first of the lane's columns.
    #[inline(always)]
    pub fn first_column() -> u32 {
        warp::lane_id() % 4 * 2
    }

    /// Replaces each value by what `change` makes of it, its row, and how far its column is from the lane's first.
    #[inline(always)]
    pub fn update(&mut self, change: impl Fn(f32, usize, u32) -> f32) {
        for (index, value) in self.0.iter_mut().enumerate() {
            *value = change(*value, index / 2 % 2, (index / 4 * 8 + index % 2) as u32);
        }
    }

    /// The lane's values of each row, combined.
    #[inline(always)]
    pub fn fold(&self, combine: impl Fn(f32, f32) -> f32) -> [f32; 2] {
        // Four chains, so that each instruction need not wait for the last.
        let fours = self.0.as_chunks::<4>().0;
        let four =
            fours[1..].iter().fold(fours[0], |all, next| from_fn(|it| combine(all[it], next[it])));
        [combine(four[0], four[1]), combine(four[2], four[3])]
    }

    /// The 16 columns of this `index`, rounded, as the A of `mma.sync` or wgmma.
    #[inline(always)]
    pub fn operand<T: Float16>(&self, index: usize) -> [u32; 4] {
        from_fn(|pair| {
            T::round_pair(self.0[8 * index + 2 * pair], self.0[8 * index + 2 * pair + 1])
        })
    }

    /// Of the 32 columns of this `index` in a `row`, rounded, the eight that have the lane's place in its quad. The whole
    /// warp calls it.
    #[inline(always)]
    pub fn vector<T: Float16>(&self, row: usize, index: usize) -> [u32; 4] {
        let mut pairs = from_fn(|group| {
            let first = 16 * index + 4 * group + 2 * row;
            T::round_pair(self.0[first], self.0[first + 1])
        });
        // A transposition of four by four: each round swaps the squares that are off the diagonal.
        for turn in 0..4 {
            let (apart, lower) = if turn < 2 { (1, 2 * turn) } else { (2, turn - 2) };
            let is_upper = warp::lane_id() & apart as u32 != 0;
            let [low, high]: [u32; 2] = [pairs[lower], pairs[lower + apart]];
            let got = warp::exchange(select_unpredictable(is_upper, low, high), apart as u32);
            pairs[lower] = select_unpredictable(is_upper, got, low);
            pairs[lower + apart] = select_unpredictable(is_upper, high, got);
        }
        pairs
    }
}

/// The `values` of a quad's lanes for each of their two rows, combined. The whole warp calls it.
#[inline(always)]
pub fn across_quad(values: [f32; 2], combine: impl Fn(f32, f32) -> f32) -> [f32; 2] {
    values.map(|own| (0..2).fold(own, |own, level| combine(own, shuffle_xor(own, 1 << level))))
}
