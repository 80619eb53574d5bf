//! What a matrix holds.

use crate::{
    format::Format,
    random::{draw_normal, small_integer_source},
};
use fastrand::Rng;
use std::fmt;

/// What a matrix holds. Each value is first rounded to the matrix's type. In a complex matrix, a random
/// fill draws both parts, and the others give real numbers.
///
/// In a sparse operand, a random fill keeps a random two of each group of four, a constant keeps
/// the first and the last, and a function must give the zeros itself.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Fill<'a> {
    /// This value throughout.
    Constant(f64),
    /// Random integers from -4 to 4, with which the result must be exact.
    SmallIntegers,
    /// Random reals.
    Normal,
    /// Random bits, but no infinity or NaN.
    FullRange,
    /// What this gives for each matrix, row and column.
    With(&'a (dyn Fn([usize; 3]) -> f64 + Sync)),
}

impl Fill<'_> {
    /// Gives the bits of each part of each element.
    pub(super) fn source(
        self,
        format: Format,
        mut random: Rng,
    ) -> impl FnMut([usize; 3], usize) -> u64 {
        let small_integer = small_integer_source(format);
        move |at, part| match self {
            Self::Constant(_) | Self::With(_) if part > 0 => (format.encode)(0.0),
            Self::Constant(value) => (format.encode)(value),
            Self::SmallIntegers => (format.encode)(small_integer(&mut random)),
            Self::Normal => (format.encode)(draw_normal(&mut random)),
            Self::FullRange => loop {
                let bits = random.u64(..);
                if (format.decode)(bits).is_finite() {
                    break bits;
                }
            },
            Self::With(value) => (format.encode)(value(at)),
        }
    }

    /// A bit for each element that it keeps in one group of a sparse operand.
    pub(super) fn pattern(self, random: &mut Rng) -> u8 {
        match self {
            Self::Constant(_) => 0b1001,
            Self::With(_) => 0b1111,
            _ => [0b0011, 0b0101, 0b0110, 0b1001, 0b1010, 0b1100][random.usize(..6)],
        }
    }
}

impl fmt::Debug for Fill<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(value) => f.debug_tuple("Constant").field(value).finish(),
            Self::SmallIntegers => f.write_str("SmallIntegers"),
            Self::Normal => f.write_str("Normal"),
            Self::FullRange => f.write_str("FullRange"),
            Self::With(_) => f.debug_tuple("With").finish_non_exhaustive(),
        }
    }
}
