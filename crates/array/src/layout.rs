//! Where the elements of a batch of matrices lie in memory.

use crate::Shape;
use core::{fmt, ops::Range};

/// The distance in elements from one matrix, row or column to the next. Zero repeats the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Strides {
    /// From one matrix of the batch to the next, along its innermost axis.
    pub batch: usize,
    /// From one row to the next.
    pub row: usize,
    /// From one column to the next.
    pub column: usize,
}

/// One axis of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BatchAxis {
    /// How many steps it has.
    pub extent: usize,
    /// The elements from one to the next. Zero repeats the data.
    pub stride: usize,
}

impl BatchAxis {
    const UNUSED: Self = Self { extent: 1, stride: 0 };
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
    /// The batch's axes outside the innermost, outermost first. Those in use come last.
    outer: [BatchAxis; 2],
}

impl Layout {
    /// Rows one after another, and matrices one after another, without gaps.
    pub fn row_major(shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        // Where this saturates, `span` overflows too, so no buffer accepts the layout.
        let batch = shape.rows.saturating_mul(shape.columns);
        Self::strided(shape, Strides { batch, row: shape.columns, column: 1 })
    }

    /// Columns one after another, and matrices one after another, without gaps.
    pub fn column_major(shape: impl Into<Shape>) -> Self {
        Self::row_major(shape.into().transposed()).transposed()
    }

    /// A layout with the given strides.
    pub fn strided(shape: impl Into<Shape>, strides: Strides) -> Self {
        Self { shape: shape.into(), strides, outer: [BatchAxis::UNUSED; 2] }
    }

    /// The same matrices in a batch that has these `axes`, outermost first, in place of its own. The
    /// batch is their product, and is counted as in a row-major array.
    ///
    /// Axes that are evenly spaced count as one. It is `None` if more than three remain, or if their
    /// product overflows.
    ///
    /// ```
    /// use falchion_array::{BatchAxis, Layout};
    ///
    /// // 8 heads of keys, each of which serves 4 heads of queries.
    /// let axes = [BatchAxis { extent: 8, stride: 100 * 64 }, BatchAxis { extent: 4, stride: 0 }];
    /// let keys = Layout::row_major((100, 64)).batched(&axes).unwrap();
    /// assert_eq!((keys.shape().batch, keys.offset(5, 0, 0)), (32, 100 * 64));
    /// ```
    pub fn batched(self, axes: &[BatchAxis]) -> Option<Self> {
        let batch = axes.iter().try_fold(1usize, |batch, axis| batch.checked_mul(axis.extent))?;
        let mut kept = [BatchAxis::UNUSED; 3];
        for axis in axes.iter().filter(|axis| axis.extent > 1 && batch > 0) {
            let [first, second, last] = kept;
            kept = if last.extent == 1 || axis.stride.checked_mul(axis.extent) == Some(last.stride)
            {
                [first, second, BatchAxis { extent: last.extent * axis.extent, ..*axis }]
            } else {
                (first.extent == 1).then_some([second, last, *axis])?
            };
        }
        Some(Self {
            shape: Shape { batch, ..self.shape },
            strides: Strides { batch: kept[2].stride, ..self.strides },
            outer: [kept[0], kept[1]],
        })
    }

    /// The same batch of other matrices: of these `extents`, with these `strides` between their rows
    /// and between their columns.
    #[must_use]
    pub const fn with_matrices(self, extents: [usize; 2], strides: [usize; 2]) -> Self {
        let ([rows, columns], [row, column]) = (extents, strides);
        let shape = Shape { rows, columns, ..self.shape };
        Self { shape, strides: Strides { row, column, ..self.strides }, ..self }
    }

    /// These `matrices` of the batch, counted from the first one's [`offset`](Self::offset). It is
    /// `None` if they start or end part of the way along an axis, and also step along one outside it.
    pub fn of_matrices(self, matrices: Range<usize>) -> Option<Self> {
        let (mut axes, count) = (self.batch_axes(), matrices.len());
        if count == 0 || !self.has_outer_axes() {
            return Some(Self::strided(Shape { batch: count, ..self.shape }, self.strides));
        }
        let mut inner = 1;
        for axis in (0..3).rev() {
            let (span, last) = (inner * axes[axis].extent, matrices.end - 1);
            if matrices.start / span == last / span {
                axes[axis].extent = count / inner;
                let is_whole = matrices.start.is_multiple_of(inner) && count.is_multiple_of(inner);
                return self.batched(&axes[axis..]).filter(|_| is_whole);
            }
            inner = span;
        }
        None
    }

