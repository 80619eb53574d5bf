//! The axes of one array.

use falchion_array::{BatchAxis, Layout, Strides};
use smallvec::SmallVec;
use std::{
    iter::{repeat_n, zip},
    ops::Deref,
};

/// One axis of an array.
pub type Axis = BatchAxis;
/// A number for each axis.
pub type Extents = SmallVec<[usize; 6]>;

const REPEATED: Axis = Axis { extent: 1, stride: 0 };

/// Where the elements of an array lie in its buffer. Once it is a batch of matrices, the last two
/// axes are the rows and the columns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Strided(pub(super) SmallVec<[Axis; 6]>);

impl Deref for Strided {
    type Target = [Axis];

    fn deref(&self) -> &[Axis] {
        &self.0
    }
}

impl FromIterator<Axis> for Strided {
    fn from_iter<I: IntoIterator<Item = Axis>>(axes: I) -> Self {
        Self(axes.into_iter().collect())
    }
}

impl Strided {
    /// The layout of all of it, if it has two to four axes. Unlike a [window](Self::window), it keeps the batch of an empty matrix.
    ///
    /// # Panics
    /// If it has any other number, or more matrices than a `usize` counts.
    pub fn whole(&self) -> Layout {
        let (outer, rows, columns) = match self[..] {
            [rows, columns] => (Axis { extent: 1, stride: 0 }, rows, columns),
            [outer, rows, columns] => (outer, rows, columns),
            [first, second, rows, columns] => {
                let matrix = Self::from_iter([rows, columns]).whole();
                return matrix.batched(&[first, second]).expect("its matrices can be counted");
            }
            _ => panic!("it needs two to four axes"),
        };
        let strides = falchion_array::Strides {
            batch: outer.stride,
            row: rows.stride,
            column: columns.stride,
        };
        Layout::strided((outer.extent, rows.extent, columns.extent), strides)
    }

    /// Row-major, without gaps.
    pub fn dense(shape: &[usize]) -> Self {
        let stride = |axis| shape[axis..].iter().fold(1usize, |all, &it| all.saturating_mul(it));
        zip(shape, 1..).map(|(&extent, next)| Axis { extent, stride: stride(next) }).collect()
    }

    /// The extent of each axis.
    pub fn shape(&self) -> Extents {
        self.iter().map(|axis| axis.extent).collect()
    }

    /// How many elements its buffer needs, or `None` if that overflows.
    pub fn span(&self) -> Option<usize> {
        if self.iter().any(|axis| axis.extent == 0) {
            return Some(0);
        }
        self.iter()
            .try_fold(1usize, |span, it| span.checked_add(it.stride.checked_mul(it.extent - 1)?))
    }

    /// Whether every element is sure to have an address of its own, by [`Layout::is_disjoint`]'s rule.
    pub fn is_disjoint(&self) -> bool {
        let mut axes = self.0.clone();
        axes.retain(|axis| axis.extent > 1);
        axes.sort_unstable_by_key(|axis| axis.stride);
        let clears = |reach: usize, it: &Axis| {
            (it.stride > reach)
                .then(|| reach.saturating_add(it.stride.saturating_mul(it.extent - 1)))
        };
        self.span() == Some(0) || axes.iter().try_fold(0, clears).is_some()
    }

    /// Whether it is sure to share no element with `other`, where the two have these `starts` in one buffer. Arrays of the same
    /// axes may interleave, as keys and values do in some caches.
    pub fn is_apart_from(&self, other: &Self, starts: [usize; 2]) -> bool {
        let (first, distance) =
            (if starts[0] <= starts[1] { self } else { other }, starts[0].abs_diff(starts[1]));
        let both =
            || Self::from_iter(self.iter().copied().chain([Axis { extent: 2, stride: distance }]));
        [self.span(), other.span()].contains(&Some(0))
            || first.span().is_some_and(|span| span <= distance)
            || self == other && both().is_disjoint()
    }

    /// Gives it an axis of one element, which then has this `index`.
    pub fn unsqueeze(&mut self, index: usize) {
        self.0.insert(index, REPEATED);
    }

    /// Exchanges its last two axes, if it has so many.
    pub fn transpose(&mut self) {
        self.0.last_chunk_mut::<2>().into_iter().for_each(|matrix| matrix.reverse());
    }

