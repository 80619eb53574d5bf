//! Matrices whose elements are smaller than a byte.

use crate::{
    error::{DeviceError, Result},
    region::Region,
    view::{AnyElement, AnyMatrixRef, MatrixRef},
};
use falchion_array::{BatchAxis, Layout, Shape};
use falchion_numeric::{Element, ElementType, SubByte};
use std::marker::PhantomData;

/// A type that packed elements can be kept in. Words are little-endian, so both give the same order.
pub trait PackedWord: Element {}

impl PackedWord for u8 {}
impl PackedWord for u32 {}

/// A matrix of `s4`, `u4` or `bin1`, or a batch of them, that is packed into a matrix of words.
///
/// ```text
/// bit     31 ..  8 | 7 .. 4 | 3 .. 0        bit     31 ..  2 | 1 | 0
/// s4      ...      |    1   |    0          bin1    ...      | 1 | 0
/// ```
#[derive(Clone, Copy, Debug)]
pub struct PackedRef<'a, T> {
    region: Region<'a>,
    layout: Layout,
    is_transposed: bool,
    element: ElementType,
    typed: PhantomData<T>,
}

impl<'a, W: PackedWord> MatrixRef<'a, W> {
    /// Each row of words as this many `columns` of packed elements, the first in the lowest bits.
    /// Whatever follows them in a row is ignored.
    ///
    /// `columns` counts elements, so bits for `bin1`. Every stride, offset and slice is the word
    /// matrix's, and counts words. The words of a row must be contiguous.
    pub fn packed<T: SubByte>(self, columns: usize) -> Result<PackedRef<'a, T>> {
        PackedRef::new(self.erase(), T::TYPE, columns)
    }
}

impl<'a> AnyMatrixRef<'a> {
    /// As [`packed`](MatrixRef::packed), for this type of `element`.
    pub fn packed_as(
        self,
        element: ElementType,
        columns: usize,
    ) -> Result<PackedRef<'a, AnyElement>> {
        PackedRef::new(self, element, columns)
    }
}

impl<'a, T> PackedRef<'a, T> {
    fn new(words: AnyMatrixRef<'a>, element: ElementType, columns: usize) -> Result<Self> {
        let (word, layout) = (words.element(), words.layout());
        if element.bits() >= 8 || !matches!(word, ElementType::U8 | ElementType::U32) {
            return Err(DeviceError::WrongPacking { element, word });
        }
        let (shape, strides) = (layout.shape(), layout.strides());
        let needed = columns.div_ceil(word.bits() / element.bits());
        if needed > shape.columns || needed > 1 && strides.column != 1 && !shape.is_empty() {
            return Err(DeviceError::NotPackable { layout, columns, element, needed });
        }
        // Only a stride that is never stepped along can overflow.
        let bytes = |stride: usize| stride.saturating_mul(word.bits() / 8);
        let axes = layout.batch_axes().map(|axis| BatchAxis { stride: bytes(axis.stride), ..axis });
        let layout = layout.with_matrices([shape.rows, columns], [bytes(strides.row), 1]);
        let layout =
            layout.batched(&axes).expect("they are as many as its own, of the same extents");
        let region = words.region();
        Ok(Self { region, layout, is_transposed: false, element, typed: PhantomData })
    }

    /// Its extents, in elements.
    pub fn shape(&self) -> Shape {
        self.layout.shape()
    }

    /// The transpose of each matrix, which is packed along its columns.
    #[must_use]
    pub fn t(self) -> Self {
        Self { layout: self.layout.transposed(), is_transposed: !self.is_transposed, ..self }
    }

    /// Whether it is packed along its columns.
    pub fn is_transposed(&self) -> bool {
        self.is_transposed
    }

    /// Its extents, and its strides: 1 along the packed axis, and in bytes along the others.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The type of its elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// Its memory, for a [`Submission`](crate::Submission).
    pub fn region(&self) -> Region<'a> {
        self.region
    }
}
