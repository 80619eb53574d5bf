//! The places of matrices that share a buffer.

use anyhow::Result;
use falchion::{Element, Layout, Matrix, MatrixRef};

/// Where one of A, B and D lies in its buffer, in each set.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    pub(super) layout: Layout,
    pub(super) len: usize,
    pub(super) first: usize,
    pub(super) step: usize,
}

impl Slots {
    /// Each matrix starts where an allocation of its own could.
    pub(super) const ALIGNMENT_BYTES: usize = 256;

    pub(super) fn new(layout: Layout, word_bytes: usize) -> Self {
        let len = layout.span().expect("it fits in the device's memory");
        Self {
            layout,
            len,
            first: 0,
            step: len.next_multiple_of(Self::ALIGNMENT_BYTES / word_bytes),
        }
    }

    /// The same places, each as one matrix of all its batch's rows if those `are_ragged`. They are then row-major.
    pub(super) fn stacked_if(self, are_ragged: bool) -> Self {
        let shape = self.layout.shape();
        let stacked = Layout::row_major((shape.batch * shape.rows, shape.columns));
        if are_ragged { Self { layout: stacked, ..self } } else { self }
    }

    pub(super) fn offset(self, set: usize) -> usize {
        self.first + set * self.step
    }

    pub(super) fn slice<W>(self, buffer: &[W], set: usize) -> &[W] {
        &buffer[self.offset(set)..][..self.len]
    }

    pub(super) fn view<W: Element>(
        self,
        buffer: &Matrix<W>,
        set: usize,
    ) -> Result<MatrixRef<'_, W>> {
        Ok(buffer.view_as(self.offset(set), self.layout)?)
    }
}
