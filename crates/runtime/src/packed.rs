//! Matrices whose elements are smaller than a byte.

use crate::{Device, DeviceError, HomeStream, MatrixRef, error::Result};
use falchion_array::{Layout, Shape, Strides};
use falchion_numeric::{Element, SubByte};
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
    device: &'a Device,
    address: u64,
    /// The strides that step between rows of words count bytes.
    layout: Layout,
    is_transposed: bool,
    home: HomeStream,
    element: PhantomData<T>,
}

impl<'a, W: PackedWord> MatrixRef<'a, W> {
    /// Each row of words as this many `columns` of packed elements, the first in the lowest bits.
    /// Whatever follows them in a row is ignored.
    ///
    /// `columns` counts elements, so bits for `bin1`. Every stride, offset and slice is the word
    /// matrix's, and counts words. The words of a row must be contiguous.
    pub fn packed<T: SubByte>(self, columns: usize) -> Result<PackedRef<'a, T>> {
        let (shape, strides) = (self.shape(), self.layout().strides());
        let needed = columns.div_ceil(W::TYPE.bits() / T::TYPE.bits());
        if needed > shape.columns || needed > 1 && strides.column != 1 && !shape.is_empty() {
            let (layout, element) = (self.layout(), T::TYPE);
            return Err(DeviceError::NotPackable { layout, columns, element, needed });
        }
        // Only a stride that is never stepped along can overflow.
        let [batch, row] = [strides.batch, strides.row].map(|it| it.saturating_mul(size_of::<W>()));
        Ok(PackedRef {
            device: self.device(),
            address: self.address(),
            layout: Layout::strided(Shape { columns, ..shape }, Strides { batch, row, column: 1 }),
            is_transposed: false,
            home: self.home,
            element: PhantomData,
        })
    }
}

impl<'a, T> PackedRef<'a, T> {
    /// Its extents, in elements.
    pub fn shape(&self) -> Shape {
        self.layout.shape()
    }

    /// The transpose of each matrix, which is packed along its columns.
    #[must_use]
    pub fn t(self) -> Self {
        Self { layout: self.layout.transposed(), is_transposed: !self.is_transposed, ..self }
    }

    /// Its device, address, layout and home, and whether it is packed along its columns.
    #[doc(hidden)]
    pub fn parts(&self) -> (&'a Device, u64, Layout, HomeStream, bool) {
        (self.device, self.address, self.layout, self.home, self.is_transposed)
    }
}
