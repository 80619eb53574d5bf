//! What each element of D may be.

mod activation;
mod complex;
mod epilogue;
mod sum;
#[cfg(test)]
mod tests;

use crate::HostMatrix;
use epilogue::{Epilogue, Factor, Route};
use falchion_array::Shape;
use falchion_gemm_device::{Activation, BitOp, Coefficient, Triangle};
use falchion_numeric::Complex;
use rayon::prelude::*;
use std::ops::{Range, RangeInclusive};
use sum::{Arithmetic, Lines, Single};

/// The fewest multiply-adds that are worth another thread.
const TASK: usize = 1 << 16;

/// The first element of D that is wrong.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[error("D[{}, {}, {}] is {found}, not {}", at[0], at[1], at[2], describe(allowed))]
pub struct Mismatch {
    /// Its matrix, row and column.
    pub at: [usize; 3],
    /// What it is, or the part of it that is wrong.
    pub found: f64,
    /// What it could have been.
    pub allowed: RangeInclusive<f64>,
}

fn describe(range: &RangeInclusive<f64>) -> String {
    let (least, most) = (range.start(), range.end());
    if least < most { format!("from {least} to {most}") } else { least.to_string() }
}

/// A GEMM with any stock epilogue, computed on the host, to compare a D with element by element.
///
/// Only the sums have a tolerance, and an [`Activation`] its stated error. An element must be just
/// what the epilogue makes of some sum within it, but for the sign of a zero and the payload of a NaN.
///
/// | Operands | How far a sum may be from the exact one |
/// |---|---|
/// | Integers and bits | Not at all. An `i64` is compared as its nearest `f64` |
/// | Whole floats, whose partial sums the accumulator holds | Not at all |
/// | Other floats | k·ε times the largest sum of consecutive products, which bounds the error of adding them in order or in consecutive pieces |
/// | Other fp8 | That, and for each run of 128 products up to 144·2⁻¹³ times the leading power of two of the largest such sum in the run |
/// | `f32` in [split products](Self::fast_f32) | As other floats, and 6·ε times the sum of the products' magnitudes |
/// | Complex | Each part as a real sum of 2k products. The epilogue may add 4·ε times the magnitudes of its terms, and where one of those is not finite, the element only has not to be |
///
/// ε is 2⁻²³, a whole unit in the last place of `f32`, since tensor cores truncate. For `f64`
/// operands it is 2⁻⁵¹, which allows for the rounding of the host's own sums too.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Expected<'a> {
    a: HostMatrix<'a>,
    /// Bᵀ, so that k runs along the rows of both.
    bt: HostMatrix<'a>,
    arithmetic: Arithmetic,
    epilogue: Epilogue<'a>,
    /// The longest batch of the inputs.
    batch: usize,
    /// With what D held before.
    triangle: Option<(Triangle, HostMatrix<'a>)>,
}

impl<'a> Expected<'a> {
    /// A·B, or for bits the count of those that differ.
    ///
    /// # Panics
    /// If A does not have as many columns as B has rows, or their types do not go together.
    pub fn new(a: HostMatrix<'a>, b: HostMatrix<'a>) -> Self {
        assert_eq!(a.shape().columns, b.shape().rows, "the inner extents differ");
        let (arithmetic, batch) = (Arithmetic::of(&a, &b), a.shape().batch.max(b.shape().batch));
        Self { a, bt: b.t(), arithmetic, epilogue: Epilogue::IDENTITY, batch, triangle: None }
    }

    /// Scales A·B. Zero drops it, NaNs and all.
    pub fn alpha(mut self, alpha: impl Coefficient) -> Self {
        self.epilogue.alpha = Factor::Value(alpha.to_complex());
        self
    }

    /// Scales each element of A·B by that of `alpha`, in which one row or column serves for all.
    pub fn alpha_from(mut self, alpha: HostMatrix<'a>) -> Self {
        self.epilogue.alpha = self.admit(alpha);
        self
    }

