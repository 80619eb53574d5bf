//! The sum of products behind an element of D, and how far a device's may be from it.

use crate::HostMatrix;
use falchion_gemm_device::BitOp;
use falchion_numeric::{ElementType, Float, tf32};
use std::ops::Range;

/// The products that an fp8 tensor core adds before its sum moves to an `f32`.
const RUN: usize = 128;
/// The last place of an fp8 tensor core's terms, relative to the leading place of the largest.
const SHORT_EPSILON: f64 = 1.0 / 8192.0;

/// How a device multiplies and adds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Arithmetic {
    Bits(BitOp),
    Integer,
    /// With the least normal value of A's type and of B's.
    Float8 {
        is_fast: bool,
        least_normals: [f64; 2],
    },
    Single(Single),
    Double,
}

/// How operands are multiplied whose sums are `f32`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Single {
    Whole,
    Tf32,
    /// As three products of two tf32.
    Split,
}

/// A sum, and the most by which a device may miss it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sum {
    pub(super) value: f64,
    pub(super) error: f64,
}

/// Rows of A or columns of B, decoded once for all the sums that they enter.
pub(super) struct Lines {
    depth: usize,
    reals: Vec<f64>,
    /// The same values where they fit, since integers are summed some ten times as fast.
    integers: Vec<i16>,
    /// The largest magnitude, if every value is a whole number.
    largest_whole: Option<f64>,
}

impl Lines {
    /// Each has this `depth`.
    pub(super) fn new(reals: Vec<f64>, depth: usize) -> Self {
        let largest_whole = reals.iter().try_fold(0.0, |largest: f64, &value| {
            (value as i64 as f64 == value).then_some(largest.max(value.abs()))
        });
        let integers = reals.iter().map(|&value| value as i16).collect();
        Self { depth, reals, integers, largest_whole }
    }
}

impl Arithmetic {
    /// # Panics
    /// If no GEMM multiplies these two types.
    pub(super) fn of(a: &HostMatrix, b: &HostMatrix) -> Self {
        let kind = |operand: &HostMatrix| match operand.format.element {
            ElementType::B1 => Self::Bits(BitOp::Xor),
            ElementType::E4m3 | ElementType::E5m2 => {
                let least_normals = [a, b].map(|operand| match operand.format.element {
                    ElementType::E4m3 => 1.0 / 64.0,
                    _ => 1.0 / 16384.0,
                });
                Self::Float8 { is_fast: false, least_normals }
            }
            ElementType::F64 => Self::Double,
            _ if !operand.format.is_integer => Self::Single(Single::Whole),
            element if element.bits() <= 8 => Self::Integer,
            element => panic!("{element} is too wide to multiply"),
        };
        assert!(
            (kind(a), a.format.parts) == (kind(b), b.format.parts),
            "{} cannot multiply {}",
            a.format.element,
            b.format.element
        );
        kind(a)
    }

    pub(super) fn epsilon(self) -> f64 {
        if self == Self::Double { 2.0 * f64::EPSILON } else { f32::EPSILON.into() }
    }

    pub(super) fn is_integer(self) -> bool {
        matches!(self, Self::Bits(_) | Self::Integer)
    }

    /// The first `depth` elements of these `rows` of one matrix.
    pub(super) fn lines(
        self,
        operand: &HostMatrix,
        batch: usize,
        rows: Range<usize>,
        depth: usize,
    ) -> Lines {
        let enter = |value| match self {
            Self::Bits(BitOp::SignDot) => 2.0 * value - 1.0,
            Self::Single(Single::Tf32) => tf32::round_from_f64(value).as_f64(),
            _ => value,
        };
        let mut reals = Vec::with_capacity(rows.len() * depth);
        for row in rows {
            reals.extend((0..depth).map(|k| enter(operand.get([batch, row, k]))));
        }
        Lines::new(reals, depth)
    }

