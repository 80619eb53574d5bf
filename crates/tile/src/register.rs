//! Tiles in a warp's registers.

use bytemuck::{Pod, Zeroable};
use core::array::from_fn;
use falchion_arch::{hint, warp, wgmma::accumulator_position};

/// A lane's share of 16 rows by 32 columns, laid out as wgmma and `mma.sync` lay out their sums.
///
/// ```text
/// column    2q 2q+1    8+2q 9+2q    16+2q 17+2q    24+2q 25+2q       q = lane % 4
/// row r      0    1       4    5        8     9       12    13       r = lane / 4
/// row r + 8  2    3       6    7       10    11       14    15
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RegisterTile<T>(pub [T; 16]);

impl RegisterTile<()> {
    /// Its rows.
    pub const ROWS: u32 = 16;
    /// Its columns.
    pub const COLUMNS: u32 = 32;
    /// The values that each lane holds.
    pub const LEN: usize = 16;

    /// The row and column of a `lane`'s value of this `index`.
    #[inline(always)]
    pub const fn position(lane: u32, index: usize) -> (u32, u32) {
        accumulator_position(lane, index as u32)
    }
}

impl<T: Copy> RegisterTile<T> {
    /// The tile whose four pairs of columns, in this lane, each have one pair of values.
    #[inline(always)]
    pub fn from_columns(pairs: [[T; 2]; 4]) -> Self {
        Self(from_fn(|index| pairs[index / 4][index % 2]))
    }
}

impl<T: Pod> RegisterTile<T> {
    /// All the values of each of this lane's two rows, combined. The whole warp calls it.
    #[inline(always)]
    pub fn reduce_rows(self, combine: impl Fn(T, T) -> T) -> [T; 2] {
        from_fn(|row| {
            let pair =
                |pair: usize| combine(self.0[4 * pair + 2 * row], self.0[4 * pair + 2 * row + 1]);
            let own = combine(combine(pair(0), pair(1)), combine(pair(2), pair(3)));
            (0..2).fold(own, |own, level| combine(own, shuffle_xor(own, 1 << level)))
        })
    }

    /// The same for each of this lane's four pairs of columns.
    #[inline(always)]
    pub fn reduce_columns(self, combine: impl Fn(T, T) -> T) -> [[T; 2]; 4] {
        let column = |top: usize| {
            let own = combine(self.0[top], self.0[top + 2]);
            (2..5).fold(own, |own, level| combine(own, shuffle_xor(own, 1 << level)))
        };
        from_fn(|pair| [column(4 * pair), column(4 * pair + 1)])
    }

    /// The tile with column j where column j ^ `mask` was, for a power of two below 32. The whole
    /// warp calls it.
    #[inline(always)]
    #[must_use]
    pub fn swap_columns(self, mask: u32) -> Self {
        Self(from_fn(|index| match mask {
            1 => self.0[index ^ 1],
            2 | 4 => shuffle_xor(self.0[index], mask / 2),
            _ => self.0[index ^ (mask as usize / 2 % 16)],
        }))
    }
}

/// The `value` of the lane whose index differs from this one's in the set bits of `mask`. It is one
/// word or two.
#[inline(always)]
pub fn shuffle_xor<T: Pod>(value: T, mask: u32) -> T {
    let mut words = [0u32; 2];
    bytemuck::bytes_of_mut(&mut words)[..size_of::<T>()]
        .copy_from_slice(bytemuck::bytes_of(&value));
    for word in &mut words[..size_of::<T>().div_ceil(4)] {
        *word = warp::exchange(*word, mask);
    }
    bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&words)[..size_of::<T>()])
}

/// The chunk of `LEN` of these 32-bit `registers` that has this `index`, of at most eight.
///
/// Registers cannot be indexed at run time, so this is a jump to `LEN` moves. It lets a loop over an
/// accumulator stay rolled, with one copy of its body.
#[inline(always)]
pub fn select<T: Pod, const LEN: usize>(registers: &[T], index: u32) -> [T; LEN] {
    let chunks = registers.as_chunks::<LEN>().0;
    let chunk = |index: usize| {
        let mut chunk = chunks.get(index).copied().unwrap_or([Zeroable::zeroed(); LEN]);
        // Otherwise the jump becomes a chain of selections for each register.
        hint::pin(&mut chunk);
        chunk
    };
    seq_macro::seq!(INDEX in 1..8 {
        match index {
            #(INDEX if INDEX < chunks.len() => chunk(INDEX),)*
            _ => chunk(0),
        }
    })
}
