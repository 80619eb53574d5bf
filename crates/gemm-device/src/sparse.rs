//! 2:4 sparse matrices.

use crate::{Error, Multiplicand, arguments::Argument, error::Result};
use falchion_arch::Entry;
use falchion_array::{Layout, Shape};
use falchion_gemm_kernel::{
    SparseElement, SparseParams,
    host::{Bands, MAX_EXTENT, MAX_SPARSE_BYTES, MAX_SPARSE_COLUMNS, View},
};
use falchion_kernels::{compress_8, compress_16, expand_8, expand_16};
use falchion_runtime::{Device, Matrix, MatrixRef};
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
    element: PhantomData<T>,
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
        let (dense, no_loss) = (dense.into(), [u64::MAX]);
        let first_loss = dense.device().upload(&no_loss, (1, 1))?;
        let sparse = Self::keep_largest(dense, Some(first_loss.view().address()))?;
        let (index, Shape { rows, columns, .. }) = (first_loss.download()?, dense.shape());
        if index == no_loss {
            return Ok(sparse);
        }
        let (line, column) = (index[0] as usize / columns, index[0] as usize % columns);
        Err(Error::NotSparse { batch: line / rows, row: line % rows, column })
    }

    /// As [`compress`](Self::compress), keeping the two largest magnitudes of each group. A tie goes
    /// to the lower column, and a NaN counts as largest.
    pub fn prune<'a>(dense: impl Into<MatrixRef<'a, T>>) -> Result<Self> {
        Self::keep_largest(dense.into(), None)
    }

    fn keep_largest(dense: MatrixRef<T>, first_loss: Option<u64>) -> Result<Self> {
        let shape = dense.shape();
        let too_large = Error::TooLargeToCompress { found: shape };
        if shape.columns > MAX_SPARSE_COLUMNS || shape.rows.max(shape.batch) > MAX_EXTENT {
            return Err(too_large);
        }
        let words = Bands::new(shape, T::TYPE).words();
        if words.elements().is_none_or(|words| words > MAX_SPARSE_BYTES / size_of::<u64>()) {
            return Err(too_large);
        }
        let sparse = Self { words: dense.device().zeros(words)?, shape, element: PhantomData };
        let kernel = if size_of::<T>() == 1 { &compress_8 } else { &compress_16 };
        // SAFETY: it only reads `dense`, and nothing else has the words yet.
        unsafe { sparse.convert(kernel, dense, first_loss) }?;
        Ok(sparse)
    }

    /// The same matrix with its zeros written out.
    pub fn expand(&self) -> Result<Matrix<T>> {
        let dense = self.device().zeros(self.shape)?;
        let kernel = if size_of::<T>() == 1 { &expand_8 } else { &expand_16 };
        // SAFETY: it only reads the words, and nothing else has `dense` yet.
        unsafe { self.convert(kernel, dense.view(), None) }?;
        Ok(dense)
    }

    /// Runs `kernel` between this and `dense`, which has its shape, and waits for it.
    ///
    /// # Safety
    /// The kernel may write the side that it writes, and `first_loss` is a live word.
    unsafe fn convert(
        &self,
        kernel: &'static Entry<SparseParams>,
        dense: MatrixRef<T>,
        first_loss: Option<u64>,
    ) -> Result<()> {
        if self.shape.is_empty() {
            return Ok(());
        }
        let (bands, address) = (Bands::new(self.shape, T::TYPE), self.words.view().address());
        let (params, blocks) = bands.prepare(&Argument::new(dense).view, address, first_loss);
        let stream = self.device().default_stream();
        let function = self.device().load(kernel)?;
        // SAFETY: the caller's promise.
        unsafe {
            let launch = || function.launch(&stream, [blocks, 1, 1], &params);
            stream.in_order_of([dense.home()].into_iter(), launch)?;
        }
        Ok(stream.synchronize()?)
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

impl<'a, T: SparseElement> SparseRef<'a, T> {
    /// Its extents, zeros and all.
    pub fn shape(&self) -> Shape {
        if self.is_transposed { self.matrix.shape.transposed() } else { self.matrix.shape }
    }

    /// The transpose of each matrix.
    #[must_use]
    pub fn t(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    pub(crate) fn multiplicand(self) -> Multiplicand<'a> {
        let (address, layout) =
            (self.matrix.words.view().address(), Layout::row_major(self.shape()));
        let view = View { is_sparse: true, ..View::dense(address, layout, T::TYPE) };
        Multiplicand::one_way(
            Argument { view, ..Argument::new(self.matrix.words.view()) },
            self.is_transposed,
        )
    }
}
