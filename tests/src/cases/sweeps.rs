//! Many sizes, types and values, against the oracle alone.

use crate::{
    harness::Outcome,
    subject::{COLUMNS, Family, ROWS, Subject, split_k},
};
use falchion::{OpClass, Schedule};
use falchion_reference::{Case, Fill, Testbed};

/// About the most multiply-adds of one emulated case.
const SWEPT_TERMS: usize = 1 << 25;

pub(super) fn cutlass_sweep(subject: Subject) -> Outcome {
    let a = if subject.kernel.op_class() == OpClass::Simt { 1 } else { subject.unit() };
    // Eight tiles each way meet every edge that more would, in less of the emulator's time.
    let most = (SWEPT_TERMS / subject.past_the_pipeline()).isqrt().clamp(4 * a, 512);
    let [rows, columns, _] = subject
        .kernel
        .tile()
        .map(|it| subject.sized(512, (8 * it as usize).clamp(4 * a, most) / a * a));
    for corner in 0..8 {
        let pick = |axis: u32, large| if corner >> axis & 1 == 1 { large } else { a };
        let (m, n) = (pick(0, subject.rows(rows - 3 * a)), pick(1, columns - 2 * a));
        let case = Case::new(m, n, pick(2, subject.past_the_pipeline() - a));
        let case = case.c(2.0, Fill::SmallIntegers, ROWS);
        // A k of one step is never cut.
        let splits =
            if corner < 4 { 1..=1 } else { subject.sized(1..=3, corner % 3 + 1..=corner % 3 + 1) };
        for parts in splits {
            subject.scheduled(split_k(parts)).run(case, subject.usual())?;
        }
    }
    Ok(())
}

pub(super) fn cutlass_binary_sizes(subject: Subject) -> Outcome {
    let testbed = Testbed::new(subject.device, subject.kernel);
    let sizes = [
        (32, 32, 256),
        (32, 32, 512),
        (64, 64, 256),
        (64, 32, 256),
        (32, 64, 256),
        (128, 128, 256),
        (512, 512, 256),
        (128, 128, 1024),
    ];
    for (m, n, k) in sizes {
        let outcome = testbed.run_binary_gemm(m, n, k, 1, 2);
        outcome.map_err(|failure| format!("{m}x{n}x{k}: {failure}"))?;
    }
    Ok(())
}

pub(super) fn every_pair_over_its_full_range(subject: Subject) -> Outcome {
    let any = Fill::FullRange;
    let (case, mut random) = (|k| Case::new(64, 48, k).fill(any, any), subject.random());
    for usage in subject.variants() {
        let (subject, seed) = (subject.with(usage), random.u64(..));
        // A column-major D swaps the operands, and so must swap their types.
        for d in subject.share([ROWS, COLUMNS]) {
            subject
                .run(case(3 * subject.unit()).place(ROWS, COLUMNS, d).seed(seed), subject.wide())?;
        }
        // A sum of fp8 is judged by its largest terms, so each product is also seen alone.
        if subject.family() == Family::Float8 {
            subject.run(case(1).seed(seed), subject.wide())?;
        }
    }
    Ok(())
}

pub(super) fn real_values_repeat_their_bits(subject: Subject) -> Outcome {
    let (m, n, k) = subject.sized((264, 264, 2052), (72, 72, 520));
    let fill = if subject.sums_integers() { Fill::FullRange } else { Fill::Normal };
    let case = Case::new(subject.rows(m), n, k).fill(fill, fill).alpha(0.3);
    if !subject.sums_integers() {
        subject.run(case, subject.narrow())?;
    }
    for schedule in subject.share([Schedule::Whole, Schedule::StreamK, split_k(3)]) {
        let run =
            || subject.scheduled(schedule).run(case.c(0.7, Fill::Normal, ROWS), subject.float());
        assert!(run()? == run()?);
    }
    Ok(())
}
