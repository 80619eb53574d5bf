//! Epilogues that see their neighbours or reduce: rows are D's, whichever operand comes first.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    kernels::row_epilogues::{Apart, FAR, HALVES, MIDDLE, NEAR, PEAK, Peak, STACKED},
    mirrored::{BATCH, M, Mirrored, Operands},
    subject::{crossed, split_k},
};
use falchion::{
    Device, Element, Float, Gemm, Kernels, Layout, OpClass, Schedule, bf16, e4m3, e5m2,
};
use falchion_epilogue::{Epilogue, Position, Reduced, WithNeighbour};
use falchion_reference::normal;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_hopper:
        neighbours_in_a_warp,
        neighbours_in_the_next_warp,
        neighbours_in_the_next_warpgroup,
        neighbours_in_the_other_accumulator,
        neighbours_in_half_a_tile,
        a_reduction_sees_only_its_row,
        long_rows_repeat_their_bits,
        totals_do_not_depend_on_where_d_lies,
    );
    add_tests!(suite.on_emulator: each_argument_is_checked);
}

/// Each kernel, with tiles whole and cut, and D either way round and off TMA's alignment.
fn ways(columns: usize) -> Vec<((OpClass, Schedule), Layout)> {
    let kernels = crossed([OpClass::Wgmma, OpClass::Mma], [Schedule::Whole, split_k(2)]);
    let padded =
        Layout::row_major((BATCH, M, columns + 1)).with_matrices([M, columns], [columns + 1, 1]);
    let shape = (BATCH, M, columns);
    crossed(kernels, [Layout::row_major(shape), Layout::column_major(shape), padded]).collect()
}

fn neighbours<const DISTANCE: u32>(
    device: &Device,
    kernels: &'static Kernels<Apart<DISTANCE>>,
    n: usize,
) -> Outcome {
    let operands = Operands::new(device, n)?;
    for ((op_class, schedule), layout) in ways(n) {
        let (c, mut d) =
            (Mirrored::<f32>::new(device, layout, 3)?, Mirrored::<f32>::new(device, layout, 4)?);
        let mut totals = Mirrored::<f32>::new(device, Layout::row_major((BATCH, M, 1)), 5)?;
        let gemm = operands
            .gemm()?
            .epilogue(kernels, Apart, c.view()?)
            .op_class(op_class)
            .schedule(schedule);
        let plan = gemm.plan((d.view()?, totals.view()?))?;
        let is_column_major = layout.strides().row == 1;
        assert!(
            !is_column_major
                || gemm.choices((d.view()?, totals.view()?))?.iter().any(|it| it.is_transposed())
        );
        let stream = device.stream()?;
        plan.launch(&gemm, (d.view_mut()?, totals.view_mut()?), &mut plan.workspace(&stream)?)?;

        let expected = |at: Position| {
            let [own, neighbour] = [0, DISTANCE]
                .map(|it| operands.sums::<1>(Position::new(at.batch, at.row, at.column ^ it))[0]);
            let Reduced(value, term) =
                Apart::<DISTANCE>.apply(WithNeighbour { own, neighbour }, c.get(at), at);
            (value, term.0)
        };
        d.check(|at| expected(at).0)?;
        totals.check(|at| (0..n as u32).map(|column| expected(at.moved(0, column)).1).sum())?;
    }
    Ok(())
}

fn neighbours_in_a_warp(device: &Device) -> Outcome {
    neighbours(device, &NEAR, 136)
}

fn neighbours_in_the_next_warp(device: &Device) -> Outcome {
    neighbours(device, &MIDDLE, 160)
}

fn neighbours_in_the_next_warpgroup(device: &Device) -> Outcome {
    neighbours(device, &FAR, 384)
}

fn neighbours_in_the_other_accumulator(device: &Device) -> Outcome {
    neighbours(device, &STACKED, 384)
}

fn neighbours_in_half_a_tile(device: &Device) -> Outcome {
    neighbours(device, &HALVES, 192)
}

fn a_reduction_sees_only_its_row(device: &Device) -> Outcome {
    fn check<D: Float + Element>(device: &Device, n: usize) -> Outcome {
        let operands = Operands::new(device, n)?;
        let sum = |index: usize, column| {
            operands.sums::<1>(Position::new((index / M) as u32, (index % M) as u32, column))[0]
        };
        let first_peak = |rows: std::ops::Range<usize>| {
            let all = rows.flat_map(|row| {
                (0..n as u32).map(move |column| (-sum(row, column) as i32, column as i32))
            });
            all.min().map_or(-1, |it| it.1)
        };
        for (((op_class, schedule), layout), rows) in
            ways(n).into_iter().zip([M, M, 1, 1, M].into_iter().cycle())
        {
            let (mut d, mut peaks) =
                (Mirrored::<D>::new(device, layout, 3)?, device.zeros::<i32>((BATCH, rows, 1))?);
            let gemm =
                operands.gemm()?.epilogue(&PEAK, Peak, ()).op_class(op_class).schedule(schedule);
            gemm.run((d.view_mut()?, &mut peaks))?;
            d.check(|at| operands.sums::<1>(at)[0])?;
            let expected =
                (0..BATCH * rows).map(|it| first_peak(it * M / rows..(it + 1) * M / rows));
            assert_eq!(
                peaks.download()?,
                Vec::from_iter(expected),
                "{op_class} {schedule} {layout}"
            );
        }
        Ok(())
    }
    check::<bf16>(device, 139)?;
    check::<e4m3>(device, 144)?;
    check::<e5m2>(device, 48)
}

