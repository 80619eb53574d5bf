//! The ways in which GEMM libraries go wrong, crossed with every kernel in the catalogue.

use crate::{
    harness::{Outcome, Suite},
    subject::{Stored, Subject, assert_all},
};
use falchion::{
    Device, DeviceError, ElementType, Error, Float, KernelInfo, Layout, MatrixRef, OpClass,
    Strides, Workspace, bf16, half_t,
};
use falchion_reference::{Case, Fill, Placement};

const ROWS: Placement = Placement::ROWS;
const COLUMNS: Placement = Placement::COLUMNS;
const ONE: Fill = Fill::Constant(1.0);
const NAN: Fill = Fill::Constant(f32::NAN);

pub(crate) fn add(suite: &mut Suite) {
    for kernel in falchion::kernels() {
        match kernel.operand_type() {
            ElementType::F16 => add_rows::<half_t>(suite, kernel),
            ElementType::Bf16 => add_rows::<bf16>(suite, kernel),
            ElementType::Tf32 | ElementType::F32 => add_rows::<f32>(suite, kernel),
            ElementType::F64 => add_rows::<f64>(suite, kernel),
            other => panic!("no test runs {} on its {other} operands", kernel.name()),
        }
    }
}

fn add_rows<T: Stored>(suite: &mut Suite, kernel: &'static KernelInfo) {
    type Row<T> = fn(&Subject<T>) -> Outcome;
    macro_rules! rows {
        ($($row:ident $(unless_emulated $reason:literal)?,)*) => {
            [$((stringify!($row), $row as Row<T>, None$(.or(Some($reason)))?),)*]
        };
    }
    let rows = rows![
        misalignment,
        padding_is_not_data,
        k_below_a_tile,
        k_of_zero,
        empty_output,
        beta_of_zero_does_not_read_c,
        alpha_of_zero_does_not_read_a,
        c_path_does_not_hang,
        offsets_past_32_bits unless_emulated "skipped: needs gigabytes",
        strides_past_32_bits unless_emulated "skipped: needs gigabytes",
        grid_limits,
        workspace_is_only_scratch,
        rounding,
        precision_is_kept_unless_waived,
        factors_come_from_device_memory,
        broadcast_batch,
        stride_of_an_axis_of_one,
        m_and_n_are_not_mixed_up,
        cutlass_sweep,
        every_layout,
        unusual_strides,
        random_problems,
        real_values_repeat_their_bits,
    ];
    for (row, test, not_emulated) in rows {
        let name = format!("cases::{row}::{}", kernel.name());
        let test = move |device: &Device| test(&Subject::new(device, kernel));
        match not_emulated {
            Some(reason) => suite.skip(&format!("{name}::emulator"), reason),
            None => suite.on_emulator(&name, test),
        }
        suite.on_gpu_for(kernel.target(), &name, test);
    }
}

fn ones(m: usize, n: usize, k: usize) -> Case<'static> {
    Case::new(m, n, k).fill(ONE, ONE)
}

fn misalignment<T: Stored>(subject: &Subject<T>) -> Outcome {
    for offsets in 0..8 {
        let [a, b, d] = [0, 1, 2].map(|which| COLUMNS.offset(offsets >> which & 1));
        subject.expect(ones(3, 4, 5).place(a, b, d), 5.0)?;
    }
    Ok(())
}

fn padding_is_not_data<T: Stored>(subject: &Subject<T>) -> Outcome {
    let (rows, columns) = (ROWS.padded_to(16), COLUMNS.padded_to(16));
    subject.expect(ones(7, 9, 13).place(rows, columns, rows), 13.0)?;
    subject.expect(ones(7, 9, 13).place(columns, rows, columns), 13.0)
}

fn k_below_a_tile<T: Stored>(subject: &Subject<T>) -> Outcome {
    let step = subject.kernel.tile()[2] as usize;
    let past_the_pipeline = step * (subject.kernel.stages() as usize + 1) + 1;
    let near_a_step = |k: &usize| *k <= 17 || (k + 1) % step <= 2;
    for k in (1..=past_the_pipeline).filter(|k| subject.sized(true, near_a_step(k))) {
        let padded = ones(128, 128, k).place(ROWS.padded_to(8), COLUMNS.padded_to(8), ROWS);
        assert_all(&subject.run_to::<T::Sum>(padded)?, k as f32);
    }
    Ok(())
}

