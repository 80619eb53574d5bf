//! 2:4 sparse operands.

use crate::{
    harness::Outcome,
    subject::{COLUMNS, ROWS, Subject, Usage},
};
use falchion_reference::{Case, Fill, Side};

pub(super) fn sparse_metadata(subject: Subject) -> Outcome {
    let with_bits = |count| (0..16u8).filter(move |mask| mask.count_ones() == count);
    let pairs: Vec<_> = with_bits(2).collect();
    let fewer: Vec<_> = with_bits(1).chain([0]).collect();
    for masks in [pairs, fewer] {
        // The pattern changes along both axes, and does not repeat with any power of two.
        let a = |[_, row, k]: [usize; 3]| {
            let mask = masks[(row + k / 4 + k / 28 * (row / 7 + 1)) % masks.len()];
            f64::from(mask >> (k % 4) & 1) * (1 + (row + k) % 3) as f64
        };
        // The last group has each length.
        for k in (subject.step() + 17..).take(4) {
            let case = Case::new(24, 16, k).fill(Fill::With(&a), Fill::SmallIntegers);
            subject.run(case, subject.wide())?;
        }
    }
    Ok(())
}

pub(super) fn either_operand_may_be_sparse(subject: Subject) -> Outcome {
    let (lines, others) = subject.sized((656, 400), subject.two_tiles());
    let k = subject.sized(subject.past_the_pipeline(), subject.step()) + 16;
    for (side, m, n) in [(Side::A, lines, others), (Side::B, others, lines)] {
        let subject = subject.with(Usage { sparse: Some(side), ..subject.usage });
        for (d, other) in [(ROWS, COLUMNS), (COLUMNS, ROWS)] {
            subject.run(Case::new(m, n, k).place(ROWS, COLUMNS, d), subject.usual())?;
            let ragged = Case::new(37, 21, 50).batch(2).place(COLUMNS, ROWS, d);
            subject.run(ragged.c(2.0, Fill::SmallIntegers, other), subject.wide())?;
        }
    }
    Ok(())
}
