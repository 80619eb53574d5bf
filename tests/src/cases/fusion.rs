//! A bias, an activation and limits.

use super::epilogue::writer_paths;
use crate::{
    harness::Outcome,
    subject::{COLUMNS, ROWS, Subject, assert_all, crossed},
};
use falchion::{Activation::*, ElementType::*};
use falchion_reference::{
    Case,
    Factors::{PerColumn, PerRow, PerTensor},
    Fill::{self, Normal, SmallIntegers},
};

pub(super) fn a_bias_keeps_to_its_axis(subject: Subject) -> Outcome {
    let (shapes, k) = (subject.sized([(128, 256), (256, 128)], [(24, 136), (136, 24)]), 64);
    let (index, sum) =
        (Fill::With(&|[_, row, column]| (row + column) as f64), subject.sum_of_ones(k));
    let biases = [(PerColumn(subject.wide(), index), true), (PerRow(subject.wide(), index), false)];
    let variations = crossed(crossed(shapes, biases), [ROWS, COLUMNS]);
    for (((m, n), (bias, is_per_column)), d) in subject.share(variations) {
        let case = subject.ones(m, n, k).bias(bias).place(ROWS, COLUMNS, d);
        let own = |place: usize| if is_per_column { place % n } else { place / n };
        let expected: Vec<_> = (0..m * n).map(|place| sum + own(place) as f64).collect();
        assert_eq!(subject.check(case)?, expected, "{case:?}");
    }
    Ok(())
}

/// Each on the writer's paths: by TMA to the usual type and to another, and staged in two ways.
pub(super) fn every_activation(subject: Subject) -> Outcome {
    let [half, single] = [F16, F32].map(|it| subject.stored(it));
    let layer =
        Case::new(subject.rows(24), 160, subject.unit()).alpha(0.05).bias(PerColumn(half, Normal));
    let curves = [Relu, LeakyRelu(-0.3), Gelu, GeluTanh, Sigmoid, Silu, Tanh];
    let cases = curves.map(|curve| layer.activation(curve)).into_iter().chain([
        layer.clamp(-0.25, 0.75),
        layer.activation(GeluTanh).clamp(-0.125, 1.0),
        layer
            .activation(Silu)
            .row_scales(PerRow(single, Normal))
            .column_scales(PerColumn(half, Normal)),
        layer
            .alpha(1.0)
            .bias(PerRow(subject.wide(), SmallIntegers))
            .activation(Relu)
            .clamp(-1.0, 6.0),
    ]);
    let variations = cases.flat_map(|case| {
        let (with_c, unaligned) =
            (case.c(0.5, Normal, ROWS), case.place(ROWS, COLUMNS, ROWS.offset(1)));
        let by_columns = case.place(ROWS, COLUMNS, COLUMNS);
        [
            (case, subject.usual()),
            (by_columns, single),
            (with_c, single),
            (unaligned, subject.wide()),
        ]
    });
    for (case, output) in subject.share(variations) {
        subject.run(case, output)?;
    }
    Ok(())
}

/// The next tile's bias is loaded while one is still being stored.
pub(super) fn each_tile_meets_its_own_bias(subject: Subject) -> Outcome {
    let (n, batch) = (subject.kernel.tile()[1].max(16) as usize - 8, subject.sized(400, 5));
    // A B for each matrix, more rows or twelve steps of bits would keep the oracle busy for minutes.
    let m = if subject.is_packed() { 2 } else { 8 };
    let layer = |k| {
        let case = Case::new(m, n, k).batch(batch).place(ROWS, COLUMNS.broadcast(), ROWS);
        case.alpha(0.125).bias(PerColumn(subject.float(), Normal))
    };
    let steps = subject.sized(768 / subject.step(), 3).clamp(2, 12);
    let depths = [0, subject.unit(), steps * subject.step()];
    for (k, curve) in subject.share(crossed(depths, [Relu, GeluTanh, Silu])) {
        subject.run(subject.activated(layer(k), curve), subject.usual())?;
    }
    Ok(())
}

/// Each of the stock epilogue's modes, either way round, over more tiles than there are blocks.
pub(super) fn every_fast_path(subject: Subject) -> Outcome {
    let ((m, n), batch) = (subject.sized((200, 328), (subject.rows(24), 72)), subject.sized(70, 5));
    let (half, single) = (subject.stored(Bf16), subject.float());
    let cases = [ROWS, COLUMNS].into_iter().flat_map(|d| {
        let plain =
            Case::new(m, n, subject.unit()).batch(batch).place(ROWS, COLUMNS.broadcast(), d);
        let (with_bias, usual) = (plain.bias(PerColumn(half, Normal)), subject.usual());
        let scaled = plain.column_scales(PerColumn(single, Normal));
        [
            (plain.alpha(3.0), usual),
            (scaled.row_scales(PerRow(single, Normal)), half),
            (
                scaled.row_scales(PerRow(single, Normal)).column_scales(PerTensor(single, Normal)),
                half,
            ),
            (with_bias, usual),
            (plain, single),
            (subject.activated(with_bias.alpha(0.5), Relu), usual),
            (subject.activated(with_bias, GeluTanh), usual),
            (plain.c(1.0, SmallIntegers, d).alpha(2.0), usual),
            (plain.c(-2.0, SmallIntegers, d), usual),
            (with_bias.accumulate(1.0, SmallIntegers), usual),
        ]
    });
    for (case, output) in subject.share(cases) {
        subject.run(case, output)?;
    }
    Ok(())
}

pub(super) fn an_infinity_gives_the_limit(subject: Subject) -> Outcome {
    let bias = PerColumn(subject.float(), Fill::Constant(f64::NEG_INFINITY));
    let cases = [Gelu, GeluTanh, Silu, LeakyRelu(0.0)]
        .map(|it| subject.ones(8, 16, subject.unit()).bias(bias).activation(it));
    let outputs = [subject.usual(), subject.float()];
    for (case, output) in subject.share(crossed(cases.into_iter().flat_map(writer_paths), outputs))
    {
        assert_all(&subject.run(case, output)?, 0.0);
    }
    Ok(())
}