    /// Scales A·B further, by one factor or by an m by 1 matrix of them.
    pub fn row_scales(mut self, scales: HostMatrix<'a>) -> Self {
        self.epilogue.scales[0] = Some(self.admit(scales));
        self
    }

    /// Scales A·B further, by one factor or by a 1 by n matrix of them.
    pub fn column_scales(mut self, scales: HostMatrix<'a>) -> Self {
        self.epilogue.scales[1] = Some(self.admit(scales));
        self
    }

    /// Adds `beta` times `c`. Zero drops it, NaNs and all.
    pub fn c(mut self, c: HostMatrix<'a>, beta: impl Coefficient) -> Self {
        assert_eq!([c.shape().rows, c.shape().columns], self.extents(), "C is not m by n");
        (self.epilogue.c, self.epilogue.beta) = (self.admit(c), Factor::Value(beta.to_complex()));
        self
    }

    /// Scales the C that was given as [`alpha_from`](Self::alpha_from) does A·B.
    pub fn beta_from(mut self, beta: HostMatrix<'a>) -> Self {
        self.epilogue.beta = self.admit(beta);
        self
    }

    /// Adds a bias, in which one row or column serves for all.
    pub fn bias(mut self, bias: HostMatrix<'a>) -> Self {
        self.epilogue.bias = self.admit(bias);
        self
    }

    /// Applies this to the result.
    pub fn activation(mut self, activation: Activation) -> Self {
        self.epilogue.activation = Some(activation);
        self
    }

    /// Keeps the result from `least` to `most`, after the activation.
    pub fn clamp(mut self, least: f64, most: f64) -> Self {
        self.epilogue.limits = [least, most];
        self
    }

    /// Rounds A and B to tf32 first.
    ///
    /// # Panics
    /// If their sums are not `f32`.
    pub fn tf32(self) -> Self {
        self.multiplied_as(Single::Tf32)
    }

    /// Allows for the products of two tf32 halves of each element.
    ///
    /// # Panics
    /// If the sums are not `f32`.
    pub fn fast_f32(self) -> Self {
        self.multiplied_as(Single::Split)
    }

    /// Outside this triangle, D must be what it was `before`.
    pub fn triangle(self, triangle: Triangle, before: HostMatrix<'a>) -> Self {
        Self { triangle: Some((triangle, before)), ..self }
    }

    /// Combines the bits of A and B in this way.
    ///
    /// # Panics
    /// If they are not bits.
    pub fn bit_op(self, bit_op: BitOp) -> Self {
        assert!(matches!(self.arithmetic, Arithmetic::Bits(_)), "A and B are not bits");
        Self { arithmetic: Arithmetic::Bits(bit_op), ..self }
    }

    /// Lets the tensor core's short sum run through all of k, so that each run inherits the sum and
    /// the error of those before it.
    ///
    /// # Panics
    /// If A and B are not fp8.
    pub fn fast_accumulation(mut self) -> Self {
        let Arithmetic::Float8 { is_fast, .. } = &mut self.arithmetic else {
            panic!("A and B are not fp8");
        };
        *is_fast = true;
        self
    }

    /// Checks every element of `d`.
    ///
    /// # Panics
    /// If `d` is not m by n, or not as long as the batch.
    pub fn check(&self, d: HostMatrix<'_>) -> Result<(), Mismatch> {
        let (shape, route) = (self.shape_of(&d), self.epilogue.route(self.arithmetic, d.format));
        if shape.is_empty() {
            return Ok(());
        }
        let (n, k) = (shape.columns, self.depth());
        let mismatch = (0..shape.batch).into_par_iter().find_map_first(|batch| {
            let b = self.columns(batch, 0..n);
            let rows = (0..shape.rows).into_par_iter().with_min_len(TASK.div_ceil(n * (k + 1)));
            rows.find_map_first(|row| {
                let a = self.row(batch, row);
                (0..n).find_map(|column| {
                    self.judge(&d, route, [batch, row, column], (&a, &b, column))
                })
            })
        });
        mismatch.map_or(Ok(()), Err)
    }

