//! Weights of 4 or 8 bits, for activations of 16.

mod grouping;
mod prepare;
mod scheme;
mod stored;

pub use scheme::Scheme;
pub use stored::{StoredTensor, StoredWeight};

use crate::{
    argument::Argument,
    error::{Error, Result},
    multiplicand::Multiplicand,
};
use falchion_arch::GlobalPtr;
use falchion_array::{Layout, Shape};
use falchion_gemm_kernel::{
    host::{MAX_EXTENT, Storage, View},
    quantised::{BandTarget, Bands, Codes, ExpandParams, Format, MAX_QUANTISED_COLUMNS},
};
use falchion_numeric::{Element, ElementType};
use falchion_runtime::{AnyMatrix, Encoder, Matrix, MatrixRef, Submission};
use std::{fmt, num::NonZeroU32};

const FLOATS: &[ElementType] = &[ElementType::F16, ElementType::Bf16, ElementType::F32];

/// A matrix on a device, or a batch of them, as codes of 4 or 8 bits with a scale for each group of columns.
///
/// Its rows run along k, so it is A, or its [transpose](Self::t) is B. The other operand is `half_t` or `bf16`. Each
/// code is decoded to that type in registers, so no decoded copy is ever made.
///
/// ```
/// use falchion_gemm_device::{Codes, Gemm, QuantisedMatrix, Scheme};
/// use falchion_numeric::bf16;
///
/// let device = falchion_runtime::Device::emulator();
/// let floats = device.upload(&[14.0f32, -4.2, 0.3], (1, 3))?;
/// let weights = QuantisedMatrix::quantise(&floats, Scheme::new(Codes::Int4))?;
/// assert_eq!(weights.view().expand::<f32>()?.download()?, [14.0, -4.0, 0.0]);
///
/// let (x, mut y) = (device.upload(&[bf16::ONE; 3], (1, 3))?, device.zeros::<f32>((1, 1))?);
/// Gemm::new(&x, weights.t()).run(&mut y)?;
/// assert_eq!(y.download()?, [10.0]);
/// # Ok::<(), falchion_gemm_device::Error>(())
/// ```
#[derive(Debug)]
pub struct QuantisedMatrix {
    words: Matrix<u64>,
    layout: QuantisedLayout,
}

/// What the words of a [`QuantisedMatrix`] hold. How they hold it is private, and may change between releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QuantisedLayout {
    shape: Shape,
    format: Format,
    /// The columns, and those that pad the groups of a matrix that is reordered.
    places: usize,
}

/// A [`QuantisedMatrix`], or its transpose.
#[derive(Clone, Copy, Debug)]
pub struct QuantisedRef<'a> {
    words: MatrixRef<'a, u64>,
    layout: QuantisedLayout,
    is_transposed: bool,
}

impl QuantisedLayout {
    fn check(shape: Shape) -> Result<Shape> {
        let rows = shape.batch.max(1).saturating_mul(shape.rows.max(1));
        let is_small = shape.columns <= MAX_QUANTISED_COLUMNS && rows <= MAX_EXTENT;
        is_small.then_some(shape).ok_or(Error::TooLargeToQuantise { found: shape })
    }

    /// The extents of the values.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// What they are stored as.
    pub fn codes(&self) -> Codes {
        self.format.codes
    }

    /// How many words they take.
    pub fn words(&self) -> usize {
        self.band_words() + if self.format.is_reordered { self.places / 2 } else { 0 }
    }

    fn bands(&self) -> Bands {
        Bands::new(self.format, self.places)
    }

    fn band_words(&self) -> usize {
        let Shape { batch, rows, columns } = self.bands().words(self.shape);
        batch * rows * columns
    }

    /// For words at this `address`, unless there is no value.
    fn target(&self, address: u64) -> Option<BandTarget> {
        let order = address + 8 * self.band_words() as u64;
        Some(BandTarget {
            start: GlobalPtr::new(address),
            order: GlobalPtr::new(if self.format.is_reordered { order } else { 0 }),
            bands: self.bands(),
            rows: NonZeroU32::new(self.shape.rows as u32).filter(|_| !self.shape.is_empty())?,
            places: self.places as u32,
        })
    }
}

impl fmt::Display for QuantisedLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.shape, self.format)
    }
}

impl QuantisedMatrix {
    /// Its extents, its codes and its size.
    pub fn layout(&self) -> QuantisedLayout {
        self.layout
    }

    /// The extents of its values.
    pub fn shape(&self) -> Shape {
        self.layout.shape
    }

