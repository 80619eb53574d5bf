//! The random values of each type, as they lie in memory.

use crate::uploaded::Uploaded;
use anyhow::{Result, bail};
use falchion::{
    DeviceError, Element, Layout, MatrixRef, Multiplicand, Number, SparseMatrix, bf16, bin1, e4m3,
    e5m2, half_t, s4, u4,
};
use falchion_reference::{Operand, normal, uniform};
use rayon::prelude::*;

const SEED: u64 = 1;

/// An operand type that can be timed.
pub(super) trait Timed: Number {
    /// What memory holds: the type itself, or a `u32` that packs several along k.
    type Word: Element + Number;
    /// The type of D.
    type Output: Element + Number;

    /// Normal values for a float, and uniform bits for an integer.
    fn random(words: usize) -> Vec<Self::Word>;

    /// The oracle's form of rows of `k` elements, from the matrix of their words.
    fn operand(words: &[Self::Word], layout: Layout, k: usize) -> Operand<'_>;

    /// The library's form of the m x k and k x n operands, from the matrices of their words.
    fn multiplicands(
        words: [MatrixRef<'_, Self::Word>; 2],
        k: usize,
    ) -> Result<[Multiplicand<'_>; 2], DeviceError>;

    /// The library's form of an A that is 2:4 sparse.
    fn compress(_pruned: MatrixRef<'_, Self::Word>) -> Result<Box<dyn Uploaded>> {
        bail!("{} cannot be sparse", Self::TYPE)
    }
}

/// Evaluates `$body` with `$T` as the [`Timed`] type that the operand type is stored as.
#[cfg(any(test, feature = "cuda"))]
macro_rules! with_timed {
    ($tag:expr, |$T:ident| $body:expr) => {{
        use falchion::{bf16, bin1, e4m3, e5m2, half_t, s4, u4};
        $crate::element::with_type!(
            $crate::element::stored($tag),
            [half_t, bf16, f32, f64, e4m3, e5m2, i8, u8, s4, u4, bin1],
            |$T| $body
        )
    }};
}
#[cfg(any(test, feature = "cuda"))]
pub(super) use with_timed;

macro_rules! whole_bytes {
    ($($type:ty => $output:ty, $random:ident $(, $compress:path)?;)+) => {$(
        impl Timed for $type {
            type Word = Self;
            type Output = $output;

            fn random(words: usize) -> Vec<Self> {
                $random(words, SEED)
            }

            fn operand(words: &[Self], layout: Layout, _: usize) -> Operand<'_> {
                Operand::new(words, layout)
            }

            fn multiplicands(
                words: [MatrixRef<'_, Self>; 2],
                _: usize,
            ) -> Result<[Multiplicand<'_>; 2], DeviceError> {
                Ok(words.map(Multiplicand::from))
            }

            $(fn compress(pruned: MatrixRef<'_, Self>) -> Result<Box<dyn Uploaded>> {
                Ok(Box::new($compress(pruned)?))
            })?
        }
    )+};
}

// The operand type => the type of D, the distribution, and how it is made sparse if it can be.
whole_bytes! {
    half_t => half_t, normal, SparseMatrix::compress;
    bf16 => bf16, normal, SparseMatrix::compress;
    f32 => f32, normal;
    f64 => f64, normal;
    e4m3 => bf16, normal, SparseMatrix::compress;
    e5m2 => bf16, normal, SparseMatrix::compress;
    i8 => i32, uniform, SparseMatrix::compress;
    u8 => i32, uniform, SparseMatrix::compress;
}

macro_rules! packed {
    ($($type:ty),+) => {$(
        impl Timed for $type {
            type Word = u32;
            type Output = i32;

            fn random(words: usize) -> Vec<u32> {
                uniform(words, SEED)
            }

            fn operand(words: &[u32], layout: Layout, k: usize) -> Operand<'_> {
                Operand::packed::<Self>(words, layout, k)
            }

            fn multiplicands(
                [a, b]: [MatrixRef<'_, u32>; 2],
                k: usize,
            ) -> Result<[Multiplicand<'_>; 2], DeviceError> {
                Ok([a.packed::<Self>(k)?.into(), b.t().packed::<Self>(k)?.t().into()])
            }
        }
    )+};
}

packed!(s4, u4, bin1);

/// Zeroes all but the two largest magnitudes of each group of four, in rows of `k`.
///
/// The library could do it, but then a fault in its pruning would reach the reference too.
pub(super) fn prune<T: Number>(rows: &mut [T], k: usize) {
    rows.par_chunks_mut(k).for_each(|row| {
        for group in row.chunks_mut(4) {
            let magnitude =
                |index| group.get(index).map_or(-1.0, |it: &T| it.convert::<f32>().abs());
            let mut ranking = [0, 1, 2, 3].map(|index| (magnitude(index), index));
            ranking.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
            for &(_, index) in ranking[..group.len()].iter().skip(2) {
                group[index] = T::zeroed();
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::element::{OPERANDS, natural_output, stored};
    use falchion::TypeTraits;

    #[test]
    fn every_operand_type_is_timed_with_its_natural_output() {
        let types = |tag| with_timed!(tag, |T| (T::TYPE, <T as Timed>::Output::TYPE));
        assert_eq!(OPERANDS.map(types), OPERANDS.map(|tag| (stored(tag), natural_output(tag))));
    }

    #[test]
    fn pruning_keeps_the_largest_magnitudes_and_starts_afresh_in_each_row() {
        let mut rows = [[1i8, -128, 3, 2, 5, -6, 4], [9, 1, 2, -8, 1, 2, 3]];
        prune(rows.as_flattened_mut(), 7);
        assert_eq!(rows, [[0, -128, 3, 0, 5, -6, 0], [9, 0, 0, -8, 0, 2, 3]]);
    }
}
