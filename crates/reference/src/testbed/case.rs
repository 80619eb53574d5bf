//! The description of one GEMM to run and check.

use super::{Fill, Placement, Side};
use falchion_gemm_device::{Activation, BitOp, Choice, Coefficient, Schedule, Tiling, Triangle};
use falchion_numeric::{Complex, ElementType};

/// Factors or a bias in device memory: their type, and what each matrix of the batch gets.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Factors<'a> {
    /// One for all its elements.
    PerTensor(ElementType, Fill<'a>),
    /// One for each row.
    PerRow(ElementType, Fill<'a>),
    /// One for each column.
    PerColumn(ElementType, Fill<'a>),
}

/// What some [`Factors`] stand for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Role {
    Alpha,
    Beta,
    RowScales,
    ColumnScales,
    Bias,
}

impl Role {
    pub(super) const ALL: [Self; 5] =
        [Self::Alpha, Self::Beta, Self::RowScales, Self::ColumnScales, Self::Bias];
}

/// One GEMM to run and check.
///
/// Every buffer has guard elements at both ends. Those of the inputs, and all their padding, hold
/// what would show in D if it were read: NaN, a large integer, or random bits. Those of D must come
/// back unchanged.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Case<'a> {
    pub(super) extents: [usize; 3],
    pub(super) batch: usize,
    pub(super) fills: [Fill<'a>; 2],
    pub(super) placements: [Placement; 3],
    pub(super) sparse: Option<Side>,
    /// With no placement, C is D.
    pub(super) c: Option<(Fill<'a>, Option<Placement>)>,
    pub(super) c_type: Option<ElementType>,
    pub(super) alpha: Complex<f64>,
    pub(super) beta: Complex<f64>,
    pub(super) conjugates: [bool; 2],
    pub(super) triangle: Option<Triangle>,
    /// By [`Role`].
    pub(super) factors: [Option<Factors<'a>>; Role::ALL.len()],
    pub(super) activation: Option<Activation>,
    pub(super) limits: Option<[f64; 2]>,
    pub(super) kernel: Option<&'a str>,
    pub(super) schedule: Option<Schedule>,
    pub(super) tiling: Option<Tiling>,
    pub(super) choice: Option<&'a Choice>,
    pub(super) bit_op: Option<BitOp>,
    pub(super) rounds_to_tf32: bool,
    pub(super) accumulates_fast: bool,
    pub(super) is_fast_f32: bool,
    pub(super) seed: u64,
}

impl<'a> Case<'a> {
    /// D = A·B on small integers, with A and D row-major and B column-major.
    pub fn new(m: usize, n: usize, k: usize) -> Self {
        Self {
            extents: [m, n, k],
            batch: 1,
            fills: [Fill::SmallIntegers; 2],
            placements: [Placement::ROWS, Placement::COLUMNS, Placement::ROWS],
            sparse: None,
            c: None,
            c_type: None,
            alpha: Complex::ONE,
            beta: Complex::ZERO,
            conjugates: [false; 2],
            triangle: None,
            factors: [None; Role::ALL.len()],
            activation: None,
            limits: None,
            kernel: None,
            schedule: None,
            tiling: None,
            choice: None,
            bit_op: None,
            rounds_to_tf32: false,
            accumulates_fast: false,
            is_fast_f32: false,
            seed: 0,
        }
    }

    /// With this many matrices.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// With these values in A and B.
    pub fn fill(self, a: Fill<'a>, b: Fill<'a>) -> Self {
        Self { fills: [a, b], ..self }
    }

    /// With A, B and D placed so.
    pub fn place(self, a: Placement, b: Placement, d: Placement) -> Self {
        Self { placements: [a, b, d], ..self }
    }

    /// With this operand 2:4 sparse along k, and compressed from where it is placed.
    pub fn sparse(self, side: Side) -> Self {
        Self { sparse: Some(side), ..self }
    }

    /// With A conjugated, or B, or both.
    pub fn conjugate(self, a: bool, b: bool) -> Self {
        Self { conjugates: [a, b], ..self }
    }

    /// With only this triangle of D written.
    pub fn triangle(self, triangle: Triangle) -> Self {
        Self { triangle: Some(triangle), ..self }
    }

    /// With split products allowed for `f32` operands.
    pub fn fast_f32(self) -> Self {
        Self { is_fast_f32: true, ..self }
    }

    /// With A·B scaled.
    pub fn alpha(self, alpha: impl Coefficient) -> Self {
        Self { alpha: alpha.to_complex(), ..self }
    }

    /// With `beta` times a C of its own.
    pub fn c(self, beta: impl Coefficient, fill: Fill<'a>, placement: Placement) -> Self {
        Self { beta: beta.to_complex(), c: Some((fill, Some(placement))), ..self }
    }

    /// With a C of its own in this type, not in D's.
    pub fn c_type(self, element: ElementType) -> Self {
        Self { c_type: Some(element), ..self }
    }

    /// With `beta` times a C that is D itself.
    pub fn accumulate(self, beta: impl Coefficient, fill: Fill<'a>) -> Self {
        Self { beta: beta.to_complex(), c: Some((fill, None)), ..self }
    }

    /// With these in place of alpha.
    pub fn alpha_from(self, factors: Factors<'a>) -> Self {
        self.with(Role::Alpha, factors)
    }

    /// With these in place of beta.
    pub fn beta_from(self, factors: Factors<'a>) -> Self {
        self.with(Role::Beta, factors)
    }

    /// With these as the row scales.
    pub fn row_scales(self, factors: Factors<'a>) -> Self {
        self.with(Role::RowScales, factors)
    }

    /// With these as the column scales.
    pub fn column_scales(self, factors: Factors<'a>) -> Self {
        self.with(Role::ColumnScales, factors)
    }

    /// With this bias.
    pub fn bias(self, bias: Factors<'a>) -> Self {
        self.with(Role::Bias, bias)
    }

    /// With this activation.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// With the result kept from `least` to `most`.
    pub fn clamp(self, least: f64, most: f64) -> Self {
        Self { limits: Some([least, most]), ..self }
    }

    /// On the kernel of this name.
    pub fn kernel(self, name: &'a str) -> Self {
        Self { kernel: Some(name), ..self }
    }

    /// With its tiles shared out in this way.
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule: Some(schedule), ..self }
    }

    /// With this tiling, if its kernel is dynamic.
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling: Some(tiling), ..self }
    }

    /// With the kernel, tiling, schedule and orientation of this choice, whatever else is given.
    pub fn choice(self, choice: &'a Choice) -> Self {
        Self { choice: Some(choice), ..self }
    }

    /// With 1-bit operands combined in this way.
    pub fn bit_op(self, bit_op: BitOp) -> Self {
        Self { bit_op: Some(bit_op), ..self }
    }

    /// With `f32` operands rounded to tf32.
    pub fn tf32(self) -> Self {
        Self { rounds_to_tf32: true, ..self }
    }

    /// With the sums of fp8 operands allowed to stay in the tensor core.
    pub fn fast_accumulation(self) -> Self {
        Self { accumulates_fast: true, ..self }
    }

    /// With other random values.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    fn with(mut self, role: Role, factors: Factors<'a>) -> Self {
        self.factors[role as usize] = Some(factors);
        self
    }
}
