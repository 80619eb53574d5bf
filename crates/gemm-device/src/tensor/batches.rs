//! From any number of batch axes to a launch's three.

use super::strided::{Axis, Extents, Strided};
use falchion_array::Layout;
use std::iter::zip;

/// A box of matrices in D's batch, which one launch computes.
#[derive(Clone, Debug)]
pub struct Part {
    first: Extents,
    extents: Extents,
}

/// The index of the element at this row-major `position` in an array of this `shape`.
fn unravel(shape: &[usize], mut position: usize) -> Extents {
    let mut index = Extents::from_slice(shape);
    for place in index.iter_mut().rev() {
        (*place, position) = (position % *place, position / *place);
    }
    index
}

impl Part {
    /// The index, in an array of this `batch`, of the launch's `matrix`.
    pub fn index_in(&self, batch: &[usize], matrix: usize) -> Extents {
        let index = zip(&self.first, unravel(&self.extents, matrix));
        let index = index.skip(self.first.len() - batch.len());
        zip(index, batch).map(|((first, within), extent)| (first + within) % extent).collect()
    }
}

impl Strided {
    /// The offset and the layout of what one `part` uses of it.
    ///
    /// # Panics
    /// If it was not among the arrays that the part was made for.
    pub fn window(&self, part: &Part) -> (usize, Layout) {
        let [rows, columns] = self.matrix().map(|axis| axis.extent);
        if rows == 0 || columns == 0 {
            return (0, Layout::row_major((rows, columns)));
        }
        let offset = zip(self.steps(part.first.len()), &part.first).map(|(by, at)| by * at).sum();
        (offset, self.layout(&part.extents).expect("`launches` has tried it"))
    }
}

/// Few launches that cover a `batch`. The shortest runs of evenly spaced axes are left out of a launch
/// until all the `arrays` fit it. One that is `compressed` must not repeat, or it would be copied.
pub fn launches(
    batch: &[usize],
    arrays: &[&Strided],
    compressed: Option<&Strided>,
) -> impl Iterator<Item = Part> + use<> {
    let step = |array: &Strided, axis| array.steps(batch.len()).nth(axis).unwrap_or(0);
    let joins = |&i: &usize, &j: &usize| {
        arrays.iter().all(|it| Some(step(it, i)) == step(it, j).checked_mul(batch[j]))
    };
    let repeats = |it: Layout| it.batch_axes().iter().any(|it| it.extent > 1 && it.stride == 0);
    let axes = Extents::from_iter((0..batch.len()).filter(|&axis| batch[axis] > 1));
    let mut runs = Vec::from_iter(axes.chunk_by(joins));
    runs.sort_by_key(|run| run.iter().map(|&axis| batch[axis]).product::<usize>());
    let mut extents = Extents::from_iter(batch.iter().map(|&extent| extent.max(1)));
    for run in runs {
        let fit = arrays.iter().all(|it| it.layout(&extents).is_some());
        if !fit || compressed.and_then(|it| it.layout(&extents)).is_some_and(repeats) {
            run.iter().for_each(|&axis| extents[axis] = 1);
        }
    }
    let counts = Extents::from_iter(zip(batch, &extents).map(|(all, each)| all / each));
    (0..counts.iter().product())
        .map(move |part| Part { first: unravel(&counts, part), extents: extents.clone() })
}

/// Makes rows of the innermost batch axes that one matrix of `b` serves, as far as all the `others` are evenly
/// spaced there. The weights are then read once, and tiles are full. The others have D's batch and rows.
pub fn fold_rows(b: &mut Strided, others: &mut [&mut Strided]) {
    let folded = |array: &Strided| {
        let [outer, rows, _] = *array.last_chunk()?;
        let is_even =
            outer.extent <= 1 || rows.stride.checked_mul(rows.extent) == Some(outer.stride);
        let stride = if rows.extent == 1 { outer.stride } else { rows.stride };
        let extent = outer.extent.checked_mul(rows.extent)?;
        (is_even || rows.extent == 1).then_some(Axis { extent, stride })
    };
    loop {
        let own = b.len().checked_sub(3);
        let is_shared = own.is_none_or(|axis| b[axis].extent == 1 || b[axis].stride == 0);
        if !is_shared || others.is_empty() || others.iter().any(|it| folded(it).is_none()) {
            return;
        }
        own.into_iter().for_each(|axis| _ = b.0.remove(axis));
        for array in others.iter_mut() {
            let (outer, rows) = (array.len() - 3, folded(array));
            array.0.remove(outer);
            array.0[outer] = rows.expect("it was just tried");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The launches for a dense A and for a sparse one.
    fn counts(batch: &[usize], a: &[usize], b: &[usize]) -> [usize; 2] {
        let [a, b, d] = [a, b, batch].map(|it| Strided::dense(&[it, &[2, 2]].concat()));
        [None, Some(&a)].map(|compressed| launches(batch, &[&a, &b, &d], compressed).count())
    }

    #[test]
    fn a_launch_takes_three_axes_of_each_array_and_repeats_no_sparse_matrix() {
        assert_eq!(counts(&[], &[], &[]), [1, 1]);
        assert_eq!(counts(&[3, 0], &[3, 0], &[]), [0, 0]);
        assert_eq!(counts(&[2, 8, 4], &[2, 8, 4], &[2, 8, 1]), [1, 1]);
        assert_eq!(counts(&[9, 2], &[9, 1], &[2]), [1, 2]);
        assert_eq!(counts(&[2, 3, 4, 5], &[2, 3, 1, 1], &[3, 4, 5]), [1, 6]);
        assert_eq!(counts(&[5, 2, 4, 3], &[5, 2, 4, 3], &[5, 1, 4, 1]), [2, 2]);
    }

    #[test]
    fn rows_fold_until_b_varies_or_a_has_gaps() {
        let folded = |mut a: Strided, b: &[usize]| {
            let (mut d, mut b) = (Strided::dense(&a.shape()), Strided::dense(b));
            fold_rows(&mut b, &mut [&mut a, &mut d]);
            (a.shape().to_vec(), a.matrix()[0].stride, b.len())
        };
        let dense = Strided::dense(&[2, 3, 5, 8]);
        assert_eq!(folded(dense.clone(), &[8, 8]), (vec![30, 8], 8, 2));
        assert_eq!(folded(dense.clone(), &[2, 1, 8, 8]), (vec![2, 15, 8], 8, 3));
        let first_rows = |extent| {
            let mut part = dense.clone();
            part.0[2].extent = extent;
            part
        };
        assert_eq!(folded(first_rows(1), &[8, 8]), (vec![6, 8], 40, 2));
        assert_eq!(folded(first_rows(2), &[8, 8]), (vec![2, 3, 2, 8], 8, 2));
    }
}