    /// Checks the corners of `d`, `count` random elements, and as many again along its last row and
    /// column: for a product too large to compute on the host.
    ///
    /// # Panics
    /// If `d` is not m by n, or not as long as the batch.
    pub fn check_sample(&self, d: HostMatrix<'_>, count: usize, seed: u64) -> Result<(), Mismatch> {
        let (shape, route) = (self.shape_of(&d), self.epilogue.route(self.arithmetic, d.format));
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
            let (a, b) = (self.row(batch, row), self.columns(batch, column..column + 1));
            self.judge(&d, route, at, (&a, &b, 0))
        });
        mismatch.map_or(Ok(()), Err)
    }

    fn extents(&self) -> [usize; 2] {
        [self.a.shape().rows, self.bt.shape().rows]
    }

    /// The products in each sum: none if alpha drops them.
    fn depth(&self) -> usize {
        if matches!(self.epilogue.alpha, Factor::Value(Complex::ZERO)) {
            0
        } else {
            self.a.shape().columns
        }
    }

    fn admit(&mut self, input: HostMatrix<'a>) -> Factor<'a> {
        let (shape, [m, n]) = (input.shape(), self.extents());
        let spreads = [1, m].contains(&shape.rows) && [1, n].contains(&shape.columns);
        assert!(spreads, "{shape} cannot be spread over {m}x{n}");
        self.batch = self.batch.max(shape.batch);
        Factor::Memory(input)
    }

    fn shape_of(&self, d: &HostMatrix<'_>) -> Shape {
        let shape = d.shape();
        assert_eq!([shape.rows, shape.columns], self.extents(), "D is not m by n");
        assert!(self.batch <= 1 || self.batch == shape.batch, "D is not as long as the batch");
        shape
    }

    fn multiplied_as(self, way: Single) -> Self {
        assert!(matches!(self.arithmetic, Arithmetic::Single(_)), "A and B are not f32");
        Self { arithmetic: Arithmetic::Single(way), ..self }
    }

    fn is_complex(&self) -> bool {
        self.a.format.parts == 2
    }

    fn row(&self, batch: usize, row: usize) -> Lines {
        match self.is_complex() {
            true => complex::row(&self.a, batch, row, self.depth()),
            false => self.arithmetic.lines(&self.a, batch, row..row + 1, self.depth()),
        }
    }

    fn columns(&self, batch: usize, columns: Range<usize>) -> Lines {
        match self.is_complex() {
            true => complex::columns(&self.bt, batch, columns, self.depth()),
            false => self.arithmetic.lines(&self.bt, batch, columns, self.depth()),
        }
    }

    /// The element `at`, which comes of a row of A and one line of some columns of B.
    fn judge(
        &self,
        d: &HostMatrix,
        route: Route,
        at: [usize; 3],
        product: (&Lines, &Lines, usize),
    ) -> Option<Mismatch> {
        let judge = |part: usize, [least, most]: [f64; 2]| {
            let (found, allowed) = (d.part(at, part), least..=most);
            let is_right = allowed.contains(&found) || found.is_nan() && least.is_nan();
            (!is_right).then_some(Mismatch { at, found, allowed })
        };
        if let Some((_, before)) = self.triangle.filter(|it| !it.0.contains(at[1], at[2])) {
            return (0..d.format.parts).find_map(|part| judge(part, [before.part(at, part); 2]));
        }
        let product = (self.depth() > 0).then_some(product);
        if self.is_complex() {
            let ranges = complex::ranges((self.arithmetic, &self.epilogue), product, at);
            let is_finite = ranges.as_flattened().iter().all(|it| it.is_finite());
            let is_due = is_finite || d.get_complex(at).is_finite();
            return (0..2).find_map(|part| judge(part, ranges[part])).filter(|_| is_due);
        }
        let sum = product.map(|(a, b, line)| self.arithmetic.sum(a, b, line));
        let ends = sum.map(|sum| [sum.value - sum.error, sum.value + sum.error]);
        judge(0, self.epilogue.range(route, ends, at).map(d.format.round))
    }
}