    /// Of the one line of `a` with this line of `b`.
    pub(super) fn sum(self, a: &Lines, b: &Lines, line: usize) -> Sum {
        let (depth, line) = (a.depth, line * b.depth..(line + 1) * b.depth);
        // The low halves of larger ones are not zero, and their product is left out.
        let fits = |&(a, b): &(f64, f64)| self != Self::Single(Single::Split) || a.max(b) <= 2048.0;
        let largest = a.largest_whole.zip(b.largest_whole).filter(fits);
        if self.is_integer() || largest.is_some_and(|(a, b)| self.holds_any_sum(a, b, depth)) {
            let pairs = a.integers.iter().zip(&b.integers[line]);
            let pairs = pairs.map(|(&a, &b)| (i32::from(a), i32::from(b)));
            let sum: i64 = match self {
                Self::Bits(BitOp::Xor) => pairs.map(|(a, b)| i64::from(a ^ b)).sum(),
                _ => pairs.map(|(a, b)| i64::from(a * b)).sum(),
            };
            // It is below 2⁴⁷, so this is exact.
            return Sum { value: sum as f64, error: 0.0 };
        }

        let (a, b, is_whole) = (&a.reals, &b.reals[line], largest.is_some());
        let mut walk = Walk::default();
        a.iter().zip(b).for_each(|(a, b)| walk.add(a * b));
        if !walk.total.is_finite() {
            return Sum { value: walk.total, error: 0.0 };
        }
        let truncation = match self {
            Self::Float8 { is_fast, least_normals } => {
                short_accumulator_error(a, b, is_whole, is_fast, least_normals)
            }
            Self::Single(Single::Split) if !is_whole => {
                6.0 * self.epsilon() * a.iter().zip(b).map(|(a, b)| (a * b).abs()).sum::<f64>()
            }
            _ => 0.0,
        };
        let epsilon = self.epsilon();
        let is_exact = is_whole && truncation == 0.0 && walk.range() * epsilon <= 2.0;
        let rounding = depth as f64 * epsilon * (walk.range() + truncation);
        Sum { value: walk.total, error: if is_exact { 0.0 } else { truncation + rounding } }
    }

    /// Whether `depth` products of whole numbers up to `a` and `b` are summed exactly, both by the
    /// device and by [`Lines::integers`].
    fn holds_any_sum(self, a: f64, b: f64, depth: usize) -> bool {
        let short_run = match self {
            Self::Float8 { is_fast: true, .. } => depth,
            Self::Float8 { is_fast: false, .. } => depth.min(RUN),
            _ => 0,
        };
        a.max(b) <= i16::MAX.into()
            && a * b * depth as f64 * f64::from(f32::EPSILON) <= 2.0
            && a * b * short_run as f64 * SHORT_EPSILON < 2.0
    }
}

/// The most that an fp8 tensor core's truncations can lose.
///
/// Each product that is not zero loses less than the last place of the largest term beside it, and
/// so does the running sum, twice for every 16 products.
fn short_accumulator_error(
    a: &[f64],
    b: &[f64],
    is_whole: bool,
    is_fast: bool,
    [least_a, least_b]: [f64; 2],
) -> f64 {
    let (mut error, mut walk) = (0.0, Walk::default());
    for (a, b) in a.chunks(RUN).zip(b.chunks(RUN)) {
        let inherited = if is_fast { error } else { 0.0 };
        if !is_fast {
            walk = Walk::default();
        }
        let (mut truncations, mut largest) = (2 * a.len().div_ceil(16), 0.0f64);
        for (a, b) in a.iter().zip(b).filter(|&(a, b)| a * b != 0.0) {
            walk.add(a * b);
            truncations += 1;
            // A subnormal factor is aligned by the exponent that it is stored with.
            largest = largest.max(a.abs().max(least_a) * b.abs().max(least_b));
        }
        let largest = largest.max(walk.range() + inherited);
        if !is_whole || largest * SHORT_EPSILON >= 2.0 {
            // The run's own errors, of at most 144 last places, add less than a 32nd to its terms.
            error += truncations as f64 * SHORT_EPSILON * leading_place(largest * 33.0 / 32.0);
        }
    }
    error
}

/// The greatest power of two that is not above `magnitude`, or zero for zero.
fn leading_place(magnitude: f64) -> f64 {
    f64::from_bits(magnitude.to_bits() & f64::INFINITY.to_bits())
}

/// A sum of products, and the extremes that it passed through.
#[derive(Clone, Copy, Default)]
struct Walk {
    total: f64,
    least: f64,
    most: f64,
}

impl Walk {
    fn add(&mut self, product: f64) {
        self.total += product;
        self.least = if self.total < self.least { self.total } else { self.least };
        self.most = if self.total > self.most { self.total } else { self.most };
    }

    /// The largest magnitude of a sum of consecutive products.
    fn range(&self) -> f64 {
        self.most - self.least
    }
}
