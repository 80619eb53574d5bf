//! Where a matrix lies.

use super::Side;
use falchion_array::{Layout, Shape, Strides};
use falchion_numeric::ElementType;

/// Where a matrix lies in its buffer.
///
/// A packed operand always has k along its words, whichever order is named, and its strides,
/// padding and offset count words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Placement {
    by_columns: bool,
    pitch: Option<usize>,
    strides: Option<Strides>,
    pub(super) offset: usize,
    is_broadcast: bool,
    pub(super) word: ElementType,
}

impl Placement {
    /// Row-major, without gaps.
    pub const ROWS: Self = Self {
        by_columns: false,
        pitch: None,
        strides: None,
        offset: 0,
        is_broadcast: false,
        word: ElementType::U32,
    };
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

    /// With a packed operand in words of `u8`, not of `u32`.
    pub fn in_bytes(self) -> Self {
        Self { word: ElementType::U8, ..self }
    }

    /// For the words of a packed A, or of the transpose of a packed B.
    pub(super) fn of_words(self, side: Side) -> Self {
        let strides = self.strides.map(|Strides { batch, row, column }| Strides {
            batch,
            row: if side == Side::A { row } else { column },
            column: 1,
        });
        Self { by_columns: false, strides, ..self }
    }

    pub(super) fn layout(self, shape: Shape) -> Layout {
        let shape = if self.is_broadcast { Shape { batch: 1, ..shape } } else { shape };
        if let Some(strides) = self.strides {
            return Layout::strided(shape, strides);
        }
        let lines = if self.by_columns { shape.transposed() } else { shape };
        let row = lines.columns.next_multiple_of(self.pitch.unwrap_or(1));
        let layout = Layout::strided(lines, Strides { batch: lines.rows * row, row, column: 1 });
        if self.by_columns { layout.transposed() } else { layout }
    }
}
