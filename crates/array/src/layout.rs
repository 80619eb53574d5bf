//! Where the elements of a batch of matrices lie in memory.

use crate::Shape;
use core::fmt;

/// The distance in elements from one matrix, row or column to the next. Zero repeats the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Strides {
    /// From one matrix of the batch to the next.
    pub batch: usize,
    /// From one row to the next.
    pub row: usize,
    /// From one column to the next.
    pub column: usize,
}

/// A shape and its strides.
///
/// ```text
/// row_major((2, 3))     column_major((2, 3))     strided, row 4 and column 1
///     0 1 2                   0 2 4                       0 1 2 .
///     3 4 5                   1 3 5                       4 5 6 .
/// ```
///
/// Any layout can be described; [`span`](Self::span) tells whether it fits a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: Shape,
    strides: Strides,
}

impl Layout {
    /// Rows one after another, and matrices one after another, without gaps.
    pub fn row_major(shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        // Where this saturates, `span` overflows too, so no buffer accepts the layout.
        let batch = shape.rows.saturating_mul(shape.columns);
        Self { shape, strides: Strides { batch, row: shape.columns, column: 1 } }
    }

    /// Columns one after another, and matrices one after another, without gaps.
    pub fn column_major(shape: impl Into<Shape>) -> Self {
        Self::row_major(shape.into().transposed()).transposed()
    }

    /// A layout with the given strides.
    pub fn strided(shape: impl Into<Shape>, strides: Strides) -> Self {
        Self { shape: shape.into(), strides }
    }

    /// The extents.
    pub const fn shape(self) -> Shape {
        self.shape
    }

    /// The strides.
    pub const fn strides(self) -> Strides {
        self.strides
    }

    /// The same elements with rows and columns exchanged.
    #[must_use]
    pub const fn transposed(self) -> Self {
        let Strides { batch, row, column } = self.strides;
        Self {
            shape: self.shape.transposed(),
            strides: Strides { batch, row: column, column: row },
        }
    }

    /// The distance in elements from the first element to this one.
    pub const fn offset(self, batch: usize, row: usize, column: usize) -> usize {
        batch * self.strides.batch + row * self.strides.row + column * self.strides.column
    }

    /// How many elements a buffer needs to hold this layout, or `None` if that overflows.
    pub fn span(self) -> Option<usize> {
        if self.shape.is_empty() {
            return Some(0);
        }
        self.axes().into_iter().try_fold(1usize, |span, (stride, extent)| {
            span.checked_add(stride.checked_mul(extent - 1)?)
        })
    }

    /// Whether every element is sure to have an address of its own.
    ///
    /// Each axis must step over all that the smaller strides reach. That refuses a few exotic
    /// layouts which interleave two axes without a collision.
    pub fn is_disjoint(self) -> bool {
        if self.shape.is_empty() {
            return true;
        }
        let mut axes = self.axes();
        axes.sort_unstable();
        let mut reach = 0usize;
        axes.into_iter().filter(|&(_, extent)| extent > 1).all(|(stride, extent)| {
            let clears = stride > reach;
            reach = reach.saturating_add(stride.saturating_mul(extent - 1));
            clears
        })
    }

    fn axes(self) -> [(usize, usize); 3] {
        let (shape, strides) = (self.shape, self.strides);
        [(strides.batch, shape.batch), (strides.row, shape.rows), (strides.column, shape.columns)]
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with strides (", self.shape)?;
        if self.shape.batch != 1 {
            write!(f, "{}, ", self.strides.batch)?;
        }
        write!(f, "{}, {})", self.strides.row, self.strides.column)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strided(shape: (usize, usize, usize), [batch, row, column]: [usize; 3]) -> Layout {
        Layout::strided(shape, Strides { batch, row, column })
    }

    #[test]
    fn span_ends_at_the_last_element() {
        assert_eq!(strided((1, 7, 9), [0, 16, 1]).span(), Some(105));
        assert_eq!(Layout::column_major((2, 3, 4)).span(), Some(24));
        assert_eq!(strided((3, 0, 9), [usize::MAX; 3]).span(), Some(0));
    }

    #[test]
    fn span_reports_overflow() {
        assert_eq!(strided((1, 2, 2), [0, usize::MAX, 1]).span(), None);
        assert_eq!(Layout::row_major((1 << 32, 1 << 32)).span(), None);
    }

    #[test]
    fn the_stride_of_an_axis_of_one_does_not_matter() {
        let layout = strided((1, 1, 8), [usize::MAX, 0, 1]);
        assert_eq!(layout.span(), Some(8));
        assert!(layout.is_disjoint());
    }

    #[test]
    fn no_layout_called_disjoint_has_a_collision() {
        let mut accepted = 0;
        for code in 0..13 * 13 * 13 {
            let layout = strided((2, 3, 2), [code / 169, code / 13 % 13, code % 13]);
            let used =
                (0..12).fold(0u64, |used, i| used | 1 << layout.offset(i / 6, i / 2 % 3, i % 2));
            if layout.is_disjoint() {
                assert_eq!(used.count_ones(), 12, "{layout}");
                accepted += 1;
            }
        }
        assert!(accepted > 100);
    }
}
