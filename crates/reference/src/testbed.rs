//! Runs one GEMM on a device, in surroundings that expose a stray read or write.

use crate::{Expected, Mismatch, Operand, normal, small_integers};
use falchion_array::{Layout, Shape, Strides};
use falchion_gemm_device::{Error, Gemm};
use falchion_numeric::Float;
use falchion_runtime::{Device, DeviceError};

/// The elements before and after each matrix. It keeps the allocation's alignment.
const GUARD: usize = 256;
/// What D's buffer holds beforehand. It is exact in every type, and is no sum of integers.
const SENTINEL: f32 = -0.4375;

/// What a matrix holds.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Fill {
    /// This value throughout.
    Constant(f32),
    /// Random integers, with which the result must be exact.
    SmallIntegers,
    /// Random reals.
    Normal,
    /// What this gives for each matrix, row and column.
    With(fn([usize; 3]) -> f32),
}

/// Where a matrix lies in its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Placement {
    by_columns: bool,
    pitch: Option<usize>,
    strides: Option<Strides>,
    offset: usize,
    is_broadcast: bool,
}

impl Placement {
    /// Row-major, without gaps.
    pub const ROWS: Self =
        Self { by_columns: false, pitch: None, strides: None, offset: 0, is_broadcast: false };
    /// Column-major, without gaps.
    pub const COLUMNS: Self = Self { by_columns: true, ..Self::ROWS };

    /// With exactly these strides.
    pub fn strided(batch: usize, row: usize, column: usize) -> Self {
        Self { strides: Some(Strides { batch, row, column }), ..Self::ROWS }
    }

    /// With each row or column padded to a multiple of this many elements.
    pub fn padded_to(self, multiple: usize) -> Self {
        Self { pitch: Some(multiple), ..self }
    }

    /// Moved this many elements off its aligned address.
    pub fn offset(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// As one matrix for the whole batch.
    pub fn broadcast(self) -> Self {
        Self { is_broadcast: true, ..self }
    }

    fn layout(self, batch: usize, rows: usize, columns: usize) -> Layout {
        let shape = Shape { batch: if self.is_broadcast { 1 } else { batch }, rows, columns };
        if let Some(strides) = self.strides {
            return Layout::strided(shape, strides);
        }
        let lines = if self.by_columns { shape.transposed() } else { shape };
        let row = lines.columns.next_multiple_of(self.pitch.unwrap_or(1));
        let layout = Layout::strided(lines, Strides { batch: lines.rows * row, row, column: 1 });
        if self.by_columns { layout.transposed() } else { layout }
    }
}

/// Why a [`Case`] failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The GEMM was refused, or its kernel faulted.
    #[error(transparent)]
    Refused(#[from] Error),
    /// An element of D is wrong.
    #[error(transparent)]
    Wrong(#[from] Mismatch),
    /// The element this far from D's first is not part of D, and was written.
    #[error("the element at {0} from D's first is not part of D, and was overwritten")]
    Trampled(isize),
}

impl From<DeviceError> for Failure {
    fn from(error: DeviceError) -> Self {
        Self::Refused(error.into())
    }
}

/// One GEMM to run and check.
///
/// Every buffer has guard elements at both ends. Those of the inputs, and all their padding, hold
/// NaN, which would spread to D if it were read; those of D must come back unchanged.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Case<'a> {
    extents: [usize; 3],
    batch: usize,
    fills: [Fill; 2],
    placements: [Placement; 3],
    /// With no placement, C is D.
    c: Option<(Fill, Option<Placement>)>,
    alpha: f64,
    beta: f64,
    kernel: Option<&'a str>,
    rounds_to_tf32: bool,
    seed: u64,
}

impl<'a> Case<'a> {
    /// D = A·B on small integers, with A and D row-major and B column-major.
    pub fn new(m: usize, n: usize, k: usize) -> Self {
        Self {
            extents: [m, n, k],
            batch: 1,
            fills: [Fill::SmallIntegers; 2],
            placements: [Placement::ROWS, Placement::COLUMNS, Placement::ROWS],
            c: None,
            alpha: 1.0,
            beta: 0.0,
            kernel: None,
            rounds_to_tf32: false,
            seed: 0,
        }
    }

    /// With this many matrices.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// With these values in A and B.
    pub fn fill(self, a: Fill, b: Fill) -> Self {
        Self { fills: [a, b], ..self }
    }

    /// With A, B and D placed so.
    pub fn place(self, a: Placement, b: Placement, d: Placement) -> Self {
        Self { placements: [a, b, d], ..self }
    }

    /// With A·B scaled.
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// With `beta` times a C of its own, of D's type.
    pub fn c(self, beta: f64, fill: Fill, placement: Placement) -> Self {
        Self { beta, c: Some((fill, Some(placement))), ..self }
    }

    /// With `beta` times a C that is D itself.
    pub fn accumulate(self, beta: f64, fill: Fill) -> Self {
        Self { beta, c: Some((fill, None)), ..self }
    }

