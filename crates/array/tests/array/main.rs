//! The crate on the host. nalgebra is the reference for matrices and quaternions.

mod arrays;
mod matrices;
mod quaternions;

use falchion_array::SmallMatrix;
use nalgebra::SMatrix;
use proptest::{array::uniform, prelude::*};

fn any_matrix<const R: usize, const C: usize>() -> impl Strategy<Value = SmallMatrix<f64, R, C>> {
    uniform(uniform(-4.0..4.0)).prop_map(SmallMatrix::from_rows)
}

fn theirs<const R: usize, const C: usize>(matrix: SmallMatrix<f64, R, C>) -> SMatrix<f64, R, C> {
    SMatrix::from_fn(|row, column| matrix[(row, column)])
}

#[track_caller]
fn assert_close<const R: usize, const C: usize>(
    found: SmallMatrix<f64, R, C>,
    expected: SMatrix<f64, R, C>,
) {
    let expected = SmallMatrix::from_fn(|row, column| expected[(row, column)]);
    approx::assert_relative_eq!(found, expected, epsilon = 1e-11, max_relative = 1e-9);
}
