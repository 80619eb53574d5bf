//! Tiles that are cut along k.

use crate::{
    harness::Outcome,
    subject::{COLUMNS, ROWS, Subject, Usage, assert_all, crossed, real_parts, split_k},
};
use falchion::{Activation, ElementType::*, Schedule};
use falchion_reference::{
    Case,
    Factors::{PerColumn, PerRow},
    Fill::{self, Constant, SmallIntegers},
};
use std::collections::BTreeSet;

fn schedule_of(subject: Subject, case: Case) -> Outcome<Schedule> {
    Ok(subject.stage(case, subject.wide())?.plan()?.choice().ok_or("D is empty")?.schedule())
}

/// Runs `case` in two parts, where A is all ones and B is `-value` in one part and `value` in the
/// other; both if the parts are the halves of `k`, and if they take turns.
fn run_in_halves(subject: Subject, case: Case, k: usize, value: f64) -> Outcome<Vec<f64>> {
    let (subject, mut results) = (subject.scheduled(split_k(2)), Vec::new());
    for run in BTreeSet::from([k / 2, subject.step()]) {
        let by_part = |[_, place, _]: [usize; 3]| [-value, value][place / run % 2];
        let case = case.fill(Constant(1.0), Fill::With(&by_part));
        assert_eq!(schedule_of(subject, case)?, split_k(2));
        results.extend(subject.check(case)?);
    }
    Ok(results)
}

pub(super) fn any_count_is_right(subject: Subject) -> Outcome {
    let (step, ragged) = (subject.step(), 2 * subject.step() + subject.unit());
    for (k, asked, made) in [
        (ragged, 1, Schedule::Whole),
        (ragged, u32::MAX, split_k(3)),
        (4 * step, 3, split_k(2)),
        (3, 4, Schedule::Whole),
        (0, 2, Schedule::Whole),
    ] {
        let (subject, case) = (subject.scheduled(split_k(asked)), Case::new(5, 7, k));
        assert_eq!(schedule_of(subject, case)?, made, "{asked} parts of {k}");
        subject.run(case, subject.wide())?;
    }
    Ok(())
}

/// Each part's sum is past the range of f16.
pub(super) fn partial_sums_stay_wide(subject: Subject) -> Outcome {
    let k = subject.sized(4096, 2 * subject.step());
    let large = 64.0 * (4096 / k) as f64;
    assert_all(&run_in_halves(subject, Case::new(8, 8, k), k, large)?, 0.0);
    Ok(())
}

pub(super) fn the_epilogue_meets_only_the_total(subject: Subject) -> Outcome {
    let k = subject.sized(4096.max(2 * subject.step()), 2 * subject.step());
    if subject.operands[0] != B1 {
        let bias = PerColumn(subject.float(), Constant(3.0));
        let layer = subject.activated(Case::new(8, 8, k).bias(bias), Activation::Relu);
        assert_all(&run_in_halves(subject, layer, k, 1.0)?, 3.0);
    }

    let (split, float, nan) = (subject.scheduled(split_k(2)), subject.float(), Constant(f64::NAN));
    let case = Case::new(21, 72, subject.step() + subject.unit());
    let with_bias = case.bias(PerRow(subject.wide(), SmallIntegers));
    let cases = [
        case.c(0.0, nan, ROWS).c_type(float),
        case.alpha(0.0).c(1.0, SmallIntegers, COLUMNS),
        case.alpha(-2.0).accumulate(3.0, SmallIntegers),
        if float.is_complex() { with_bias } else { with_bias.clamp(-5.0, 40.0) },
        case.row_scales(PerRow(float, SmallIntegers))
            .column_scales(PerColumn(float, SmallIntegers)),
    ];
    for (case, d) in subject.share(crossed(cases, [ROWS, COLUMNS, ROWS.offset(1)])) {
        split.check(case.place(ROWS, COLUMNS, d))?;
    }
    Ok(())
}

