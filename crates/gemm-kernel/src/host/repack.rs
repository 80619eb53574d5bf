//! Prepares the copy of an operand that a main loop cannot read where it lies.

use super::View;
use crate::{Repack, RepackParams, repack::VECTOR};
use core::num::NonZeroU32;
use falchion_arch::{GlobalPtr, Kernel};
use falchion_array::{Layout, Shape, Strides};

/// The largest copy, whose vectors are still counted in 32 bits.
pub const MAX_REPACKED_BYTES: usize = 1 << 35;

/// The layout of an operand's aligned copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Repacking {
    /// The copy keeps the source's major, so that both are walked along memory.
    by_columns: bool,
    /// Of the lines, as rows. A matrix that serves the whole batch is copied once.
    shape: Shape,
    pitch: usize,
}

impl Repacking {
    /// For a source that is not empty.
    pub fn of(source: &View) -> Self {
        let by_columns = source.runs_down_columns() || source.layout.shape().columns == 1;
        let lines = if by_columns { source.transposed() } else { *source };
        let mut shape = lines.layout.shape();
        if lines.strides().batch == 0 {
            shape.batch = 1;
        }
        // Lines that start on a cache line load faster, and long ones can afford the padding.
        let multiple = if shape.columns >= 512 { 8 * VECTOR } else { VECTOR };
        Self { by_columns, shape, pitch: shape.columns.next_multiple_of(multiple) }
    }

    /// The size of the copy, saturating.
    pub fn bytes(&self) -> usize {
        let elements = Shape { columns: self.pitch, ..self.shape }.elements();
        elements.map_or(usize::MAX, |elements| elements.saturating_mul(size_of::<u16>()))
    }

    /// The view of the copy of `source` at `address`.
    pub fn copy(&self, source: &View, address: u64) -> View {
        let strides = Strides { batch: self.shape.rows * self.pitch, row: self.pitch, column: 1 };
        self.lines(View { address, layout: Layout::strided(self.shape, strides), ..*source })
    }

    /// The parameters and blocks that copy `source` to `address`.
    ///
    /// # Panics
    /// If the copy is larger than [`MAX_REPACKED_BYTES`].
    pub fn prepare(&self, source: &View, address: u64) -> (RepackParams, u32) {
        assert!(self.bytes() <= MAX_REPACKED_BYTES);
        let Strides { batch, row, column } = self.lines(*source).strides();
        let count = |count: usize| NonZeroU32::new(count as u32).unwrap_or(NonZeroU32::MIN);
        let vectors = (self.bytes() / size_of::<[u16; VECTOR]>()) as u32;
        let params = RepackParams {
            source: GlobalPtr::new(source.address),
            target: GlobalPtr::new(address),
            strides: [batch, row, column].map(|stride| stride as u64),
            line_length: self.shape.columns as u32,
            vectors_per_line: count(self.pitch / VECTOR),
            lines_per_matrix: count(self.shape.rows),
            vectors,
        };
        (params, vectors.div_ceil(Repack::THREADS))
    }

    fn lines(&self, view: View) -> View {
        if self.by_columns { view.transposed() } else { view }
    }
}
