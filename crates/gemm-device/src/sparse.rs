//! 2:4 sparse matrices.

use crate::{
    argument::Argument,
    error::{Error, Result},
    multiplicand::Multiplicand,
};
use falchion_arch::Entry;
use falchion_array::{Layout, Shape};
use falchion_gemm_kernel::{
    host::{MAX_EXTENT, Storage, View},
    sparse::{Bands, MAX_SPARSE_BYTES, MAX_SPARSE_COLUMNS, SparseElement, SparseParams},
};
use falchion_kernels::{compress_8, compress_16, expand_8, expand_16};
use falchion_numeric::ElementType;
use falchion_runtime::{
    AnyElement, AnyMatrix, AnyMatrixRef, Device, Matrix, MatrixRef, Region, Submission,
};
use std::marker::PhantomData;

/// A matrix on a device, or a batch of them, in which each group of four elements along a row has at
/// most two that are not zero. A short last group counts as padded with zeros.
///
/// It takes 9/16 of the dense matrix's memory, or 5/8 for 8-bit types, and tensor cores multiply it
/// faster. How it is stored is private, and may change between releases. Its rows run along k, so
/// it is A, or its [transpose](Self::t) is B. Most of its zeros are never multiplied, so an infinity
/// or NaN opposite one may or may not reach D.
///
/// ```
/// use falchion_gemm_device::{Gemm, SparseMatrix};
///
/// let device = falchion_runtime::Device::emulator();
/// let dense = device.upload(&[1i8, -5, 3, 2, 7], (1, 5))?;
/// assert!(SparseMatrix::compress(&dense).is_err());
/// let weights = SparseMatrix::prune(&dense)?;
/// assert_eq!(weights.expand()?.download()?, [0, -5, 3, 0, 7]);
///
/// let (x, mut y) = (device.upload(&[1i8; 5], (1, 5))?, device.zeros::<i32>((1, 1))?);
/// Gemm::new(&x, weights.t()).run(&mut y)?;
/// assert_eq!(y.download()?, [5]);
/// # Ok::<(), falchion_gemm_device::Error>(())
/// ```
#[derive(Debug)]
pub struct SparseMatrix<T> {
    words: Matrix<u64>,
    shape: Shape,
    element: ElementType,
    typed: PhantomData<T>,
}

/// A [`SparseMatrix`], or its transpose.
#[derive(Clone, Copy, Debug)]
pub struct SparseRef<'a, T> {
    matrix: &'a SparseMatrix<T>,
    is_transposed: bool,
}

impl<T: SparseElement> SparseMatrix<T> {
    /// Compresses `dense` on its device, and waits for that. It may have any layout.
    ///
    /// If it is not 2:4 sparse, the error names the first group that has too many values.
    pub fn compress<'a>(dense: impl Into<MatrixRef<'a, T>>) -> Result<Self> {
        Self::compressed(dense.into().erase())
    }

    /// As [`compress`](Self::compress), keeping the two largest magnitudes of each group. A tie goes
    /// to the lower column, and a NaN counts as largest.
    pub fn prune<'a>(dense: impl Into<MatrixRef<'a, T>>) -> Result<Self> {
        Self::keep_largest(dense.into().erase(), None)
    }

    /// The same matrix with its zeros written out.
    pub fn expand(&self) -> Result<Matrix<T>> {
        Ok(self.expanded()?.downcast()?)
    }
}

/// The same for an element type that is known only at run time.
impl SparseMatrix<AnyElement> {
    /// As [`compress`](Self::compress).
    pub fn compress_any(dense: AnyMatrixRef) -> Result<Self> {
        Self::compressed(dense)
    }

    /// As [`prune`](Self::prune).
    pub fn prune_any(dense: AnyMatrixRef) -> Result<Self> {
        Self::keep_largest(dense, None)
    }

    /// As [`expand`](Self::expand).
    pub fn expand_any(&self) -> Result<AnyMatrix> {
        self.expanded()
    }
}

impl<T> SparseMatrix<T> {
    fn compressed(dense: AnyMatrixRef) -> Result<Self> {
        let no_loss = [u64::MAX];
        let mut first_loss = dense.device().upload(&no_loss, (1, 1))?;
        let sparse = Self::keep_largest(dense, Some(first_loss.view_mut().region()))?;
        let (index, Shape { rows, columns, .. }) = (first_loss.download()?, dense.shape());
        if index == no_loss {
            return Ok(sparse);
        }
        let (line, column) = (index[0] as usize / columns, index[0] as usize % columns);
        Err(Error::NotSparse { batch: line / rows, row: line % rows, column })
    }

