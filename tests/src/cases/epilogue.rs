//! What happens to a sum before it is stored.

use crate::{
    harness::Outcome,
    subject::{COLUMNS, ROWS, Subject, assert_all, crossed, split_k},
};
use falchion::{ElementType::*, Schedule, half_t};
use falchion_reference::{
    Case,
    Factors::{PerColumn, PerRow, PerTensor},
    Fill,
};

const NAN: Fill = Fill::Constant(f64::NAN);

/// `case` on each of the writer's paths, if its rows are a multiple of 16 bytes.
pub(super) fn writer_paths(case: Case) -> [Case; 3] {
    [case, case.c(1.0, Fill::Constant(0.0), ROWS), case.place(ROWS, COLUMNS, ROWS.offset(1))]
}

pub(super) fn beta_of_zero_does_not_read_c(subject: Subject) -> Outcome {
    let sum = subject.sum_of_ones(3);
    subject.expect(subject.ones(5, 7, 3).c(0.0, NAN, ROWS).c_type(subject.float()), sum)?;
    let in_place = subject.ones(8, 8, 3).accumulate(0.0, NAN);
    assert_all(&subject.run(in_place, subject.float())?, sum);
    assert_all(&subject.run(in_place, subject.narrow())?, sum);
    Ok(())
}

pub(super) fn alpha_of_zero_does_not_read_a(subject: Subject) -> Outcome {
    let case = subject.ones(1, 4, 4);
    let case = if subject.sums_integers() { case } else { case.fill(NAN, NAN) };
    subject.expect(case.alpha(0.0).c(1.0, Fill::Constant(2.0), ROWS), 2.0)
}

pub(super) fn c_path_does_not_hang(subject: Subject) -> Outcome {
    let (m, n) = subject.two_tiles();
    let (m, n, k) = subject.sized((1024, 1024, 1024), (m, n, subject.step() + subject.unit()));
    let (case, eight) = (subject.ones(m, n, k), Fill::Constant(8.0));
    let (apart, in_place) = (case.c(1.0, eight, ROWS), case.accumulate(1.0, eight));
    for schedule in subject.share([Schedule::Whole, Schedule::StreamK, split_k(2)]) {
        let subject = subject.scheduled(schedule);
        assert_all(&subject.run(apart, subject.wide())?, subject.sum_of_ones(k) + 8.0);
        // Scaled down so that it shows in 8 bits.
        subject.run(in_place.alpha(1.0 / 16.0), subject.narrow())?;
    }
    Ok(())
}

pub(super) fn factors_come_from_device_memory(subject: Subject) -> Outcome {
    let (m, n, sum, wide) = (24, 72, subject.sum_of_ones(16), subject.wide());
    let counting = |index: usize| (index % 7 + 2) as f64;
    let along_either_axis = |[_, row, column]: [usize; 3]| counting(row + column);
    let fill = Fill::With(&along_either_axis);
    let (two, zero) = (PerTensor(wide, fill), PerTensor(subject.narrow(), Fill::Constant(0.0)));
    let (per_row, per_column) = (PerRow(wide, fill), PerColumn(wide, fill));
    let case = subject.ones(m, n, 16);
    let with_threes = case.c(1.0, Fill::Constant(3.0), ROWS);
    let with_nans = case.c(1.0, NAN, ROWS).c_type(subject.float());
    let cases: [(_, &dyn Fn(usize, usize) -> f64); 5] = [
        (case.alpha_from(two), &|_, _| 2.0 * sum),
        (with_nans.alpha_from(two).beta_from(zero), &|_, _| 2.0 * sum),
        (case.alpha_from(per_column), &|_, column| counting(column) * sum),
        (with_threes.beta_from(two), &|_, _| sum + 6.0),
        (with_threes.alpha_from(per_row).beta_from(per_column), &|row, column| {
            counting(row) * sum + 3.0 * counting(column)
        }),
    ];
    for ((case, element), d) in subject.share(crossed(cases, [ROWS, COLUMNS])) {
        let expected: Vec<_> = (0..m * n).map(|index| element(index / n, index % n)).collect();
        assert_eq!(
            subject.run(case.place(ROWS, COLUMNS, d), subject.usual())?,
            expected,
            "{case:?}"
        );
    }
    Ok(())
}

