//! Prepares the conversions between dense and 2:4 sparse matrices.

use super::{
    convert::{SparseParams, THREADS},
    format::{Format, STEP_SLICES},
};
use crate::batch::BatchStrides;
use core::num::NonZeroU32;
use falchion_arch::{GlobalPtr, sparse::ROWS};
use falchion_array::{Layout, Shape, Strides};
use falchion_numeric::ElementType;

/// The longest row of a sparse matrix, whose band is then still shorter than 4 GiB.
pub const MAX_SPARSE_COLUMNS: usize = 1 << 27;
/// The largest sparse matrix, whose slices are still counted in 32 bits.
pub const MAX_SPARSE_BYTES: usize = 1 << 40;

/// The storage of a batch of matrices that are 2:4 sparse along their rows.
#[derive(Clone, Copy, Debug)]
pub struct Bands {
    format: Format,
    /// Of the bands, as rows of 64-bit words.
    words: Shape,
}

impl Bands {
    /// For matrices of this `shape`, of at most [`MAX_SPARSE_COLUMNS`], and a
    /// [sparse](crate::SparseElement) `element`.
    pub fn new(shape: Shape, element: ElementType) -> Self {
        let format = Format { element_bytes: element.bits() as u32 / 8 };
        let steps = shape.columns.div_ceil((STEP_SLICES * format.depth()) as usize);
        let (rows, columns) =
            (shape.rows.div_ceil(ROWS as usize), steps * format.step_words() as usize);
        Self { format, words: Shape { batch: shape.batch, rows, columns } }
    }

    /// The shape of a row-major matrix of `u64` that holds them.
    pub fn words(&self) -> Shape {
        self.words
    }

    /// The parameters and blocks that compress to `address` the dense matrix of this layout and type
    /// that lies at `dense`, or expand it back. It is not empty, and the bands are at most [`MAX_SPARSE_BYTES`].
    pub fn prepare(
        &self,
        (dense, layout, element): (u64, Layout, ElementType),
        address: u64,
        first_loss: Option<u64>,
    ) -> (SparseParams, u32) {
        let (shape, Strides { row, column, .. }) = (layout.shape(), layout.strides());
        let per_band = self.words.columns * 8 / self.format.slice_bytes() as usize;
        let slices = (self.words.batch * self.words.rows * per_band) as u32;
        let count = |count: usize| NonZeroU32::new(count as u32).unwrap_or(NonZeroU32::MIN);
        let params = SparseParams {
            dense: GlobalPtr::new(dense),
            sparse: GlobalPtr::new(address),
            batch_strides: BatchStrides::of(layout, |stride| stride as u64),
            strides: [row, column].map(|stride| stride as u64),
            first_loss: GlobalPtr::new(first_loss.unwrap_or(0)),
            rows: shape.rows as u32,
            columns: shape.columns as u32,
            bands_per_matrix: count(self.words.rows),
            slices_per_band: count(per_band),
            slices,
            element,
        };
        (params, slices.div_ceil(THREADS / self.format.threads_per_slice()))
    }
}