fn k_of_zero<T: Stored>(subject: &Subject<T>) -> Outcome {
    subject.expect(Case::new(16, 16, 0).c(2.0, Fill::Constant(3.0), ROWS), 6.0)?;
    subject.expect(Case::new(300, 16, 0).batch(3).alpha(f64::INFINITY), 0.0)
}

fn empty_output<T: Stored>(subject: &Subject<T>) -> Outcome {
    for (batch, m, n) in [(1, 0, 8), (1, 8, 0), (0, 8, 8)] {
        subject.check(Case::new(m, n, 8).batch(batch))?;
        let (a, b) = (subject.filled(1.0, (batch, m, 8))?, subject.filled(1.0, (batch, 8, n))?);
        let plan = subject.gemm(&a, &b).plan(&subject.device.zeros::<T>((batch, m, n))?)?;
        assert!(plan.kernel().is_none());
    }
    Ok(())
}

fn beta_of_zero_does_not_read_c<T: Stored>(subject: &Subject<T>) -> Outcome {
    subject.expect(ones(5, 7, 3).c(0.0, NAN, ROWS), 3.0)?;
    subject.expect(ones(8, 8, 3).accumulate(0.0, NAN), 3.0)
}

fn alpha_of_zero_does_not_read_a<T: Stored>(subject: &Subject<T>) -> Outcome {
    subject
        .expect(Case::new(1, 4, 4).fill(NAN, ONE).alpha(0.0).c(1.0, Fill::Constant(2.0), ROWS), 2.0)
}

fn c_path_does_not_hang<T: Stored>(subject: &Subject<T>) -> Outcome {
    let (m, n, k) = subject.sized((1024, 1024, 1024), (520, 264, 136));
    let eight = Fill::Constant(8.0);
    subject.expect(ones(m, n, k).c(1.0, eight, ROWS), k as f32 + 8.0)?;
    subject.expect(ones(m, n, k).accumulate(1.0, eight), k as f32 + 8.0)
}

/// Copies a small part of a matrix that is too large to download, as the C of an empty product.
fn fetch<T: Stored>(subject: &Subject<T>, part: MatrixRef<T>) -> Outcome<Vec<T>> {
    let shape = part.shape();
    let (a, b) = (subject.filled(0.0, (shape.rows, 0))?, subject.filled(0.0, (0, shape.columns))?);
    let mut copy = subject.device.zeros(shape)?;
    subject.gemm(&a, &b).c(part).run(&mut copy)?;
    Ok(copy.download()?)
}

fn offsets_past_32_bits<T: Stored>(subject: &Subject<T>) -> Outcome {
    let (m, n) = (65537, 65536);
    let (a, b) = (subject.filled(1.0, (m, 16))?, subject.filled(1.0, (n, 16))?);
    let mut d = subject.device.zeros::<T>((m, n))?;
    for (gemm, sum) in
        [(subject.gemm(&a, b.t()), 16.0), (subject.gemm(&a, b.t()).accumulate(), 32.0)]
    {
        gemm.run(&mut d)?;
        for row in [0, m / 2, m - 1] {
            assert_all(&fetch(subject, d.view().slice(row..=row, ..)?)?, sum);
        }
    }
    Ok(())
}

fn strides_past_32_bits<T: Stored>(subject: &Subject<T>) -> Outcome {
    let mut far = subject.device.zeros::<T>((1, (1 << 32) + 32))?;
    let (one, ones) = (subject.filled(1.0, (1, 1))?, subject.filled(1.0, (16, 16))?);
    // Aligned, and so read by TMA; then misaligned, and so repacked.
    for offset in [0, 1] {
        let layout =
            |columns| Layout::strided((3, columns), Strides { batch: 0, row: 1 << 31, column: 1 });
        for row in 0..3 {
            let target = far.view_mut_as(offset, layout(16))?.slice(row..=row, ..)?;
            subject.gemm(&one, ones.view().slice(..1, ..)?).alpha(row as u32 + 1).run(target)?;
        }
        let (b, mut d) = (ones.view().slice(.., ..8)?, subject.device.zeros::<T::Sum>((3, 8))?);
        subject.gemm(far.view_as(offset, layout(16))?, b).run(&mut d)?;
        assert_eq!(
            d.download()?,
            [[16.0; 8], [32.0; 8], [48.0; 8]].map(|row| row.map(T::Sum::round_from)).concat()
        );

        subject.gemm(ones.view().slice(..3, ..)?, b).run(far.view_mut_as(offset, layout(8))?)?;
        for row in 0..3 {
            assert_all(
                &fetch(subject, far.view_as(offset, layout(8))?.slice(row..=row, ..)?)?,
                16.0,
            );
        }
    }
    Ok(())
}