    fn keep_largest(dense: AnyMatrixRef, first_loss: Option<Region>) -> Result<Self> {
        use ElementType::{Bf16, E4m3, E5m2, F16, S8, U8};
        const TYPES: &[ElementType] = &[F16, Bf16, S8, U8, E4m3, E5m2];
        let (shape, element) = (dense.shape(), dense.element());
        if !TYPES.contains(&element) {
            return Err(Error::NoSparseForm { found: element, needed: TYPES });
        }
        let too_large = Error::TooLargeToCompress { found: shape };
        if shape.columns > MAX_SPARSE_COLUMNS || shape.rows.max(shape.batch) > MAX_EXTENT {
            return Err(too_large);
        }
        let words = Bands::new(shape, element).words();
        if words.elements().is_none_or(|words| words > MAX_SPARSE_BYTES / size_of::<u64>()) {
            return Err(too_large);
        }
        let sparse =
            Self { words: dense.device().zeros(words)?, shape, element, typed: PhantomData };
        let mut submission = Submission::new(dense.device());
        submission.read(dense.region()).write(sparse.words.view().region());
        first_loss.into_iter().for_each(|word| _ = submission.write(word));
        let kernel = if element.bits() == 8 { &compress_8 } else { &compress_16 };
        // SAFETY: it reads `dense`, and writes `first_loss` and the words, which nothing else has yet.
        unsafe { sparse.convert(&submission, kernel, dense, first_loss) }?;
        drop(submission);
        Ok(sparse)
    }

    fn expanded(&self) -> Result<AnyMatrix> {
        let dense = self.device().zeros_of(self.element, self.shape)?;
        let kernel = if self.element.bits() == 8 { &expand_8 } else { &expand_16 };
        let (words, elements) = (self.words.view().region(), dense.view().region());
        // SAFETY: it reads the words, and writes `dense`, which nothing else has yet.
        unsafe {
            self.convert(
                Submission::new(self.device()).read(words).write(elements),
                kernel,
                dense.view(),
                None,
            )
        }?;
        Ok(dense)
    }

    /// Runs `kernel` between this and `dense`, which has its shape and type, and waits for it.
    ///
    /// # Safety
    /// `submission` names both sides and `first_loss`, and the kernel may write what it writes.
    unsafe fn convert(
        &self,
        submission: &Submission,
        kernel: &'static Entry<SparseParams>,
        dense: AnyMatrixRef,
        first_loss: Option<Region>,
    ) -> Result<()> {
        if self.shape.is_empty() {
            return Ok(());
        }
        let (bands, words) = (Bands::new(self.shape, self.element), self.words.view().region());
        let first_loss = first_loss.map(|word| word.address());
        // The kernel finds offsets for its padding too, where an unused stride could overflow.
        let dense = Argument::new(dense).view;
        let (params, blocks) = bands.prepare(
            (dense.address, dense.essential_layout(), dense.element),
            words.address(),
            first_loss,
        );
        let function = self.device().load(kernel)?;
        // SAFETY: the parameters were prepared from the memory that the submission names.
        Ok(submission
            .run(|encoder| unsafe { function.encode(encoder, [blocks, 1, 1], &params) })?)
    }

    fn device(&self) -> &Device {
        self.words.view().device()
    }

    /// Its extents, zeros and all.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// All of it, as an A.
    pub fn view(&self) -> SparseRef<'_, T> {
        SparseRef { matrix: self, is_transposed: false }
    }

    /// Its transpose, as a B.
    pub fn t(&self) -> SparseRef<'_, T> {
        self.view().t()
    }
}

impl<'a, T> SparseRef<'a, T> {
    /// Its extents, zeros and all.
    pub fn shape(&self) -> Shape {
        if self.is_transposed { self.matrix.shape.transposed() } else { self.matrix.shape }
    }

    /// The transpose of each matrix.
    #[must_use]
    pub fn t(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }
}

impl<'a, T> From<SparseRef<'a, T>> for Multiplicand<'a> {
    fn from(sparse: SparseRef<'a, T>) -> Self {
        let (region, layout) =
            (sparse.matrix.words.view().region(), Layout::row_major(sparse.shape()));
        let view = View {
            storage: Storage::Sparse,
            ..View::dense(region.address(), layout, sparse.matrix.element)
        };
        Self::one_way(Argument::of(region, view), sparse.is_transposed)
    }
}

impl<'a, T> From<&'a SparseMatrix<T>> for Multiplicand<'a> {
    fn from(matrix: &'a SparseMatrix<T>) -> Self {
        matrix.view().into()
    }
}
