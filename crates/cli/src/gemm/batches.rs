//! From any number of batch axes to the library's one.

use falchion::{Layout, Shape, Strides};
use falchion_formats::Order;
use itertools::Itertools;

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
        let missing = std::iter::repeat_n(&Axis { extent: 1, stride: 0 }, shape.len() - own.len());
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

    /// The step along this `axis` of a `batch` that it broadcasts to.
    fn batch_stride(&self, axis: usize, batch: &[usize]) -> usize {
        let own = (axis + self.0.len()).checked_sub(batch.len() + 2).map(|axis| self.0[axis]);
        own.filter(|axis| axis.extent > 1).map_or(0, |axis| axis.stride)
    }

    /// The part of it that one launch uses.
    pub(super) fn window(&self, launch: &Launch) -> Window {
        let ([rows, columns], stride) =
            (self.matrix(), |axis| self.batch_stride(axis, launch.batch));
        let step = launch.axis.map_or(0, stride);
        let batch = if step == 0 { 1 } else { launch.count };
        let shape = Shape { batch, rows: rows.extent, columns: columns.extent };
        if shape.is_empty() {
            return Window { offset: 0, layout: Layout::row_major(Shape { batch: 1, ..shape }) };
        }
        let strides = Strides { batch: step, row: rows.stride, column: columns.stride };
        let offset =
            launch.first.iter().enumerate().map(|(axis, index)| index * stride(axis)).sum();
        Window { offset, layout: Layout::strided(shape, strides) }
    }
}

/// The arguments of `Matrix::view_as`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub(super) offset: usize,
    pub(super) layout: Layout,
}

/// Some matrices of D's batch, which are evenly spaced in every array.
#[derive(Debug)]
pub(super) struct Launch<'a> {
    batch: &'a [usize],
    /// The index of the first.
    first: Vec<usize>,
    /// The axis whose stride is their spacing.
    axis: Option<usize>,
    count: usize,
}

impl Launch<'_> {
    /// The index, in an array of this `batch`, of the launch's `matrix`.
    pub(super) fn index_in(&self, batch: &[usize], matrix: usize) -> Vec<usize> {
        let strides = Order::RowMajor.strides(self.batch);
        let first: usize = self.first.iter().zip(&strides).map(|(index, by)| index * by).sum();
        let position = first + matrix * self.axis.map_or(0, |axis| strides[axis]);
        let index =
            Order::RowMajor.index(self.batch, position).split_off(strides.len() - batch.len());
        index.iter().zip(batch).map(|(index, extent)| index % extent).collect()
    }
}

/// Few launches that cover a `batch`. Each takes the longest run of axes that is evenly spaced in
/// all the `arrays`.
pub(super) fn launches<'a>(
    batch: &'a [usize],
    arrays: &[&Strided],
) -> impl Iterator<Item = Launch<'a>> + use<'a> {
    let joins = |&outer: &usize, &inner: &usize| {
        let strides = |it: &Strided| [outer, inner].map(|axis| it.batch_stride(axis, batch));
        arrays.iter().map(|it| strides(it)).all(|[far, near]| far == near * batch[inner])
    };
    let count = |run: &[usize]| run.iter().map(|&axis| batch[axis]).product::<usize>();
    let axes = batch.iter().positions(|&extent| extent > 1).collect_vec();
    let run = axes.chunk_by(joins).max_by_key(|run| count(run)).unwrap_or_default();
    let (axis, count) = (run.last().copied(), count(run));
    let ranges = (0..batch.len()).map(|axis| 0..if run.contains(&axis) { 1 } else { batch[axis] });
    ranges.multi_cartesian_product().map(move |first| Launch { batch, first, axis, count })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(batch: &[usize], operands: [&[usize]; 2]) -> Vec<usize> {
        let [a, b, d] = [operands[0], operands[1], batch]
            .map(|batch| Strided::dense(&[batch, &[2, 2]].concat(), Order::RowMajor));
        launches(batch, &[&a, &b, &d]).map(|launch| launch.count).collect()
    }

    #[test]
    fn axes_that_are_evenly_spaced_share_a_launch() {
        assert_eq!(counts(&[], [&[], &[]]), [1]);
        assert_eq!(counts(&[2, 1, 3, 4], [&[2, 1, 3, 4], &[]]), [24]);
        assert_eq!(counts(&[9, 2], [&[9, 1], &[2]]), [9, 9]);
        assert_eq!(counts(&[2, 3, 4], [&[2, 3, 4], &[3, 4]]), [12, 12]);
    }
}
