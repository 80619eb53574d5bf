//! Arrays of small integers, whose products are exact in every type.

use itertools::{Itertools, iproduct};
use std::ops::RangeInclusive;

/// An array in C order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Array {
    pub(crate) extents: Vec<usize>,
    pub(crate) values: Vec<f32>,
}

impl Array {
    pub(crate) fn new(extents: &[usize], values: &[f32]) -> Self {
        assert_eq!(values.len(), extents.iter().product::<usize>());
        Self { extents: extents.into(), values: values.into() }
    }

    pub(crate) fn filled(extents: &[usize], value: f32) -> Self {
        Self::new(extents, &vec![value; extents.iter().product()])
    }

    /// Integers from -2 to 2.
    pub(crate) fn random(extents: &[usize], seed: u64) -> Self {
        Self::random_in(-2..=2, extents, seed)
    }

    pub(crate) fn random_in(range: RangeInclusive<i16>, extents: &[usize], seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let values = (0..extents.iter().product()).map(|_| random.i16(range.clone()).into());
        Self::new(extents, &values.collect_vec())
    }

    /// Zeroes two columns of each four, which two depending on the row and the group.
    pub(crate) fn two_of_four(&self) -> Self {
        const KEPT: [[usize; 2]; 6] = [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]];
        Self::from_fn(self.extents.len(), self.dimensions(), |b, i, j| {
            if KEPT[(i + j / 4) % 6].contains(&(j % 4)) { self.at(b, i, j) } else { 0.0 }
        })
    }

    /// The batch, the rows and the columns.
    fn dimensions(&self) -> [usize; 3] {
        match self.extents[..] {
            [rows, columns] => [1, rows, columns],
            [batch, rows, columns] => [batch, rows, columns],
            _ => panic!("{:?} is not a matrix", self.extents),
        }
    }

    /// A batch of one repeats.
    fn at(&self, matrix: usize, row: usize, column: usize) -> f32 {
        let [batch, rows, columns] = self.dimensions();
        self.values[(matrix % batch * rows + row) * columns + column]
    }

    fn from_fn(
        rank: usize,
        extents @ [batch, rows, columns]: [usize; 3],
        value: impl Fn(usize, usize, usize) -> f32,
    ) -> Self {
        let values = iproduct!(0..batch, 0..rows, 0..columns).map(|(b, i, j)| value(b, i, j));
        Self::new(&extents[3 - rank..], &values.collect_vec())
    }

    pub(crate) fn transposed(&self) -> Self {
        let [batch, rows, columns] = self.dimensions();
        Self::from_fn(self.extents.len(), [batch, columns, rows], |b, i, j| self.at(b, j, i))
    }

    pub(crate) fn lower_triangle(&self) -> Self {
        Self::from_fn(self.extents.len(), self.dimensions(), |b, i, j| {
            if j <= i { self.at(b, i, j) } else { 0.0 }
        })
    }

    pub(crate) fn times(&self, other: &Self) -> Self {
        self.sums_of(other, |a, b| a * b)
    }

    /// The matrix product, with `term` in place of multiplication.
    pub(crate) fn sums_of(&self, other: &Self, term: fn(f32, f32) -> f32) -> Self {
        let ([batch, m, k], [other_batch, _, n]) = (self.dimensions(), other.dimensions());
        let rank = self.extents.len().max(other.extents.len());
        Self::from_fn(rank, [batch.max(other_batch), m, n], |b, i, j| {
            (0..k).map(|p| term(self.at(b, i, p), other.at(b, p, j))).sum()
        })
    }

    /// alpha·self + beta·c.
    pub(crate) fn combined(&self, alpha: f32, beta: f32, c: &Self) -> Self {
        Self::from_fn(self.extents.len(), self.dimensions(), |b, i, j| {
            alpha * self.at(b, i, j) + beta * c.at(b, i, j)
        })
    }
}
