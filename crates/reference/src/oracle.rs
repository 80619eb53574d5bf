//! What each element of D may be.

use falchion_array::{Layout, Shape};
use falchion_numeric::{ElementType, Float, tf32};
use rayon::prelude::*;
use std::fmt;

/// The fewest multiply-adds that are worth another thread.
const TASK: usize = 1 << 16;

/// A matrix, or a batch of them, in host memory. A batch of one serves any batch.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a, T> {
    elements: &'a [T],
    layout: Layout,
}

impl<'a, T: Float> Operand<'a, T> {
    /// # Panics
    /// If `layout` does not fit `elements`.
    pub fn new(elements: &'a [T], layout: Layout) -> Self {
        assert!(layout.span().is_some_and(|span| span <= elements.len()), "{layout} does not fit");
        Self { elements, layout }
    }

    fn get(&self, [batch, row, column]: [usize; 3]) -> f64 {
        let batch = if self.layout.shape().batch == 1 { 0 } else { batch };
        self.elements[self.layout.offset(batch, row, column)].as_f64()
    }
}

/// The first element of D that is wrong.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[error("D[{}, {}, {}] is {found}, not {expected} within {tolerance:e}", at[0], at[1], at[2])]
pub struct Mismatch {
    /// Its matrix, row and column.
    pub at: [usize; 3],
    /// What it is.
    pub found: f64,
    /// What exact arithmetic gives.
    pub expected: f64,
    /// How far from that it could be before it was rounded to D's type.
    pub tolerance: f64,
}

type Reader<'a> = Box<dyn Fn([usize; 3]) -> f64 + Sync + 'a>;

/// alpha·A·B + beta·C, computed on the host, to compare a D with element by element.
///
/// An element must be the correct rounding of a value within a tolerance of the exact one. The
/// tolerance is zero where the type of the sums holds every intermediate exactly, as with small
/// integers. Otherwise it is k·ε times the largest sum of consecutive products, which bounds the
/// error of adding them in order or in consecutive pieces, plus the epilogue's two roundings.
///
/// ε is 2⁻²³, a whole unit in the last place of `f32`, since tensor cores truncate. For `f64`
/// operands it is 2⁻⁵¹, which allows for the rounding of the host's own sums too.
pub struct Expected<'a> {
    a: Reader<'a>,
    b: Reader<'a>,
    c: Reader<'a>,
    alpha: Reader<'a>,
    beta: Reader<'a>,
    extents: [usize; 3],
    /// The longest batch of the inputs.
    batch: usize,
    reads_operands: bool,
    sums_in_f64: bool,
}

/// A sum of products, and the extremes that it passed through.
#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    least: f64,
    most: f64,
}

impl Sum {
    fn add(&mut self, product: f64) {
        self.total += product;
        self.least = if self.total < self.least { self.total } else { self.least };
        self.most = if self.total > self.most { self.total } else { self.most };
    }
}

impl<'a> Expected<'a> {
    /// A·B.
    ///
    /// # Panics
    /// If A does not have as many columns as B has rows.
    pub fn new<A: Float, B: Float>(a: Operand<'a, A>, b: Operand<'a, B>) -> Self {
        let (shape_a, shape_b) = (a.layout.shape(), b.layout.shape());
        assert_eq!(shape_a.columns, shape_b.rows, "the inner extents differ");
        Self {
            a: Box::new(move |at| a.get(at)),
            b: Box::new(move |at| b.get(at)),
            c: Box::new(|_| 0.0),
            alpha: Box::new(|_| 1.0),
            beta: Box::new(|_| 0.0),
            extents: [shape_a.rows, shape_b.columns, shape_a.columns],
            batch: shape_a.batch.max(shape_b.batch),
            reads_operands: shape_a.columns > 0,
            sums_in_f64: A::TYPE == ElementType::F64,
        }
    }

    /// Scales A·B. Zero drops it, NaNs and all.
    #[must_use]
    pub fn alpha(self, alpha: f64) -> Self {
        Self {
            alpha: Box::new(move |_| alpha),
            reads_operands: self.reads_operands && alpha != 0.0,
            ..self
        }
    }

    /// Scales each element of A·B by that of `alpha`, and of C by that of `beta`.
    #[must_use]
    pub fn scales<S: Float>(self, alpha: Operand<'a, S>, beta: Operand<'a, S>) -> Self {
        Self {
            alpha: Box::new(move |at| alpha.get(at)),
            beta: Box::new(move |at| beta.get(at)),
            ..self
        }
    }