fn grid_limits<T: Stored>(subject: &Subject<T>) -> Outcome {
    let count = subject.sized(65537, 9);
    let by_matrix = Fill::With(|[batch, ..]| (batch % 251) as f32);
    let d = subject.run_to::<T::Sum>(Case::new(2, 2, 2).batch(count).fill(by_matrix, ONE))?;
    assert_all(&d[4 * (count - 1)..], 2.0 * ((count - 1) % 251) as f32);
    let wide = ones(1, (count - 1) * subject.kernel.tile()[1] as usize + 1, 1);
    assert_all(&subject.run_to::<T>(wide)?, 1.0);
    Ok(())
}

fn workspace_is_only_scratch<T: Stored>(subject: &Subject<T>) -> Outcome {
    let device = subject.device;
    let inputs = [subject.filled(1.0, (9, 13))?, subject.filled(2.0, (9, 13))?];
    let b = subject.filled(1.0, (13, 7))?;
    let mut outputs = [device.zeros::<T::Sum>((9, 7))?, device.zeros((9, 7))?];
    let plan = subject.gemm(&inputs[0], &b).plan(&outputs[0])?;
    let (size, streams) = (plan.workspace_size(), [device.stream()?, device.stream()?]);

    let dirty = device.upload(&vec![f32::from_bits(!0); size], (1, size))?;
    // SAFETY: `dirty` outlives these, has room for both, and is used for nothing else.
    let borrow =
        |bytes| unsafe { Workspace::from_raw_parts(&streams[0], dirty.view().address(), bytes) };
    let mut workspace = borrow(size)?;
    for which in [0, 1, 0] {
        plan.launch(&subject.gemm(&inputs[which], &b), &mut outputs[0], &mut workspace)?;
        assert_all(&outputs[0].download()?, 13.0 * (which + 1) as f32);
    }
    let refusal =
        plan.launch(&subject.gemm(&inputs[0], &b), &mut outputs[0], &mut borrow(size - 1)?);
    assert!(matches!(refusal, Err(Error::WorkspaceTooSmall { needed, .. }) if needed == size));

    let mut workspaces = [plan.workspace(&streams[0])?, plan.workspace(&streams[1])?];
    for which in (0..subject.sized(200, 2)).map(|launch| launch % 2) {
        plan.launch(
            &subject.gemm(&inputs[which], &b),
            &mut outputs[which],
            &mut workspaces[which],
        )?;
    }
    assert_all(&outputs[0].download()?, 13.0);
    assert_all(&outputs[1].download()?, 26.0);
    Ok(())
}

fn rounding<T: Stored>(subject: &Subject<T>) -> Outcome {
    /// Requires these `bits` of a·b in type `D`, from each of the writer's paths.
    fn expect<T: Stored, D: Float>(
        subject: &Subject<T>,
        a: [f32; 2],
        b: [f32; 2],
        bits: u16,
    ) -> Outcome {
        let upload =
            |values: [f32; 2]| subject.device.upload(&values.map(T::round_from).repeat(8), (8, 2));
        let (a, b, zeros) = (upload(a)?, upload(b)?, subject.device.zeros::<D>((8, 8))?);
        let gemm = subject.gemm(&a, b.t());
        for (gemm, offset) in [(gemm, 0), (gemm.c(&zeros), 0), (gemm, 1)] {
            let mut d = subject.device.zeros::<D>((1, 64 + offset))?;
            gemm.run(d.view_mut_as(offset, Layout::row_major((8, 8)))?)?;
            assert_eq!(bytemuck::cast_slice::<D, u16>(&d.download()?[offset..]), [bits; 64]);
        }
        Ok(())
    }
    let power = |exponent| 2f32.powi(exponent);
    if T::TYPE == ElementType::F64 {
        // It has no narrower output to round to.
        let refusal = subject.run_to::<f32>(ones(8, 8, 8)).expect_err("f32 was accepted");
        assert!(
            refusal.to_string().starts_with("D is f32, and with these operands it needs to be f64")
        );
        return Ok(());
    }
    expect::<T, bf16>(subject, [1.0, power(-8)], [1.0, 1.0], 0x3F80)?;
    expect::<T, bf16>(subject, [1.0, power(-8)], [1.0, 3.0], 0x3F82)?;
    expect::<T, half_t>(subject, [1.0, power(-11)], [1.0, 1.0], 0x3C00)?;
    expect::<T, half_t>(subject, [256.0, -16.0], [256.0, 1.0], 0x7C00)?;
    expect::<T, half_t>(subject, [power(-12), 0.0], [power(-12), 0.0], 0x0001)
}