    /// Repeated to this `shape` by NumPy's rule, if it can be. Leading axes of one element may go.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        let (extra, own) = self.split_at(self.len().saturating_sub(shape.len()));
        let missing = repeat_n(&REPEATED, shape.len() - own.len());
        let axes = missing.chain(own).zip(shape).map(|(&axis, &extent)| match axis.extent {
            found if found == extent => Some(axis),
            1 => Some(Axis { extent, stride: 0 }),
            _ => None,
        });
        axes.collect::<Option<_>>().filter(|_| extra.iter().all(|axis| axis.extent == 1))
    }

    /// The batch of its product with `other`, if their batches broadcast. A vector has none.
    pub fn common_batch(&self, other: &Self) -> Option<Extents> {
        let axes = self.len().max(other.len()).saturating_sub(2);
        let extent = |it: &Self, axis: usize| {
            (it.len() + axis).checked_sub(axes + 2).map_or(1, |own| it[own].extent)
        };
        let common = |axis| match [extent(self, axis), extent(other, axis)] {
            [1, extent] | [extent, 1] => Some(extent),
            [ours, theirs] => (ours == theirs).then_some(ours),
        };
        (0..axes).map(common).collect()
    }

    /// The rows and the columns.
    ///
    /// # Panics
    /// If it has fewer than two axes, as do the methods that follow.
    pub fn matrix(&self) -> [Axis; 2] {
        *self.last_chunk().expect("it is a batch of matrices")
    }

    /// The extents before those.
    pub fn batch(&self) -> Extents {
        self[..self.len() - 2].iter().map(|axis| axis.extent).collect()
    }

    /// Its step along each axis of a batch of so many `axes` that it broadcasts to.
    pub(super) fn steps(&self, axes: usize) -> impl Iterator<Item = usize> {
        let own = self[..self.len() - 2].iter();
        let own = own.map(|axis| if axis.extent > 1 { axis.stride } else { 0 });
        repeat_n(0, axes - own.len()).chain(own)
    }

    /// Its layout in a launch of these `extents`, unless that takes too many axes.
    pub(super) fn layout(&self, extents: &[usize]) -> Option<Layout> {
        let [rows, columns] = self.matrix();
        let strides = Strides { batch: 0, row: rows.stride, column: columns.stride };
        let matrix = Layout::strided((rows.extent, columns.extent), strides);
        let axes = zip(self.steps(extents.len()), extents);
        let axes = Self::from_iter(axes.map(|(stride, &extent)| Axis { extent, stride }));
        // A launch repeats a single matrix itself, and then copies or compresses it only once.
        if axes.iter().all(|it| it.stride == 0 || it.extent == 1) {
            Some(matrix)
        } else {
            matrix.batched(&axes)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strided(axes: &[(usize, usize)]) -> Strided {
        axes.iter().map(|&(extent, stride)| Axis { extent, stride }).collect()
    }

    #[test]
    fn a_span_that_overflows_is_none() {
        assert_eq!(strided(&[(3, 4), (2, 2)]).span(), Some(11));
        assert_eq!(strided(&[(0, usize::MAX), (9, usize::MAX)]).span(), Some(0));
        assert_eq!(strided(&[(5, 1 << 62), (2, 1)]).span(), None);
    }

    #[test]
    fn batches_broadcast_from_their_last_axes() {
        let common =
            |a, b| Strided::dense(a).common_batch(&Strided::dense(b)).map(|it| it.to_vec());
        assert_eq!(common(&[5, 1, 2, 8], &[0, 8, 4]), Some(vec![5, 0]));
        assert_eq!(common(&[8], &[3, 8, 4]), Some(vec![3]));
        assert_eq!(common(&[2, 2, 8], &[3, 8, 4]), None);
    }

    #[test]
    fn arrays_are_apart_if_they_follow_each_other_or_interleave() {
        let (gapped, dense) = (strided(&[(3, 8), (4, 1)]), Strided::dense(&[5]));
        let apart = |other, start| gapped.is_apart_from(other, [10, start]);
        assert_eq!(
            [10, 13, 14, 15, 30].map(|it| apart(&gapped, it)),
            [false, false, true, false, true]
        );
        assert_eq!([5, 6, 29, 30].map(|it| apart(&dense, it)), [true, false, false, true]);
        assert!(gapped.is_apart_from(&Strided::dense(&[0]), [10, 12]));
    }

    #[test]
    fn any_axis_may_make_it_overlap_itself() {
        assert!(Strided::dense(&[2, 3, 1, 4, 5, 6]).is_disjoint());
        assert!(!strided(&[(2, 359), (3, 120), (4, 30), (5, 6), (6, 1)]).is_disjoint());
        assert!(!strided(&[(2, 0), (3, 1)]).is_disjoint());
    }
}
