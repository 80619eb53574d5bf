//! The rules of `numpy.matmul`.

use anyhow::{Context, Result, ensure};
use falchion::{Shape, tensor::Strided};
use itertools::{EitherOrBoth::*, Itertools};

/// Which of the two factors an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    A,
    B,
}

/// A or B as the command line gives it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Factor<'a> {
    pub(super) shape: &'a [usize],
    pub(super) transpose: bool,
}

/// How the axes in an operand's file become those of the product.
#[derive(Clone, Copy, Debug)]
pub(super) struct Orientation {
    pub(super) side: Side,
    /// Never for a vector: as in NumPy, transposing one changes nothing.
    pub(super) transpose: bool,
    rank: usize,
}

impl Orientation {
    fn new(side: Side, Factor { shape, transpose }: Factor<'_>) -> Result<Self> {
        ensure!(!shape.is_empty(), "{side:?} is a scalar, and needs at least one dimension");
        Ok(Self { side, transpose: transpose && shape.len() > 1, rank: shape.len() })
    }

    /// The axis of the file that is summed over.
    pub(super) fn k_axis(self) -> usize {
        let is_last = self.rank == 1 || self.transpose == (self.side == Side::B);
        self.rank - if is_last { 1 } else { 2 }
    }

    /// Makes a batch of matrices of an array that has the file's axes.
    pub(super) fn apply(self, mut strided: Strided) -> Strided {
        match (self.rank, self.side) {
            (1, Side::A) => strided.unsqueeze(0),
            (1, Side::B) => strided.unsqueeze(1),
            _ if self.transpose => strided.transpose(),
            _ => (),
        }
        strided
    }
}

/// The shapes of one product, which agree.
#[derive(Debug)]
pub(super) struct Shapes {
    /// Of A and of B.
    pub(super) orientations: [Orientation; 2],
    pub(super) batch: Vec<usize>,
    /// With all of the batch as one extent.
    pub(super) d: Shape,
    pub(super) k: usize,
    /// The extents of D in its file: without the axes that the operands lack.
    pub(super) result: Vec<usize>,
}

impl Shapes {
    pub(super) fn of(a: Factor<'_>, b: Factor<'_>) -> Result<Self> {
        let orientations = [Orientation::new(Side::A, a)?, Orientation::new(Side::B, b)?];
        let [left, right] = [(orientations[0], a), (orientations[1], b)]
            .map(|(it, factor)| it.apply(Strided::dense(factor.shape)));
        let matrices = [&left, &right].map(|it| it.matrix().map(|axis| axis.extent));
        let [[rows, k], [inner, columns]] = matrices;
        ensure!(
            k == inner,
            "A is {} and B is {}, but A's columns ({k}) must match B's rows ({inner}){}",
            describe(&left.shape()),
            describe(&right.shape()),
            transpose_hint(orientations, matrices)
        );
        let batch = broadcast(&left.batch(), &right.batch()).with_context(|| {
            let [a, b] = [&left, &right].map(|it| it.batch().iter().join("x"));
            format!("A is a batch of {a} and B of {b}; from the last, extents must be equal or 1")
        })?;
        let count = batch.iter().fold(1usize, |count, &extent| count.saturating_mul(extent));
        let kept = [(a, rows), (b, columns)].into_iter().filter(|(it, _)| it.shape.len() > 1);
        let result = batch.iter().copied().chain(kept.map(|(_, extent)| extent)).collect();
        Ok(Self { orientations, batch, d: Shape { batch: count, rows, columns }, k, result })
    }

    /// D as a batch of matrices.
    pub(super) fn strided_d(&self) -> Strided {
        Strided::dense(&[&self.batch[..], &[self.d.rows, self.d.columns]].concat())
    }

    /// Repeats C to D's shape, as a batch of matrices.
    pub(super) fn spread_c(&self, c: &Strided) -> Result<Strided> {
        let mut spread = c.broadcast(&self.result).with_context(|| {
            let [found, needed] = [&c.shape()[..], &self.result].map(describe);
            format!("C is {found}, but A·B is {needed}, to which it must broadcast")
        })?;
        for (place, operand) in (self.batch.len()..).zip(self.orientations) {
            if operand.rank == 1 {
                spread.unsqueeze(place);
            }
        }
        Ok(spread)
    }