/// Only in their own order does the last part survive the first two.
pub(super) fn parts_are_added_in_order(subject: Subject) -> Outcome {
    let part = subject.sized(4096, subject.step());
    let large =
        if matches!(subject.float(), F64 | C32 | C64) { 2f64.powi(30) } else { 2f64.powi(15) };
    // A step that is the part's own, whether parts lie end to end or take turns.
    let steps = part / subject.step();
    let own = |index: usize| ((index * steps - index).next_multiple_of(3) + index) * subject.step();
    let of_a = |[.., place]: [usize; 3]| match place / part {
        index if place == own(index) => [large, large, 1.0][index],
        _ => 0.0,
    };
    let of_b = |[_, place, _]: [usize; 3]| [large, -large, 1.0][place / part];
    let case = Case::new(8, 8, 3 * part).fill(Fill::With(&of_a), Fill::With(&of_b));
    let mut staged = subject.scheduled(split_k(3)).stage(case, subject.wide())?;
    let (plan, stream) = (staged.plan()?, subject.device.stream()?);
    let mut workspace = plan.workspace(&stream)?;
    for _ in 0..subject.sized(200, 2) {
        staged.launch(&plan, &mut workspace)?;
        assert_all(&real_parts(staged.check()?, subject.wide()), 1.0);
    }
    Ok(())
}

/// Some clusters take whole tiles, then the end of one tile and the head of the next.
pub(super) fn stream_k_evens_out_the_last_wave(subject: Subject) -> Outcome {
    let subject = subject.scheduled(Schedule::StreamK);
    let multiprocessors = subject.device.info().multiprocessors as usize;
    let (k, mut cut) = (4 * subject.step() + subject.unit(), 0);
    // Up to four blocks of small tiles share a multiprocessor.
    let full = multiprocessors * if subject.kernel.tile()[0] <= 64 { 12 } else { 2 };
    for batch in [3, full + subject.sized(43, 3)] {
        let case = Case::new(8, 16, k).batch(batch).place(ROWS, COLUMNS.broadcast(), ROWS);
        cut += usize::from(schedule_of(subject, case)? == Schedule::StreamK);
        subject.run(case.bias(PerColumn(subject.wide(), SmallIntegers)), subject.usual())?;
    }
    assert_eq!(cut, 2);
    Ok(())
}

pub(super) fn slots_are_reused_past_the_limit(subject: Subject) -> Outcome {
    const LIMIT: usize = 32 << 20;
    let [rows, columns, _] = subject.kernel.tile().map(|extent| extent as usize);
    let (subject, k) = (subject.scheduled(split_k(2)), 2 * subject.step());
    let case = Case::new(1, 16, k).batch(LIMIT / (rows * columns * 4) + 1);
    let case = case.place(ROWS, COLUMNS.broadcast(), ROWS);
    let size = |subject: Subject| {
        Outcome::Ok(subject.stage(case, subject.wide())?.plan()?.workspace_size())
    };
    let partials = size(subject)? - size(subject.scheduled(Schedule::Whole))?;
    assert!((LIMIT / 2..=LIMIT).contains(&partials), "{partials}");
    subject.run(case, subject.wide()).map(drop)
}

/// In both orientations too, if the kernel has them.
pub(super) fn every_choice_is_right(subject: Subject) -> Outcome {
    let subject = subject.with(Usage { schedule: None, ..subject.usage });
    let (m, n) = subject.sized((136, 200), (24, 40));
    for (d, output) in subject.share(crossed([ROWS, COLUMNS], subject.narrow_and_wide())) {
        let case = Case::new(m, n, 3 * subject.step()).place(ROWS, COLUMNS, d);
        let choices = subject.stage(case, output)?.choices()?;
        assert!(!choices.is_empty());
        let every = choices.len().div_ceil(subject.sized(64, 4));
        for choice in choices.iter().step_by(every) {
            subject.run(case.choice(choice), output)?;
        }
    }
    Ok(())
}
