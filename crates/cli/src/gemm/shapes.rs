//! The rules of `numpy.matmul`, for arrays of one to three dimensions.

use anyhow::{Result, bail, ensure};
use falchion::Shape;
use itertools::Itertools;

/// A or B as the command line gives it.
#[derive(Clone, Copy)]
pub(super) struct Factor<'a> {
    pub(super) extents: &'a [usize],
    pub(super) transpose: bool,
}

/// A or B as a batch of row-major matrices.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stored {
    pub(super) shape: Shape,
    /// Whether the product takes the transpose.
    pub(super) transpose: bool,
}

impl Stored {
    /// A vector becomes the matrix `vector(length)`; as in NumPy, transposing it changes nothing.
    fn new(role: &str, factor: Factor<'_>, vector: fn(usize) -> (usize, usize)) -> Result<Self> {
        let Factor { extents, transpose } = factor;
        Ok(match *extents {
            [length] => Self { shape: vector(length).into(), transpose: false },
            [rows, columns] => Self { shape: (rows, columns).into(), transpose },
            [batch, rows, columns] => Self { shape: (batch, rows, columns).into(), transpose },
            _ => bail!("{role} has {} dimensions, and needs 1, 2 or 3", extents.len()),
        })
    }

    fn logical(self) -> Shape {
        if self.transpose { self.shape.transposed() } else { self.shape }
    }
}

/// The shapes of one product, which agree.
#[derive(Debug)]
pub(super) struct Shapes {
    pub(super) a: Stored,
    pub(super) b: Stored,
    pub(super) c: Option<Shape>,
    pub(super) d: Shape,
    /// The extents of D in its file: without the axes that the operands lack.
    pub(super) result: Vec<usize>,
}

impl Shapes {
    pub(super) fn of(a: Factor<'_>, b: Factor<'_>, c: Option<&[usize]>) -> Result<Self> {
        let (a_rank, b_rank) = (a.extents.len(), b.extents.len());
        let a = Stored::new("A", a, |length| (1, length))?;
        let b = Stored::new("B", b, |length| (length, 1))?;
        let (left, right) = (a.logical(), b.logical());
        ensure!(
            left.columns == right.rows,
            "A is {left} and B is {right}, but A's columns ({}) must match B's rows ({}){}",
            left.columns,
            right.rows,
            transpose_hint(a, b)
        );
        let Some(batch) = broadcast(left.batch, right.batch) else {
            bail!(
                "A is a batch of {} and B of {}; they must be equal, or one must be 1",
                left.batch,
                right.batch
            );
        };
        let d = Shape { batch, rows: left.rows, columns: right.columns };

        let matrix = [(a_rank > 1, d.rows), (b_rank > 1, d.columns)];
        let matrix = matrix.into_iter().filter_map(|(kept, extent)| kept.then_some(extent));
        let matrix = matrix.collect_vec();
        let is_batch = a_rank == 3 || b_rank == 3;
        let result = is_batch.then_some(batch).into_iter().chain(matrix.clone()).collect_vec();

        let c = c.map(|extents| match extents.strip_suffix(&matrix[..]) {
            Some([] | [1]) => Ok(Shape { batch: 1, ..d }),
            Some(&[count]) if count == batch => Ok(d),
            _ => bail!("C is {}, but A·B is {}", describe(extents), describe(&result)),
        });
        Ok(Self { a, b, c: c.transpose()?, d, result })
    }

    /// Checks that a bias of these `extents` has one value for each column.
    pub(super) fn check_bias(&self, extents: &[usize]) -> Result<()> {
        let columns = self.d.columns;
        ensure!(
            extents == [columns] || extents == [1, columns],
            "the bias is {}, but needs one value for each of the {columns} columns of A·B",
            describe(extents)
        );
        Ok(())
    }

    pub(super) fn k(&self) -> usize {
        self.a.logical().columns
    }
}

fn broadcast(a: usize, b: usize) -> Option<usize> {
    match (a, b) {
        (1, batch) | (batch, 1) => Some(batch),
        _ => (a == b).then_some(a),
    }
}

/// Names the one flag that would make the inner extents agree, if there is one.
fn transpose_hint(a: Stored, b: Stored) -> String {
    let (left, right) = (a.logical(), b.logical());
    let (operand, flag) = match (left.rows == right.rows, left.columns == right.columns) {
        (true, false) => (a, "--transpose-a"),
        (false, true) => (b, "--transpose-b"),
        _ => return String::new(),
    };
    format!("; they would {} {flag}", if operand.transpose { "without" } else { "with" })
}

/// The extents as in "2x3".
pub(super) fn describe(extents: &[usize]) -> String {
    match extents {
        [] => "a scalar".into(),
        [length] => format!("a vector of {length}"),
        _ => extents.iter().join("x"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shapes(a: &[usize], b: &[usize], c: Option<&[usize]>) -> Result<Shapes> {
        let [a, b] = [a, b].map(|extents| Factor { extents, transpose: false });
        Shapes::of(a, b, c)
    }

    #[test]
    fn the_result_has_the_extents_that_numpy_gives() {
        let result = |a, b| shapes(a, b, None).unwrap().result;
        assert_eq!(result(&[2, 3], &[3, 4]), [2, 4]);
        assert_eq!(result(&[3], &[3, 4]), [4]);
        assert_eq!(result(&[2, 3], &[3]), [2]);
        assert_eq!(result(&[3], &[3]), [0; 0]);
        assert_eq!(result(&[3], &[5, 3, 4]), [5, 4]);
        assert_eq!(result(&[1, 2, 3], &[3, 4]), [1, 2, 4]);
        assert_eq!(result(&[1, 2, 3], &[0, 3, 4]), [0, 2, 4]);
    }

    #[test]
    fn c_is_a_whole_batch_or_one_matrix_for_all() {
        let c = |extents| shapes(&[5, 2, 3], &[3, 4], Some(extents)).map(|shapes| shapes.c).ok();
        assert_eq!(c(&[5, 2, 4]), Some(Some((5, 2, 4).into())));
        assert_eq!(c(&[1, 2, 4]), Some(Some((2, 4).into())));
        assert_eq!(c(&[2, 4]), Some(Some((2, 4).into())));
        assert_eq!([c(&[4, 2]), c(&[3, 2, 4]), c(&[4])], [None; 3]);
    }

    #[test]
    fn a_mismatch_names_the_flag_that_mends_it() {
        let refusal = |a, b| shapes(a, b, None).unwrap_err().to_string();
        assert!(refusal(&[2, 3], &[4, 3]).ends_with("with --transpose-b"));
        assert!(refusal(&[3, 2], &[3, 4]).ends_with("with --transpose-a"));
        assert!(!refusal(&[2, 3], &[4, 5]).contains("--transpose"));
    }
}