    /// All of it, as an A.
    pub fn view(&self) -> QuantisedRef<'_> {
        QuantisedRef { words: self.words.view(), layout: self.layout, is_transposed: false }
    }

    /// Its transpose, as a B.
    pub fn t(&self) -> QuantisedRef<'_> {
        self.view().t()
    }

    /// Its one row of words, for a framework that keeps or moves them. [`QuantisedRef::new`] takes them back.
    pub fn into_words(self) -> Matrix<u64> {
        self.words
    }
}

impl<'a> QuantisedRef<'a> {
    /// The matrix whose [words](QuantisedMatrix::into_words) these are, or a copy of them that starts on 16 bytes.
    pub fn new(words: MatrixRef<'a, u64>, layout: QuantisedLayout) -> Result<Self> {
        let (found, needed) = (words.shape(), layout.words());
        let is_whole =
            found == (1, needed).into() && (needed < 2 || words.layout().strides().column == 1);
        match is_whole && words.region().address().is_multiple_of(16) {
            true => Ok(Self { words, layout, is_transposed: false }),
            false => Err(Error::WrongWords { found, needed }),
        }
    }

    /// The extents of its values.
    pub fn shape(&self) -> Shape {
        if self.is_transposed { self.layout.shape.transposed() } else { self.layout.shape }
    }

    /// The transpose of each matrix.
    #[must_use]
    pub fn t(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    /// The values of the matrix, whether or not this is its transpose, as `half_t`, `bf16` or `f32`. It waits for them.
    pub fn expand<T: Element>(&self) -> Result<Matrix<T>> {
        Ok(self.expand_to(T::TYPE)?.downcast()?)
    }

    /// The same for an `element` type that is known only at run time.
    pub fn expand_to(&self, element: ElementType) -> Result<AnyMatrix> {
        if !FLOATS.contains(&element) {
            return Err(Error::NoQuantisedForm { found: element, needed: FLOATS });
        }
        let (device, shape, words) = (self.words.device(), self.layout.shape, self.words.region());
        let dense = device.zeros_of(element, shape)?;
        if let Some(quantised) = self.layout.target(words.address()) {
            let (function, values) =
                (device.load(&falchion_kernels::expand_quantised)?, dense.view().region());
            let (dense, columns) = (GlobalPtr::new(values.address()), shape.columns as u32);
            let (params, blocks) = (
                ExpandParams { quantised, dense, columns, element },
                quantised.blocks(shape.batch as u32),
            );
            // SAFETY: it reads the words, and writes the values, which nothing else has yet.
            let encode = |it: &Encoder| unsafe { function.encode(it, [blocks, 1, 1], &params) };
            Submission::new(device).read(words).write(values).run(encode)?;
        }
        Ok(dense)
    }
}

impl<'a> From<QuantisedRef<'a>> for Multiplicand<'a> {
    fn from(QuantisedRef { words, layout, is_transposed }: QuantisedRef<'a>) -> Self {
        let (region, shape) = (words.region(), Shape { columns: layout.places, ..layout.shape });
        let view = View {
            storage: Storage::Quantised(layout.format),
            ..View::dense(region.address(), Layout::row_major(shape), ElementType::U64)
        };
        let view = if is_transposed { view.transposed() } else { view };
        let operand = Self::one_way(Argument::of(region, view), is_transposed);
        operand.with_columns(layout.shape.columns)
    }
}

impl<'a> From<&'a QuantisedMatrix> for Multiplicand<'a> {
    fn from(matrix: &'a QuantisedMatrix) -> Self {
        matrix.view().into()
    }
}

/// The two operands as a kernel takes them, each with k along its rows. The `weight` is decoded to the type of
/// the `activations`, whose columns follow its own.
pub(crate) fn pair(weight: View, activations: View) -> [View; 2] {
    let (shape, layout) = (weight.layout.shape(), activations.layout);
    let activations = match weight.storage {
        Storage::Quantised(format) if format.is_reordered => {
            let words = QuantisedLayout { shape, format, places: shape.columns }.band_words();
            let (order, columns) =
                (weight.address + 8 * words as u64, layout.shape().columns as u32);
            let strides = [layout.strides().row, layout.strides().column];
            let layout = layout.with_matrices([layout.shape().rows, shape.columns], strides);
            View { layout, storage: Storage::Gathered { order, columns }, ..activations }
        }
        _ => activations,
    };
    [View { element: activations.element, ..weight }, activations]
}