    /// On the kernel of this name.
    pub fn kernel(self, name: &'a str) -> Self {
        Self { kernel: Some(name), ..self }
    }

    /// With `f32` operands rounded to tf32.
    pub fn tf32(self) -> Self {
        Self { rounds_to_tf32: true, ..self }
    }

    /// With other random values.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Runs it with operands of type `T` and an output of type `D`, checks every element against
    /// the oracle, and returns D in row-major order.
    pub fn run<T: Float, D: Float>(&self, device: &Device) -> Result<Vec<D>, Failure> {
        let ([m, n, k], [place_a, place_b, place_d]) = (self.extents, self.placements);
        let a = self.guarded::<T>(0, place_a, [m, k], self.fills[0], f32::NAN);
        let b = self.guarded::<T>(1, place_b, [k, n], self.fills[1], f32::NAN);
        let (c, fill_d) = match self.c {
            Some((fill, None)) => (None, fill),
            Some((fill, Some(place))) => (
                Some(self.guarded::<D>(2, place, [m, n], fill, f32::NAN)),
                Fill::Constant(SENTINEL),
            ),
            None => (None, Fill::Constant(SENTINEL)),
        };
        let before = self.guarded::<D>(3, place_d, [m, n], fill_d, SENTINEL);

        let (on_a, on_b, mut on_d) = (a.upload(device)?, b.upload(device)?, before.upload(device)?);
        let on_c = c.as_ref().map(|c| c.upload(device)).transpose()?;
        let mut gemm =
            Gemm::new(on_a.view_as(a.start, a.layout)?, on_b.view_as(b.start, b.layout)?);
        let mut expected = Expected::new(a.operand(), b.operand()).alpha(self.alpha);
        if let Some((c, on_c)) = c.as_ref().zip(on_c.as_ref()) {
            gemm = gemm.c(on_c.view_as(c.start, c.layout)?);
            expected = expected.c(c.operand(), self.beta);
        } else if self.c.is_some() {
            gemm = gemm.accumulate();
            expected = expected.c(before.operand(), self.beta);
        }
        if self.rounds_to_tf32 {
            (gemm, expected) = (gemm.tf32(), expected.tf32());
        }
        gemm = self.kernel.map_or(gemm, |name| gemm.kernel(name));
        gemm.alpha(self.alpha)
            .beta(self.beta)
            .run(on_d.view_mut_as(before.start, before.layout)?)?;

        let mut after = Guarded { elements: on_d.download()?, ..before };
        expected.check(after.operand())?;
        let sentinel = D::round_from(SENTINEL);
        let take = |(_, index)| std::mem::replace(&mut after.elements[index], sentinel);
        let d = before.places().map(take).collect();
        match after.elements.iter().position(|&element| element != sentinel) {
            Some(index) => Err(Failure::Trampled(index as isize - before.start as isize)),
            None => Ok(d),
        }
    }

    fn guarded<T: Float>(
        &self,
        which: u64,
        placement: Placement,
        [rows, columns]: [usize; 2],
        fill: Fill,
        padding: f32,
    ) -> Guarded<T> {
        let (layout, start) =
            (placement.layout(self.batch, rows, columns), GUARD + placement.offset);
        let len = start + layout.span().expect("the case fits memory") + GUARD;
        let random = match fill {
            Fill::SmallIntegers => small_integers(len, 4 * self.seed + which),
            Fill::Normal => normal(len, 4 * self.seed + which),
            Fill::Constant(_) | Fill::With(_) => Vec::new(),
        };
        let mut buffer = Guarded { elements: vec![T::round_from(padding); len], start, layout };
        for (at, index) in buffer.places() {
            buffer.elements[index] = match fill {
                Fill::Constant(value) => T::round_from(value),
                Fill::With(value) => T::round_from(value(at)),
                Fill::SmallIntegers | Fill::Normal => random[index],
            };
        }
        buffer
    }
}

/// A host buffer, with a matrix somewhere inside.
struct Guarded<T> {
    elements: Vec<T>,
    start: usize,
    layout: Layout,
}

impl<T: Float> Guarded<T> {
    /// Each element's position and its index in the buffer, in row-major order.
    fn places(&self) -> impl Iterator<Item = ([usize; 3], usize)> + use<T> {
        let (start, layout, Shape { batch, rows, columns }) =
            (self.start, self.layout, self.layout.shape());
        (0..batch * rows).flat_map(move |line| {
            let (batch, row) = (line / rows, line % rows);
            (0..columns).map(move |column| {
                ([batch, row, column], start + layout.offset(batch, row, column))
            })
        })
    }

    fn operand(&self) -> Operand<'_> {
        Operand::new(&self.elements[self.start..], self.layout)
    }

    fn upload(&self, device: &Device) -> Result<falchion_runtime::Matrix<T>, DeviceError> {
        device.upload(&self.elements, (1, self.elements.len()))
    }
}