    /// Rounds A and B to tf32 first.
    #[must_use]
    pub fn tf32(self) -> Self {
        let round = |read: Reader<'a>| Box::new(move |at| tf32::round_from_f64(read(at)).as_f64());
        Self { a: round(self.a), b: round(self.b), ..self }
    }

    /// Adds `beta` times `c`. Zero drops it, NaNs and all.
    #[must_use]
    pub fn c<C: Float>(self, c: Operand<'a, C>, beta: f64) -> Self {
        let shape = c.layout.shape();
        assert_eq!([shape.rows, shape.columns], self.extents[..2], "C is not m by n");
        let batch = self.batch.max(shape.batch);
        Self { c: Box::new(move |at| c.get(at)), beta: Box::new(move |_| beta), batch, ..self }
    }

    /// Checks every element of `d`.
    ///
    /// # Panics
    /// If `d` is not m by n, or not as long as the batch.
    pub fn check<D: Float>(&self, d: Operand<'_, D>) -> Result<(), Mismatch> {
        let (shape, k) = (self.shape_of(&d), self.depth());
        if shape.is_empty() {
            return Ok(());
        }
        let n = shape.columns;
        let mismatch = (0..shape.batch).into_par_iter().find_map_first(|batch| {
            let b: Vec<_> = (0..k * n).map(|i| (self.b)([batch, i / n, i % n])).collect();
            let b_is_whole = b.iter().all(is_whole);
            let rows = (0..shape.rows).into_par_iter().with_min_len(TASK.div_ceil(n * (k + 1)));
            rows.find_map_first(|row| {
                let a: Vec<_> = (0..k).map(|k| (self.a)([batch, row, k])).collect();
                let mut sums = vec![Sum::default(); n];
                for (a, b) in a.iter().zip(b.chunks_exact(n)) {
                    sums.iter_mut().zip(b).for_each(|(sum, b)| sum.add(a * b));
                }
                let whole = b_is_whole && a.iter().all(is_whole);
                (0..n).find_map(|column| self.judge(&d, [batch, row, column], sums[column], whole))
            })
        });
        mismatch.map_or(Ok(()), Err)
    }

    /// Checks the corners of `d`, `count` random elements, and as many again along its last row and
    /// column: for a product too large to compute on the host.
    ///
    /// # Panics
    /// If `d` is not m by n, or not as long as the batch.
    pub fn check_sample<D: Float>(
        &self,
        d: Operand<'_, D>,
        count: usize,
        seed: u64,
    ) -> Result<(), Mismatch> {
        let shape = self.shape_of(&d);
        if shape.is_empty() {
            return Ok(());
        }
        let last = [shape.batch - 1, shape.rows - 1, shape.columns - 1];
        let corner = |bits: usize| std::array::from_fn(|axis| last[axis] * (bits >> axis & 1));
        let mut places: Vec<[usize; 3]> = (0..8).map(corner).collect();
        let mut random = fastrand::Rng::with_seed(seed);
        for index in 0..count {
            let inside = last.map(|last| random.usize(..=last));
            let (mut on_edge, axis) = (inside, 1 + index % 2);
            on_edge[axis] = last[axis];
            places.extend([inside, on_edge]);
        }
        let mismatch = places.into_par_iter().find_map_first(|at @ [batch, row, column]| {
            let (mut sum, mut whole) = (Sum::default(), true);
            for k in 0..self.depth() {
                let (a, b) = ((self.a)([batch, row, k]), (self.b)([batch, k, column]));
                whole &= is_whole(&a) && is_whole(&b);
                sum.add(a * b);
            }
            self.judge(&d, at, sum, whole)
        });
        mismatch.map_or(Ok(()), Err)
    }

    fn shape_of<D: Float>(&self, d: &Operand<'_, D>) -> Shape {
        let shape = d.layout.shape();
        assert_eq!([shape.rows, shape.columns], self.extents[..2], "D is not m by n");
        assert!(self.batch <= 1 || self.batch == shape.batch, "D is not as long as the batch");
        shape
    }

    fn depth(&self) -> usize {
        if self.reads_operands { self.extents[2] } else { 0 }
    }