/// An operand comes through the identity with all its bits, or for tf32 rounded to nearest even.
fn precision_is_kept_unless_waived<T: Stored>(subject: &Subject<T>) -> Outcome {
    const VALUES: [f32; 4] = [1024.5, 1025.5, 1024.75, -1024.25];
    let identity = Fill::With(|[_, row, column]| f32::from(row == column));
    let case = Case::new(128, 128, 128).fill(Fill::With(|[_, row, _]| VALUES[row % 4]), identity);
    let expected = if subject.is_tf32() {
        [1024.0, 1026.0, 1025.0, -1024.0]
    } else {
        VALUES.map(|value| T::round_from(value).as_f32())
    };
    for (row, d) in subject.run_to::<T::Sum>(case)?.chunks(128).enumerate() {
        assert_all(d, expected[row % 4]);
    }
    Ok(())
}

fn factors_come_from_device_memory<T: Stored>(subject: &Subject<T>) -> Outcome {
    let (device, m, n, k) = (subject.device, 24, 72, 16);
    let (a, b) = (subject.filled(1.0, (m, k))?, subject.filled(1.0, (k, n))?);
    let (c, nans) = (subject.filled(3.0, (m, n))?, subject.filled(f32::NAN, (m, n))?);
    let counting: Vec<_> = (0..n).map(|index| T::Sum::round_from((index % 7 + 2) as f32)).collect();
    let (counting, zero) = (device.upload(&counting, (1, n))?, subject.filled(0.0, (1, 1))?);
    let (scalar, per_row) = (counting.view().slice(.., ..1)?, counting.t().slice(..m, ..)?);
    let gemm = subject.gemm(&a, &b);
    type Element = fn(usize, usize) -> usize;
    let cases: [(_, Element); 5] = [
        (gemm.alpha_from(scalar), |_, _| 32),
        (gemm.alpha_from(scalar).c(&nans).beta_from(&zero), |_, _| 32),
        (gemm.alpha_from(&counting), |_, column| 16 * (column % 7 + 2)),
        (gemm.c(&c).beta_from(scalar), |_, _| 16 + 6),
        (gemm.alpha_from(per_row).c(&c).beta_from(&counting), |row, column| {
            16 * (row % 7 + 2) + 3 * (column % 7 + 2)
        }),
    ];
    for (gemm, expected) in cases {
        for layout in [Layout::row_major((m, n)), Layout::column_major((m, n))] {
            let mut d = device.zeros::<T>((m, n))?;
            gemm.run(d.view_mut_as(0, layout)?)?;
            let d = d.download()?;
            for (row, column) in (0..m * n).map(|index| (index / n, index % n)) {
                let found = d[layout.offset(0, row, column)].as_f32();
                assert_eq!(found, expected(row, column) as f32, "at {row}, {column} of {layout}");
            }
        }
    }
    Ok(())
}

fn broadcast_batch<T: Stored>(subject: &Subject<T>) -> Outcome {
    let by_matrix = Fill::With(|[batch, ..]| batch as f32 + 1.0);
    let case = Case::new(2, 3, 4).batch(3).fill(ONE, by_matrix);
    for a in [Placement::strided(0, 4, 1), Placement::strided(0, 8, 1), ROWS.broadcast()] {
        let d = subject.run_to::<T>(case.place(a, COLUMNS, ROWS))?;
        assert_eq!(d, [[4.0; 6], [8.0; 6], [12.0; 6]].concat());
    }
    let c = ROWS.broadcast();
    subject.check(Case::new(40, 24, 16).batch(3).place(ROWS, COLUMNS.broadcast(), ROWS).c(
        2.0,
        Fill::SmallIntegers,
        c,
    ))?;

    let repeated = Layout::strided((3, 2, 3), Strides { batch: 0, row: 3, column: 1 });
    let mut d = subject.device.zeros::<T>((3, 2, 3))?;
    assert!(matches!(d.view_mut_as(0, repeated), Err(DeviceError::Overlapping { .. })));
    Ok(())
}

fn stride_of_an_axis_of_one<T: Stored>(subject: &Subject<T>) -> Outcome {
    for stride in [128, 1, 0, usize::MAX] {
        let one_row = Placement::strided(stride, stride, 1);
        subject.expect(ones(1, 32, 16).place(one_row, COLUMNS, one_row), 16.0)?;
        let one_column = Placement::strided(stride, 1, stride);
        subject.expect(ones(32, 1, 16).place(ROWS, one_column, one_column), 16.0)?;
        subject.expect(ones(32, 32, 1).place(one_column, one_row, ROWS), 1.0)?;
    }
    Ok(())
}