    /// The axes of the batch, outermost first. One that is not used has an extent of 1.
    pub const fn batch_axes(self) -> [BatchAxis; 3] {
        let [first, second] = self.outer;
        let outer = first.extent * second.extent;
        let extent = if outer == 1 { self.shape.batch } else { self.shape.batch / outer };
        [first, second, BatchAxis { extent, stride: self.strides.batch }]
    }

    /// Whether the batch has more than one axis, so that its matrices are not evenly spaced.
    pub const fn has_outer_axes(self) -> bool {
        self.outer[1].extent > 1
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
            ..self
        }
    }

    /// The distance in elements from the first element to this one.
    pub const fn offset(self, batch: usize, row: usize, column: usize) -> usize {
        let within = row * self.strides.row + column * self.strides.column;
        if !self.has_outer_axes() {
            return batch * self.strides.batch + within;
        }
        let [first, second, third] = self.batch_axes();
        let outer = batch / third.extent;
        outer / second.extent * first.stride
            + outer % second.extent * second.stride
            + batch % third.extent * third.stride
            + within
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

    fn axes(self) -> [(usize, usize); 5] {
        let (shape, strides) = (self.shape, self.strides);
        let [first, second, third] = self.batch_axes().map(|axis| (axis.stride, axis.extent));
        [first, second, third, (strides.row, shape.rows), (strides.column, shape.columns)]
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with strides (", self.shape)?;
        for BatchAxis { extent, stride } in self.outer.iter().filter(|axis| axis.extent > 1) {
            write!(f, "{extent} by {stride}, ")?;
        }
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

    fn batched(axes: &[(usize, usize)]) -> Option<Layout> {
        let mut all = [BatchAxis::UNUSED; 4];
        all.iter_mut()
            .zip(axes)
            .for_each(|(axis, &(extent, stride))| *axis = BatchAxis { extent, stride });
        Layout::row_major((2, 2)).batched(&all)
    }

    #[test]
    fn evenly_spaced_batch_axes_merge_and_a_fourth_is_refused() {
        assert_eq!(
            batched(&[(2, 60), (1, 7), (3, 20), (5, 4)]),
            Some(Layout::row_major((30, 2, 2)))
        );
        assert_eq!(batched(&[(2, 999), (2, 99), (2, 9), (2, 4)]), None);
        assert_eq!(batched(&[(1 << 40, 0), (1 << 40, 0)]), None);
        assert_eq!(batched(&[(3, 9), (0, 4)]).and_then(Layout::span), Some(0));
    }

    #[test]
    fn every_batch_axis_counts_in_the_span_and_in_overlaps() {
        let heads = batched(&[(2, 100), (3, 4), (2, 20)]).unwrap();
        assert_eq!((heads.span(), heads.offset(11, 1, 1)), (Some(132), 131));
        assert!(heads.is_disjoint() && !batched(&[(2, 0), (3, 4)]).unwrap().is_disjoint());
    }

    #[test]
    fn a_range_of_matrices_keeps_their_places_or_is_refused() {
        let layout = batched(&[(3, 100), (3, 4), (2, 20)]).unwrap();
        for (start, end) in (0..18).flat_map(|start| (start + 1..=18).map(move |end| (start, end)))
        {
            let Some(part) = layout.of_matrices(start..end) else { continue };
            let place = |index| layout.offset(start, 0, 0) + part.offset(index, 0, 0);
            assert_eq!(part.shape().batch, end - start);
            assert!((start..end).all(|it| place(it - start) == layout.offset(it, 0, 0)));
        }
        let is_kept =
            [0..18, 6..18, 8..12, 7..8, 1..3, 4..8].map(|it| layout.of_matrices(it).is_some());
        assert_eq!(is_kept, [true, true, true, true, false, false]);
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
