//! From any number of batch axes to the library's three.

use falchion::{BatchAxis, Layout, Strides};
use falchion_formats::Order;
use itertools::Itertools;
use std::iter::{repeat_n, zip};

/// One axis of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis {
    pub(super) extent: usize,
    pub(super) stride: usize,
}

/// Where the elements of an array lie in its buffer. Once it is a batch of matrices, the last two
/// axes are the rows and the columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Strided(pub(super) Vec<Axis>);

impl Strided {
    pub(super) fn dense(shape: &[usize], order: Order) -> Self {
        let axes = shape.iter().zip(order.strides(shape));
        Self(axes.map(|(&extent, stride)| Axis { extent, stride }).collect())
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        self.0.iter().map(|axis| axis.extent).collect()
    }

    /// Repeated to this `shape` by NumPy's rule, if it can be.
    pub(super) fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        let (extra, own) = self.0.split_at(self.0.len().saturating_sub(shape.len()));
        let missing = repeat_n(&Axis { extent: 1, stride: 0 }, shape.len() - own.len());
        let axes = missing.chain(own).zip(shape).map(|(&axis, &extent)| match axis.extent {
            found if found == extent => Some(axis),
            1 => Some(Axis { extent, stride: 0 }),
            _ => None,
        });
        let axes = axes.collect::<Option<_>>()?;
        extra.iter().all(|axis| axis.extent == 1).then_some(Self(axes))
    }

    /// The rows and the columns.
    pub(super) fn matrix(&self) -> [Axis; 2] {
        *self.0.last_chunk().expect("it is a batch of matrices")
    }

    /// The extents before those.
    pub(super) fn batch(&self) -> Vec<usize> {
        self.0[..self.0.len() - 2].iter().map(|axis| axis.extent).collect()
    }

    /// Its step along each axis of a `batch` that it broadcasts to.
    fn steps(&self, batch: &[usize]) -> impl Iterator<Item = usize> {
        let own = self.0[..self.0.len() - 2].iter();
        let own = own.map(|axis| if axis.extent > 1 { axis.stride } else { 0 });
        repeat_n(0, batch.len() - own.len()).chain(own)
    }

    /// Its layout in a launch of these `extents`, unless that takes too many axes.
    fn layout(&self, extents: &[usize]) -> Option<Layout> {
        let [rows, columns] = self.matrix();
        let strides = Strides { batch: 0, row: rows.stride, column: columns.stride };
        let matrix = Layout::strided((rows.extent, columns.extent), strides);
        let axis = |(stride, &extent)| BatchAxis { extent, stride };
        let layout = matrix.batched(&zip(self.steps(extents), extents).map(axis).collect_vec())?;
        // The library repeats a single matrix itself, and then copies or compresses it only once.
        Some(if layout.batch_axes().iter().all(|axis| axis.stride == 0) { matrix } else { layout })
    }

    /// The offset and the layout of the part of it that one launch uses.
    pub(super) fn window(&self, launch: &Launch) -> (usize, Layout) {
        let [rows, columns] = self.matrix().map(|axis| axis.extent);
        if rows == 0 || columns == 0 {
            return (0, Layout::row_major((rows, columns)));
        }
        let offset = zip(self.steps(&launch.extents), &launch.first).map(|(by, at)| by * at).sum();
        (offset, self.layout(&launch.extents).expect("`launches` has tried it"))
    }
}

/// A box of matrices in D's batch: the index of its first, and its extents.
#[derive(Debug)]
pub(super) struct Launch {
    first: Vec<usize>,
    extents: Vec<usize>,
}

impl Launch {
    /// The index, in an array of this `batch`, of the launch's `matrix`.
    pub(super) fn index_in(&self, batch: &[usize], matrix: usize) -> Vec<usize> {
        let within = Order::RowMajor.index(&self.extents, matrix);
        let index = zip(&self.first, within).skip(self.first.len() - batch.len());
        zip(index, batch).map(|((first, within), extent)| (first + within) % extent).collect()
    }
}

/// Few launches that cover a `batch`. The shortest runs of evenly spaced axes are left out of a launch
/// until all the `arrays` fit it. One that is `compressed` must not repeat, or it would be copied.
pub(super) fn launches(
    batch: &[usize],
    arrays: &[&Strided],
    compressed: Option<&Strided>,
) -> impl Iterator<Item = Launch> + use<> {
    let steps = arrays.iter().map(|it| it.steps(batch).collect_vec()).collect_vec();
    let joins = |&i: &usize, &j: &usize| steps.iter().all(|by| by[i] == by[j] * batch[j]);
    let repeats = |it: Layout| it.batch_axes().iter().any(|it| it.extent > 1 && it.stride == 0);
    let count = |run: &&[usize]| run.iter().map(|&axis| batch[axis]).product::<usize>();
    let axes = batch.iter().positions(|&extent| extent > 1).collect_vec();
    let mut extents = batch.to_vec();
    for run in axes.chunk_by(joins).sorted_by_key(count) {
        let fit = arrays.iter().all(|it| it.layout(&extents).is_some());
        if !fit || compressed.and_then(|it| it.layout(&extents)).is_some_and(repeats) {
            run.iter().for_each(|&axis| extents[axis] = 1);
        }
    }
    let firsts = zip(batch, &extents).map(|(all, each)| 0..all / each).multi_cartesian_product();
    firsts.map(move |first| Launch { first, extents: extents.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The launches for a dense A and for a sparse one.
    fn counts(batch: &[usize], a: &[usize], b: &[usize]) -> [usize; 2] {
        let dense = |it: &[usize]| Strided::dense(&[it, &[2, 2]].concat(), Order::RowMajor);
        let [a, b, d] = [a, b, batch].map(dense);
        [None, Some(&a)].map(|compressed| launches(batch, &[&a, &b, &d], compressed).count())
    }

    #[test]
    fn a_launch_takes_three_axes_of_each_array_and_repeats_no_sparse_matrix() {
        assert_eq!(counts(&[], &[], &[]), [1, 1]);
        assert_eq!(counts(&[2, 8, 4], &[2, 8, 4], &[2, 8, 1]), [1, 1]);
        assert_eq!(counts(&[9, 2], &[9, 1], &[2]), [1, 2]);
        assert_eq!(counts(&[2, 3, 4, 5], &[2, 3, 1, 1], &[3, 4, 5]), [1, 6]);
        assert_eq!(counts(&[5, 2, 4, 3], &[5, 2, 4, 3], &[5, 1, 4, 1]), [2, 2]);
    }
}
