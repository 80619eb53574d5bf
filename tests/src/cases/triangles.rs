//! One triangle of D. The oracle wants the other's bits as they were.

use super::properties;
use crate::{
    harness::Outcome,
    subject::{COLUMNS, ROWS, Subject, crossed},
};
use falchion::Triangle::{Lower, Upper};
use falchion_reference::Fill;

pub(super) fn the_other_triangle_is_untouched(subject: Subject) -> Outcome {
    let [rows, columns, _] = subject.kernel.tile().map(|extent| extent as usize);
    // Some tiles are skipped, some cross the diagonal, and some are whole.
    let size = subject.sized(3 * rows.max(columns) + 8, rows.max(columns) + 16);
    let variations = crossed(crossed([Lower, Upper], [ROWS, COLUMNS]), [1, size]);
    for ((triangle, d), n) in subject.share(variations) {
        let case = subject.ones(n, n, 8).place(ROWS, COLUMNS, d).triangle(triangle);
        let d = subject.run(case.accumulate(2.0, Fill::Constant(3.0)), subject.usual())?;
        let expected = |at: usize| if triangle.contains(at / n, at % n) { 14.0 } else { 3.0 };
        assert!(d == Vec::from_iter((0..n * n).map(expected)), "{case:?}");
    }
    Ok(())
}

pub(super) fn any_triangle_agrees_with_the_oracle(subject: Subject) -> Outcome {
    properties::agrees_with_the_oracle(subject, subject.sized(80, 4), &[Some(Lower), Some(Upper)])
}