/// These take a block for each row, and their sums are rounded, so any change of order would show.
fn long_rows_repeat_their_bits(device: &Device) -> Outcome {
    let (m, n, k) = (2, 8320, 16);
    let (x, w) = (
        device.upload(&normal::<bf16>(m * k, 1), (m, k))?,
        device.upload(&normal::<bf16>(n * k, 2), (n, k))?,
    );
    let zero = device.zeros::<f32>((1, 1))?;
    let gemm = Gemm::new(&x, w.t()).epilogue(&FAR, Apart, &zero);
    let run = || -> Outcome<_> {
        let (mut d, mut totals) = (device.zeros::<f32>((m, n))?, device.zeros::<f32>((m, 1))?);
        gemm.run((&mut d, &mut totals))?;
        Ok((d.download()?, totals.download()?))
    };
    let (d, totals) = run()?;
    for (row, total) in d.chunks(n).zip(&totals) {
        let expected: f64 =
            row.iter().enumerate().map(|(column, &it)| f64::from(it) + (column % 3) as f64).sum();
        assert!((f64::from(*total) - expected).abs() < 0.05, "{total} for {expected}");
    }
    assert_eq!(run()?.1, totals);
    Ok(())
}

/// One plan stores by TMA or not, by the address of D.
fn totals_do_not_depend_on_where_d_lies(device: &Device) -> Outcome {
    let (m, n, k) = (128, 128, 16);
    let x = device.upload(&normal::<bf16>(m * k, 1), (m, k))?;
    let w = device.upload(&normal::<bf16>(n * k, 2), (n, k))?;
    let (zero, mut pool) = (device.zeros::<f32>((1, 1))?, device.zeros::<f32>((1, m * n + 1))?);
    let (mut totals, stream) = (device.zeros::<f32>((m, 1))?, device.stream()?);
    let gemm = Gemm::new(&x, w.t()).epilogue(&FAR, Apart, &zero).op_class(OpClass::Wgmma);
    for layout in [Layout::row_major((m, n)), Layout::column_major((m, n))] {
        let plan = gemm.plan((pool.view_as(0, layout)?, &totals))?;
        let mut run = |offset| -> Outcome<_> {
            let outputs = (pool.view_mut_as(offset, layout)?, &mut totals);
            plan.launch(&gemm, outputs, &mut plan.workspace(&stream)?)?;
            Ok(totals.download()?)
        };
        assert_eq!(run(0)?, run(1)?, "{layout}");
    }
    Ok(())
}

fn each_argument_is_checked(device: &Device) -> Outcome {
    let (a, b, empty) = (
        device.zeros::<bf16>((4, 8))?,
        device.zeros::<bf16>((8, 12))?,
        device.zeros::<bf16>((8, 0))?,
    );
    let (mut d, one) = (device.zeros::<f32>((4, 12))?, device.zeros::<f32>((1, 1))?);
    let (mut floats, mut peaks) = (device.zeros::<f32>((4, 1))?, device.zeros::<i32>((4, 1))?);
    assert_refused(
        Gemm::new(&a, &b).epilogue(&NEAR, Apart, &one).run((&mut d, &mut floats)),
        "B has 12 columns, and needs a multiple of 8: twice the distance to a neighbour",
    );
    let peak = Gemm::new(&a, &b).epilogue(&PEAK, Peak, ());
    assert_refused(
        peak.run((&mut d, &mut floats)),
        "output 1 is f32, and needs to be s32, the type of the reduction's results",
    );
    assert_refused(
        peak.run((&mut d, peaks.view_mut().t())),
        "output 1 takes the reduction and is 1x4: it needs to be 4x1 for a result from each row, or 1x1 for a result from each matrix",
    );
    assert_refused(
        Gemm::new(&a, &empty)
            .epilogue(&PEAK, Peak, ())
            .run((&mut device.zeros::<f32>((4, 0))?, &mut peaks)),
        "D is 4x0, so there is nothing to reduce",
    );
    Ok(())
}
