//! Integer sums, and their way to each type of output.

use super::epilogue::writer_paths;
use crate::{
    harness::Outcome,
    subject::{COLUMNS, Family, ROWS, Subject, Usage, assert_all, split_k},
};
use falchion::{Activation, ElementType::*, Schedule};
use falchion_reference::{
    Case,
    Factors::{PerColumn, PerRow},
    Fill,
};

/// A GEMM whose sums, times `alpha`, are all `alpha` times `sum`.
fn summing_to(subject: Subject, [m, n]: [usize; 2], sum: i32, alpha: f64) -> Case<'static> {
    let case = subject.ones(m, n, subject.depth_for(sum.unsigned_abs() as usize));
    let sign = sum.signum().into();
    match subject.family() {
        // A count of bits is never negative.
        Family::Bits => case.alpha(alpha * sign),
        _ => case.fill(Fill::Constant(1.0), Fill::Constant(sign)).alpha(alpha),
    }
}

pub(super) fn saturation_by_path(subject: Subject) -> Outcome {
    let table = [
        (200, 1.0, S8, 127.0),
        (-200, 1.0, S8, -128.0),
        (-7, 50.5, S8, -128.0),
        (7, 50.0, U8, 255.0),
        (-7, 1.0, U8, 0.0),
        (5, 0.5, S8, 2.0),
        (7, 0.5, S8, 4.0),
        (7, 1e9, S32, i32::MAX.into()),
        (-7, 1e10, S32, i32::MIN.into()),
        (7, f64::NAN, S32, 0.0),
    ];
    for (sum, alpha, output, expected) in table {
        let [plain, with_c, _] = writer_paths(summing_to(subject, [8, 16], sum, alpha));
        for case in subject.share([plain, with_c, summing_to(subject, [1, 17], sum, alpha)]) {
            assert_all(&subject.run(case, output)?, expected);
        }
    }
    Ok(())
}

pub(super) fn integers_through_a_float(subject: Subject) -> Outcome {
    let (odd, most) = (16_777_217.0, f64::from(i32::MAX));
    let sixteen = |alpha| summing_to(subject, [8, 8], 16, alpha);
    let from_memory = sixteen(1.0)
        .alpha_from(PerRow(S32, Fill::Constant(odd)))
        .c(1.0, Fill::Constant(odd), ROWS)
        .beta_from(PerColumn(S8, Fill::Constant(-3.0)));
    let table = [
        (sixteen(1.0).c(1.0, Fill::Constant(odd), ROWS), 16_777_233.0),
        (sixteen(odd), 16.0 * odd),
        (from_memory, 13.0 * odd),
        // Each term is far outside 32 bits.
        (sixteen(most).c(-16.0, Fill::Constant(most - 1.0), ROWS), 16.0),
        // One float among the inputs is what asks for f32.
        (sixteen(odd).c(1.0, Fill::Constant(0.0), ROWS).c_type(F32), 16.0 * (odd - 1.0)),
    ];
    for (case, expected) in table {
        for d in subject.share([ROWS, COLUMNS.offset(1)]) {
            assert_all(&subject.run(case.place(ROWS, COLUMNS, d), S32)?, expected);
        }
    }
    // Products of up to 62 bits, which must not wrap on their way to saturation.
    let (any, k) = (Fill::FullRange, subject.unit());
    let huge = Case::new(8, 8, k).fill(any, any).c(1.0, any, ROWS);
    subject.run(huge.alpha_from(PerRow(S32, any)).beta_from(PerColumn(S32, any)), S32)?;

    if subject.kernel.operand_types().contains(&U8) {
        let (subject, case) = brightest(subject, 259);
        assert_all(&subject.run(case, S32)?, 16_841_475.0);
    }
    Ok(())
}

pub(super) fn fractions_dropped(subject: Subject) -> Outcome {
    let sixteen = |alpha| summing_to(subject, [4, 4], 16, alpha);
    for case in subject.share(writer_paths(sixteen(0.078125).activation(Activation::Relu))) {
        assert_all(&subject.run(case, F32)?, 1.25);
    }
    let tens = Fill::Constant(10.0);
    assert_all(&subject.run(sixteen(1.0).c(0.5, tens, ROWS), S32)?, 21.0);
    let with_halves = sixteen(1.0).c(3.0, Fill::Constant(0.5), ROWS).c_type(F16);
    assert_all(&subject.run(with_halves, S32)?, 18.0);
    let by_quarters = sixteen(1.0).column_scales(PerColumn(F32, Fill::Constant(0.25)));
    assert_all(&subject.run(by_quarters, S32)?, 4.0);
    Ok(())
}

pub(super) fn outputs_of_64_bits(subject: Subject) -> Outcome {
    let (m, n) = subject.sized(subject.two_tiles(), (20, 70));
    let case =
        Case::new(m, n, subject.step() + subject.unit()).fill(Fill::FullRange, Fill::FullRange);
    let huge = Fill::Constant(-(2f64.powi(40)));
    let cases = [
        case,
        case.batch(2).place(ROWS, COLUMNS, COLUMNS.offset(1)),
        case.alpha(i32::MAX).c(-3.0, huge, COLUMNS).activation(Activation::Relu),
        case.alpha_from(PerRow(S64, Fill::Constant(2f64.powi(62)))),
        case.alpha(0.5).c(1.0, huge, ROWS).bias(PerColumn(Bf16, Fill::Normal)),
        case.alpha(0.0).c(1.0, huge, ROWS),
        Case::new(m, n, 0).c(2.0, huge, ROWS),
    ];
    for (case, usage) in
        subject.share(cases).into_iter().zip(subject.variants().into_iter().cycle())
    {
        subject.with(usage).run(case, S64)?;
        subject.with(usage).scheduled(split_k(2)).run(case, S64)?;
    }
    Ok(())
}

pub(super) fn sums_pass_32_bits(subject: Subject) -> Outcome {
    let most = f64::from(i32::MAX);
    // The longest sum that fits, the shortest that does not, and one of several parts.
    for terms in [33_025, 33_026, 150_528] {
        let ((subject, case), sum) = (brightest(subject, terms), 255.0 * 255.0 * terms as f64);
        for subject in
            [Schedule::Whole, split_k(7), Schedule::StreamK].map(|it| subject.scheduled(it))
        {
            assert_all(&subject.run(case, S64)?, sum);
            assert_all(&subject.run(case, S32)?, sum.min(most));
            assert_all(&subject.run(case, F32)?, (sum as f32).into());
            assert_all(&subject.run(case.alpha(-1.0), S8)?, -128.0);
        }
        let back_in_range = case.c(-(terms as f64), Fill::Constant(65_000.0), ROWS);
        assert_all(&subject.run(back_in_range, S32)?, 25.0 * terms as f64);
    }
    let (m, n) = subject.two_tiles();
    let signed = subject.with(Usage { operands: [S8, U8], ..subject.usage });
    signed.run(Case::new(m, n, 140_001).fill(Fill::FullRange, Fill::FullRange), S32).map(drop)
}

/// With this many terms of 255·255.
fn brightest(subject: Subject, terms: usize) -> (Subject, Case<'static>) {
    let case = Case::new(8, 8, subject.depth_for(terms));
    let subject = subject.with(Usage { operands: [U8; 2], ..subject.usage });
    (subject, case.fill(Fill::Constant(255.0), Fill::Constant(255.0)))
}
