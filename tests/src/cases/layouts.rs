//! Where the matrices lie.

use crate::{
    harness::Outcome,
    subject::{COLUMNS, ROWS, Subject, assert_all, crossed},
};
use falchion::{DeviceError, Error};
use falchion_reference::{Case, Fill, Placement};

pub(super) fn misalignment(subject: Subject) -> Outcome {
    for offsets in subject.share(0..8) {
        let [a, b, d] = [0, 1, 2].map(|which| COLUMNS.in_bytes().offset(offsets >> which & 1));
        subject.expect(subject.ones(3, 4, 5).place(a, b, d), subject.sum_of_ones(5))?;
    }
    Ok(())
}

pub(super) fn padding_is_not_data(subject: Subject) -> Outcome {
    let (rows, columns) = (ROWS.padded_to(16), COLUMNS.padded_to(16));
    let (case, sum) = (subject.ones(7, 9, 13), subject.sum_of_ones(13));
    subject.expect(case.place(rows, columns, rows), sum)?;
    subject.expect(case.place(columns, rows, columns), sum)
}

pub(super) fn broadcast_batch(subject: Subject) -> Outcome {
    let value = |batch| subject.usage.wrapped(batch + 1);
    let by_matrix = |[batch, ..]: [usize; 3]| value(batch);
    let case = Case::new(2, 3, 4).batch(3);
    let case = case.fill(Fill::Constant(subject.identity()), Fill::With(&by_matrix));
    let repeated = [Placement::strided(0, 4, 1), Placement::strided(0, 16, 1), ROWS.broadcast()];
    for a in subject.share(repeated) {
        let d = subject.run(case.place(a, COLUMNS, ROWS), subject.narrow())?;
        for (batch, d) in d.chunks(6).enumerate() {
            assert_all(d, subject.sum_of_ones(4) * value(batch));
        }
    }
    let shared_b = Case::new(40, 24, 2 * subject.unit()).place(ROWS, COLUMNS.broadcast(), ROWS);
    for output in subject.share(subject.narrow_and_wide()) {
        subject.run(shared_b.batch(3).c(2.0, Fill::SmallIntegers, ROWS.broadcast()), output)?;
    }

    let shared_d = case.place(ROWS, COLUMNS, Placement::strided(0, 3, 1));
    let refusal = subject.stage(shared_d, subject.narrow())?.run();
    assert!(matches!(refusal, Err(Error::Device(DeviceError::Overlapping { .. }))), "{refusal:?}");
    Ok(())
}

pub(super) fn stride_of_an_axis_of_one(subject: Subject) -> Outcome {
    let cases = [128, 1, 0, usize::MAX].into_iter().flat_map(|stride| {
        let one_row = Placement::strided(stride, stride, 1);
        let one_column = Placement::strided(stride, 1, stride);
        [
            ([1, 32, 16], [one_row, COLUMNS, one_row]),
            ([32, 1, 16], [ROWS, one_column, one_column]),
            ([32, 32, 1], [one_column, one_row, ROWS]),
        ]
    });
    for (([m, n, k], [a, b, d]), output) in subject.share(crossed(cases, subject.narrow_and_wide()))
    {
        let d = subject.run(subject.ones(m, n, k).place(a, b, d), output)?;
        assert_all(&d, subject.sum_of_ones(k));
    }
    Ok(())
}

pub(super) fn m_and_n_are_not_mixed_up(subject: Subject) -> Outcome {
    let (bias, along_a_row) = (Fill::With(&|[.., j]| j as f64), Placement::strided(0, 0, 1));
    for ((m, n), d) in subject.share(crossed([(128, 256), (256, 128)], [ROWS, COLUMNS])) {
        let m = subject.rows(m);
        let case = subject.ones(m, n, 64).place(ROWS, COLUMNS, d).c(1.0, bias, along_a_row);
        let row: Vec<_> = (0..n).map(|j| subject.sum_of_ones(64) + j as f64).collect();
        assert!(subject.run(case, subject.wide())? == row.repeat(m));
    }
    Ok(())
}

pub(super) fn every_layout(subject: Subject) -> Outcome {
    let (m, n) = subject.sized((656, 720), subject.two_tiles());
    let k = subject.sized(2, 1) * subject.step() + subject.unit();
    // A packed operand has one layout.
    let layouts = 0..if subject.is_packed() { 2 } else { 8 };
    for (layouts, output) in subject.share(crossed(layouts, subject.narrow_and_wide())) {
        let [d, a, b] = [0, 1, 2].map(|which| [ROWS, COLUMNS][layouts >> which & 1]);
        subject.run(Case::new(m, n, k).place(a, b, d).alpha(0.5), output)?;
    }
    Ok(())
}

pub(super) fn unusual_strides(subject: Subject) -> Outcome {
    let case = Case::new(24, 40, 80).batch(subject.sized(3, 2));
    let interleaved_matrices = |columns| Placement::strided(columns, 3 * columns, 1);
    let overlapping_rows = Placement::strided(32, 16, 1);
    let repeated_row = Placement::strided(80, 0, 1);
    let no_contiguous_axis = Placement::strided(24_000, 250, 3);
    let unusual = [interleaved_matrices(80), overlapping_rows, repeated_row, no_contiguous_axis];
    let cases = unusual.into_iter().flat_map(|unusual| {
        [
            case.place(unusual, COLUMNS, interleaved_matrices(40)),
            case.place(ROWS, unusual, no_contiguous_axis).c(-1.0, Fill::SmallIntegers, unusual),
        ]
    });
    for (case, output) in subject.share(crossed(cases, subject.narrow_and_wide())) {
        subject.run(case, output)?;
    }
    Ok(())
}
