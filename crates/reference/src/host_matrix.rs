//! A matrix in host memory.

use crate::format::{Format, field};
use falchion_array::{Layout, Shape, Strides};
use falchion_numeric::{Complex, Element, Number, SubByte, TypeTraits};

/// A matrix of any type, or a batch of them, in host memory. A batch of one serves any batch.
#[derive(Clone, Copy, Debug)]
pub struct HostMatrix<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) format: Format,
    /// The bits that each element takes, or each of its parts.
    pub(crate) width: usize,
    pub(crate) start: usize,
    pub(crate) layout: Layout,
    pub(crate) is_conjugated: bool,
}

impl<'a> HostMatrix<'a> {
    /// With one value in each of the `elements`, even of a type of less than a byte.
    ///
    /// # Panics
    /// If `layout` does not fit `elements`.
    pub fn new<T: TypeTraits>(elements: &'a [T], layout: Layout) -> Self {
        assert!(layout.span().is_some_and(|span| span <= elements.len()), "{layout} does not fit");
        let (bytes, format) = (bytemuck::cast_slice(elements), Format::named(T::TYPE));
        let width = 8 * size_of::<T>() / format.parts;
        Self { bytes, format, width, start: 0, layout, is_conjugated: false }
    }

    /// Reads each row of `words` as `columns` elements, least significant bits first. `layout` is
    /// that of the words.
    ///
    /// ```
    /// use falchion_array::Layout;
    /// use falchion_numeric::bin1;
    /// use falchion_reference::{Expected, HostMatrix};
    ///
    /// let row = |words| HostMatrix::packed::<bin1>(words, Layout::row_major((1, 1)), 4);
    /// let distance = Expected::new(row(&[0x0F_u32]), row(&[0xF1]).t());
    /// assert!(distance.check(HostMatrix::new(&[3], Layout::row_major((1, 1)))).is_ok());
    /// ```
    ///
    /// # Panics
    /// If `layout` does not fit `words`, or its rows are too short or not contiguous.
    pub fn packed<T: SubByte>(
        words: &'a [impl Element + Number],
        layout: Layout,
        columns: usize,
    ) -> Self {
        let (words, width) = (Self::new(words, layout), T::TYPE.bits());
        let layout = unpacked(layout, words.width / width, columns);
        Self { format: Format::of::<T>(), width, layout, ..words }
    }

    /// The transpose of each matrix.
    #[must_use]
    pub fn t(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// Its complex conjugate.
    #[must_use]
    pub fn conj(self) -> Self {
        Self { is_conjugated: !self.is_conjugated, ..self }
    }

    pub(crate) fn shape(&self) -> Shape {
        self.layout.shape()
    }

    /// The real part.
    pub(crate) fn get(&self, at: [usize; 3]) -> f64 {
        self.part(at, 0)
    }

    pub(crate) fn get_complex(&self, at: [usize; 3]) -> Complex<f64> {
        let im = if self.format.parts == 2 { self.part(at, 1) } else { 0.0 };
        Complex::new(self.get(at), if self.is_conjugated { -im } else { im })
    }

    /// An axis of one element is repeated as far as is asked.
    pub(crate) fn part(&self, [batch, row, column]: [usize; 3], part: usize) -> f64 {
        let shape = self.shape();
        let along = |index, extent| if extent == 1 { 0 } else { index };
        let offset = self.layout.offset(
            along(batch, shape.batch),
            along(row, shape.rows),
            along(column, shape.columns),
        );
        (self.format.decode)(field(
            self.bytes,
            self.width,
            (self.start + offset) * self.format.parts + part,
        ))
    }
}

/// The layout of the first `columns` elements in each row of `words`.
pub(crate) fn unpacked(words: Layout, per_word: usize, columns: usize) -> Layout {
    let (shape, strides) = (words.shape(), words.strides());
    assert!(shape.columns <= 1 || strides.column == 1, "the rows of {words} are not contiguous");
    assert!(columns.div_ceil(per_word) <= shape.columns, "the rows of {words} are too short");
    // Only the stride of an axis of one can saturate, and that is never stepped along.
    let [batch, row] = [strides.batch, strides.row].map(|stride| stride.saturating_mul(per_word));
    Layout::strided(Shape { columns, ..shape }, Strides { batch, row, column: 1 })
}
