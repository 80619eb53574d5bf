//! The precision of float operands and their sums.

use crate::{
    harness::Outcome,
    subject::{Subject, assert_all},
};
use falchion::ElementType;
use falchion_reference::{Case, Fill};

/// An operand comes through the identity with all its bits, or for tf32 rounded to nearest even.
pub(super) fn precision_is_kept_unless_waived(subject: Subject) -> Outcome {
    const VALUES: [f64; 4] = [1024.5, 1025.5, 1024.75, -1024.25];
    let expected = match subject.kernel.operand_types() {
        [ElementType::F16 | ElementType::Tf32] => [1024.0, 1026.0, 1025.0, -1024.0],
        [ElementType::Bf16] => [1024.0, 1024.0, 1024.0, -1024.0],
        _ => VALUES,
    };
    let values = Fill::With(&|[_, row, _]| VALUES[row % 4]);
    let identity = Fill::With(&|[_, row, column]| f64::from(row == column));
    // The identity is 2:4, and the values are not.
    let orders = [(identity, values), (values, identity)];
    for &(a, b) in &orders[..if subject.sparse.is_some() { 1 } else { 2 }] {
        let d = subject.run(Case::new(subject.rows(128), 128, 128).fill(a, b), subject.wide())?;
        for (row, d) in d.chunks(128).enumerate() {
            assert_all(d, expected[row % 4]);
        }
    }
    Ok(())
}

/// A sum that stayed in the tensor core would lose every 1 after the large product.
pub(super) fn fp8_sums(subject: Subject) -> Outcome {
    let (k, usage) = (subject.sized(8192, 2048), subject.usage);
    let value = |place| if place == 0 { 448.0 } else { f64::from(usage.has_term(place)) };
    let (a, b) = (|[.., k]: [usize; 3]| value(k), |[_, k, _]: [usize; 3]| value(k));
    let d =
        subject.run(Case::new(64, 64, k).fill(Fill::With(&a), Fill::With(&b)), subject.wide())?;
    let exact = 448.0 * 448.0 + subject.sum_of_ones(k) - 1.0;
    assert!((d[0] - exact).abs() <= 128.0, "{}, not {exact}", d[0]);
    assert_all(&d, d[0]);
    Ok(())
}