    fn judge<D: Float>(
        &self,
        d: &Operand<'_, D>,
        at: [usize; 3],
        sum: Sum,
        whole: bool,
    ) -> Option<Mismatch> {
        let (alpha, beta) =
            (if self.reads_operands { (self.alpha)(at) } else { 0.0 }, (self.beta)(at));
        let (product, addend) =
            (alpha * sum.total, if beta == 0.0 { 0.0 } else { beta * (self.c)(at) });
        let expected = product + addend;

        let epsilon = if self.sums_in_f64 { 2.0 * f64::EPSILON } else { f32::EPSILON.into() };
        let range = sum.most - sum.least;
        let sum_is_exact = whole && range * epsilon <= 2.0;
        let is_short = |value: f64| f64::from(value as f32) == value;
        let exact = sum_is_exact && [alpha, beta, addend, expected].into_iter().all(is_short);
        let summing = if sum_is_exact { 0.0 } else { self.depth() as f64 * range * alpha.abs() };
        let finishing = 2.0 * (product.abs() + addend.abs());
        let tolerance =
            if exact || !expected.is_finite() { 0.0 } else { epsilon * (summing + finishing) };

        let round = |value: f64| D::round_from_f64(value).as_f64();
        let found = d.get(at);
        let allowed = round(expected - tolerance)..=round(expected + tolerance);
        let is_right = allowed.contains(&found) || found.is_nan() && expected.is_nan();
        (!is_right).then_some(Mismatch { at, found, expected, tolerance })
    }
}

fn is_whole(value: &f64) -> bool {
    *value as i64 as f64 == *value
}

impl fmt::Debug for Expected<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Expected").field("extents", &self.extents).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::normal;
    use falchion_numeric::bf16;

    /// Judges `found` as the dot product of `a` and `b`, by both methods.
    fn accepts<D: Float>(a: &[f32], b: &[f32], found: D) -> bool {
        let a = Operand::new(a, Layout::row_major((1, a.len())));
        let expected = Expected::new(a, Operand::new(b, Layout::row_major((b.len(), 1))));
        let d = Operand::new(std::slice::from_ref(&found), Layout::row_major((1, 1)));
        assert_eq!(expected.check(d).is_ok(), expected.check_sample(d, 1, 0).is_ok());
        expected.check(d).is_ok()
    }

    #[test]
    fn small_integers_allow_only_the_correct_rounding() {
        assert!(accepts(&[1.0; 4096], &[3.0; 4096], 12288.0f32));
        assert!(!accepts(&[1.0; 4096], &[3.0; 4096], 12288.0f32.next_up()));
        assert!(accepts(&[257.0], &[1.0], bf16::from_f32(256.0)));
        assert!(!accepts(&[257.0], &[1.0], bf16::from_f32(258.0)));
    }

    #[test]
    fn real_values_allow_rounding_errors_but_not_a_lost_product() {
        let (a, mut b) = (normal::<f32>(4096, 1), normal::<f32>(4096, 2));
        b[7] = 0.25 / a[7];
        let sum: f32 = a.iter().zip(&b).map(|(a, b)| a * b).sum();
        assert!(accepts(&a, &b, sum));
        assert!(!accepts(&a, &b, sum - 0.25));
    }

    #[test]
    fn doubles_are_held_to_their_own_precision() {
        let (a, b) = (normal::<f64>(512, 1), normal::<f64>(512, 2));
        let sum: f64 = a.iter().zip(&b).rev().map(|(a, b)| a * b).sum();
        let a = Operand::new(&a, Layout::row_major((1, 512)));
        let expected = Expected::new(a, Operand::new(&b, Layout::row_major((512, 1))));
        let accepts =
            |d: f64| expected.check(Operand::new(&[d], Layout::row_major((1, 1)))).is_ok();
        assert!(accepts(sum) && !accepts(sum + 1e-9));
    }

    #[test]
    fn nan_and_infinity_match_only_themselves() {
        assert!(!accepts(&[0.5], &[1.0], f32::NAN));
        assert!(accepts(&[f32::NAN], &[1.0], f32::NAN));
        assert!(!accepts(&[f32::NAN], &[1.0], 0.0f32));
        assert!(accepts(&[f32::INFINITY], &[1.0], f32::INFINITY));
        assert!(!accepts(&[f32::INFINITY], &[1.0], f32::MAX));
    }
}