pub(super) fn scales_per_tensor_row_and_column(subject: Subject) -> Outcome {
    let ((m, n), real, whole) = (subject.two_tiles(), Fill::Normal, Fill::SmallIntegers);
    let (wide, narrow) = (subject.wide(), subject.narrow());
    let [half, brain, single] = [F16, Bf16, F32].map(|it| subject.stored(it));
    let sized = |m, n| Case::new(m, n, 2 * subject.unit());
    let (small, large) = (sized(24, 48).batch(2), sized(m, n));
    let both = |case: Case<'static>| {
        case.row_scales(PerRow(single, real)).column_scales(PerColumn(single, real))
    };
    let cases = [
        (small.row_scales(PerTensor(single, real)).column_scales(PerTensor(single, real)), brain),
        (small.row_scales(PerRow(brain, real)).alpha(0.3), half),
        (small.row_scales(PerTensor(half, real)).column_scales(PerColumn(single, real)), narrow),
        (small.row_scales(PerRow(wide, whole)).column_scales(PerColumn(narrow, whole)), wide),
        (both(sized(23, 45)).alpha_from(PerColumn(single, real)).c(0.7, real, COLUMNS), single),
        (both(large).alpha(0.3), brain),
    ];
    // TMA can store this in either layout, in any type, and both of its edges cut a patch.
    let aligned = both(sized(subject.rows(80), 144).batch(2)).alpha(0.3);
    let cases = cases.into_iter().chain(subject.outputs().iter().map(|&output| (aligned, output)));
    for ((case, output), d) in subject.share(crossed(cases, [ROWS, COLUMNS])) {
        subject.run(case.place(ROWS, COLUMNS, d), output)?;
    }
    Ok(())
}

/// Each type as D on each of the writer's paths, and as the C of another.
pub(super) fn every_output_type(subject: Subject) -> Outcome {
    let outputs = subject.outputs();
    let (long, k) = (subject.kernel.tile()[1].max(32) as usize - 16, 2 * subject.unit());
    let [plain, with_c, unaligned] = writer_paths(Case::new(40, long, k));
    let by_columns = Case::new(long, 40, k).place(ROWS, COLUMNS, COLUMNS).alpha(-3.0);
    let cases = outputs.iter().zip(outputs.iter().cycle().skip(1)).flat_map(|(&output, &other)| {
        let with_c = with_c.c(3.0, Fill::SmallIntegers, ROWS).c_type(other);
        [plain, by_columns, with_c, unaligned.alpha(0.3)].map(|case| (case, output))
    });
    for (case, output) in subject.share(cases) {
        subject.run(case, output)?;
    }
    Ok(())
}

pub(super) fn rounding(subject: Subject) -> Outcome {
    let power = |exponent| 2f64.powi(exponent);
    // Two products whose factors every float type has, an alpha, and what their sum rounds to.
    let table = [
        ([1.0, power(-4)], [1.0, power(-4)], 1.0, Bf16, 1.0),
        ([1.0, power(-4)], [1.0, 3.0 * power(-4)], 1.0, Bf16, 1.0 + power(-6)),
        ([1.0, power(-5)], [1.0, power(-6)], 1.0, F16, 1.0),
        ([256.0, -16.0], [256.0, 1.0], 1.0, F16, f64::INFINITY),
        ([power(-6), 0.0], [power(-6), 0.0], power(-12), F16, half_t::from_bits(1).into()),
    ];
    for (a, b, alpha, output, rounded) in table {
        let (of_a, of_b) = (|[.., k]: [usize; 3]| a[k], |[_, k, _]: [usize; 3]| b[k]);
        let case = if subject.sums_integers() {
            subject.ones(8, 8, 1).alpha(alpha * (a[0] * b[0] + a[1] * b[1]))
        } else {
            Case::new(8, 8, 2).fill(Fill::With(&of_a), Fill::With(&of_b)).alpha(alpha)
        };
        for case in subject.share(writer_paths(case)) {
            assert_all(&subject.run(case, output)?, rounded);
        }
    }
    Ok(())
}