fn m_and_n_are_not_mixed_up<T: Stored>(subject: &Subject<T>) -> Outcome {
    let (bias, along_a_row) =
        (Fill::With(|[.., column]| column as f32), Placement::strided(0, 0, 1));
    for (m, n, d) in [(128, 256, ROWS), (256, 128, ROWS), (128, 256, COLUMNS), (256, 128, COLUMNS)]
    {
        let d = subject.run_to::<T::Sum>(ones(m, n, 64).place(ROWS, COLUMNS, d).c(
            1.0,
            bias,
            along_a_row,
        ))?;
        assert!(d.iter().enumerate().all(|(index, &value)| value == (64 + index % n) as f32));
    }
    Ok(())
}

fn cutlass_sweep<T: Stored>(subject: &Subject<T>) -> Outcome {
    let a = if subject.kernel.op_class() == OpClass::Simt { 1 } else { 16 / size_of::<T>() };
    let past_the_pipeline = (subject.kernel.tile()[2] * (subject.kernel.stages() + 1)) as usize;
    for corner in 0..8 {
        let pick = |axis: usize, large| if corner >> axis & 1 == 1 { large } else { a };
        let (m, n, k) =
            (pick(0, 512 - 3 * a), pick(1, 512 - 2 * a), pick(2, past_the_pipeline - a));
        subject.run_to::<T>(Case::new(m, n, k).c(2.0, Fill::SmallIntegers, ROWS))?;
    }
    Ok(())
}

fn every_layout<T: Stored>(subject: &Subject<T>) -> Outcome {
    let (m, n, k) = subject.sized((1160, 1224, 136), (264, 328, 72));
    for layouts in 0..8 {
        let [a, b, d] = [0, 1, 2].map(|which| [ROWS, COLUMNS][layouts >> which & 1]);
        subject.check(Case::new(m, n, k).place(a, b, d).alpha(0.5))?;
    }
    Ok(())
}

fn unusual_strides<T: Stored>(subject: &Subject<T>) -> Outcome {
    let case = Case::new(24, 40, 72).batch(3);
    let interleaved_matrices = |columns| Placement::strided(columns, 3 * columns, 1);
    let overlapping_rows = Placement::strided(16, 8, 1);
    let repeated_row = Placement::strided(72, 0, 1);
    let no_contiguous_axis = Placement::strided(20_000, 250, 3);
    for a in [interleaved_matrices(72), overlapping_rows, repeated_row, no_contiguous_axis] {
        subject.check(case.place(a, COLUMNS, interleaved_matrices(40)))?;
        subject.check(case.place(ROWS, a, no_contiguous_axis).c(-1.0, Fill::SmallIntegers, a))?;
    }
    Ok(())
}

fn random_problems<T: Stored>(subject: &Subject<T>) -> Outcome {
    for seed in 0..subject.sized(300, 40) {
        let mut random = fastrand::Rng::with_seed(seed);
        let [m, n, k] = [(); 3].map(|()| 2f32.powf(random.f32() * 8.5) as usize);
        let [a, b, c, d] = [(); 4].map(|()| {
            let placement = if random.bool() { ROWS } else { COLUMNS };
            placement
                .padded_to([1, 4, 8, 8][random.usize(..4)])
                .offset([0, 0, 1, 4][random.usize(..4)])
        });
        let case = Case::new(m, n, k).batch(random.usize(1..=2)).place(a, b, d).seed(seed);
        let case = match random.u8(..3) {
            0 => case,
            1 => case.alpha(-2.0).c(3.0, Fill::SmallIntegers, c),
            _ => case.accumulate(0.5, Fill::SmallIntegers),
        };
        if random.bool() { subject.run_to::<T>(case) } else { subject.run_to::<T::Sum>(case) }?;
    }
    Ok(())
}

fn real_values_repeat_their_bits<T: Stored>(subject: &Subject<T>) -> Outcome {
    let (m, n, k) = subject.sized((520, 776, 4100), (136, 72, 520));
    let case = Case::new(m, n, k).fill(Fill::Normal, Fill::Normal).alpha(0.3);
    subject.run_to::<T>(case)?;
    let case = case.c(0.7, Fill::Normal, ROWS);
    assert_eq!(subject.run_to::<T::Sum>(case)?, subject.run_to::<T::Sum>(case)?);
    Ok(())
}
