//! Extents that are empty, tiny or numerous.

use crate::{
    harness::Outcome,
    subject::{COLUMNS, ROWS, Subject, assert_all},
};
use falchion_reference::{Case, Fill};

pub(super) fn k_below_a_tile(subject: Subject) -> Outcome {
    let (short, seam) = subject.sized((33, subject.step() / 2), (5, subject.step()));
    let is_seam = |k: usize| k.is_multiple_of(seam) || k == subject.unit();
    let is_telling = |&k: &usize| k <= short || (k - 1..=k + 1).any(is_seam);
    let size = subject.sized(128, 24);
    for k in subject.share((1..=subject.past_the_pipeline() + 1).filter(is_telling)) {
        let case =
            subject.ones(size, size, k).place(ROWS.padded_to(16), COLUMNS.padded_to(16), ROWS);
        assert_all(&subject.run(case, subject.wide())?, subject.sum_of_ones(k));
    }
    Ok(())
}

pub(super) fn k_of_zero(subject: Subject) -> Outcome {
    subject.expect(Case::new(16, 16, 0).c(2.0, Fill::Constant(3.0), ROWS), 6.0)?;
    subject.expect(Case::new(300, 16, 0).batch(3).alpha(f64::INFINITY), 0.0)
}

pub(super) fn empty_output(subject: Subject) -> Outcome {
    for (batch, m, n) in [(1, 0, 8), (1, 8, 0), (0, 8, 8)] {
        let case = Case::new(m, n, 8).batch(batch);
        subject.check(case)?;
        assert!(subject.stage(case, subject.narrow())?.plan()?.kernel().is_none());
    }
    Ok(())
}

pub(super) fn grid_limits(subject: Subject) -> Outcome {
    let (count, usage) = (subject.sized(65537, 6), subject.usage);
    // A prime, so that the last matrix differs from the first.
    let by_matrix = |[batch, ..]: [usize; 3]| usage.wrapped(batch % 251);
    let case = Case::new(2, 2, 2).batch(count);
    let case = case.fill(Fill::With(&by_matrix), Fill::Constant(subject.identity()));
    let d = subject.run(case, subject.wide())?;
    assert_all(&d[4 * (count - 1)..], 2.0 * by_matrix([count - 1, 0, 0]));

    let wide = subject.ones(1, (count - 1) * subject.kernel.tile()[1] as usize + 1, 1);
    assert_all(&subject.run(wide, subject.narrow())?, 1.0);
    Ok(())
}

/// Each block takes several tiles, and starts each at another stage of its pipeline.
pub(super) fn tiles_outnumber_blocks(subject: Subject) -> Outcome {
    let count = subject.sized(5, 1) * subject.device.info().multiprocessors as usize + 1;
    let k = if subject.kernel.stages() == 2 { 2 } else { 1 } * subject.step() + subject.unit();
    let case = Case::new(8, 16, k).batch(count).place(ROWS, COLUMNS.broadcast(), ROWS);
    for output in subject.share(subject.narrow_and_wide()) {
        subject.run(case, output)?;
    }
    Ok(())
}