    /// The zero points of a `side` as a batch of columns for A, or of rows for B. As in ONNX, a vector has one for each.
    pub(super) fn spread_zero_points(&self, side: Side, mut strided: Strided) -> Result<Strided> {
        let (found, along) = (describe(&strided.shape()), side as usize);
        let (count, lines) = [(self.d.rows, "rows"), (self.d.columns, "columns")][along];
        while strided.len() < 2 {
            strided.unsqueeze(if side == Side::A { strided.len() } else { 0 });
        }
        let mut matrix = [1; 2];
        matrix[along] = count;
        let needed = [&self.batch[..], &matrix].concat();
        strided.broadcast(&needed).filter(|_| strided.len() <= needed.len()).with_context(|| {
            format!("{side:?}'s zero point is {found}, but needs one value, or one for each of the {count} {lines}")
        })
    }

    /// The bias as a matrix of one row, if it has a value for each column.
    pub(super) fn spread_bias(&self, shape: &[usize]) -> Result<Strided> {
        let columns = self.d.columns;
        ensure!(
            shape == [columns] || shape == [1, columns],
            "the bias is {}, but needs one value for each of the {columns} columns of A·B",
            describe(shape)
        );
        Ok(Strided::dense(&[1, columns]))
    }
}

fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let extents = a.iter().rev().zip_longest(b.iter().rev()).map(|pair| match pair {
        Left(&extent) | Right(&extent) | Both(1, &extent) | Both(&extent, 1) => Some(extent),
        Both(&a, &b) => (a == b).then_some(a),
    });
    extents.rev().collect()
}

/// Names the one flag that would make the inner extents agree, if there is one.
fn transpose_hint([a, b]: [Orientation; 2], [left, right]: [[usize; 2]; 2]) -> String {
    let (operand, flag) = match (left[0] == right[0], left[1] == right[1]) {
        (true, false) if a.rank > 1 => (a, "--transpose-a"),
        (false, true) if b.rank > 1 => (b, "--transpose-b"),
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

    fn shapes(a: &[usize], b: &[usize]) -> Result<Shapes> {
        let [a, b] = [a, b].map(|shape| Factor { shape, transpose: false });
        Shapes::of(a, b)
    }

    #[test]
    fn the_result_has_the_extents_that_numpy_gives() {
        let result = |a, b| shapes(a, b).unwrap().result;
        assert_eq!(result(&[2, 3], &[3, 4]), [2, 4]);
        assert_eq!(result(&[3], &[3, 4]), [4]);
        assert_eq!(result(&[2, 3], &[3]), [2]);
        assert_eq!(result(&[3], &[3]), [0; 0]);
        assert_eq!(result(&[3], &[5, 3, 4]), [5, 4]);
        assert_eq!(result(&[1, 2, 3], &[0, 3, 4]), [0, 2, 4]);
        assert_eq!(result(&[7, 1, 5, 2, 3], &[6, 1, 3, 4]), [7, 6, 5, 2, 4]);
    }

    #[test]
    fn c_broadcasts_to_d_and_never_enlarges_it() {
        let shapes = shapes(&[5, 2, 3], &[3, 4]).unwrap();
        let fits = |shape| shapes.spread_c(&Strided::dense(shape)).is_ok();
        assert!([&[5, 2, 4][..], &[1, 1, 2, 4], &[5, 1, 1], &[4], &[]].into_iter().all(fits));
        assert!(![&[4, 2][..], &[3, 2, 4], &[2], &[2, 5, 2, 4]].into_iter().any(fits));
    }

    #[test]
    fn a_mismatch_names_the_flag_that_mends_it() {
        let refusal = |a, b| shapes(a, b).unwrap_err().to_string();
        assert!(refusal(&[2, 3], &[4, 3]).ends_with("with --transpose-b"));
        assert!(refusal(&[3, 2], &[3, 4]).ends_with("with --transpose-a"));
        assert!(!refusal(&[2, 3], &[4, 5]).contains("--transpose"));
    }
}
