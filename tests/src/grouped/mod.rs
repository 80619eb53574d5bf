//! Grouped GEMM, and the mixture-of-experts layer that is made of it.

mod list;
mod moe;
mod ragged;

use crate::harness::{Outcome, Suite, add_tests, assert_refused};
use falchion::{
    Backend, BlockScaledMatrix, Codes, Device, EmulatorOptions, Float, Gating, Gemm, Matrix,
    OpClass, QuantisedMatrix, ScaleBlock, Scheme, bf16,
};

const CLASSES: [OpClass; 2] = [OpClass::Wgmma, OpClass::Mma];

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both: empty_groups, unaligned_groups, rows_past_the_last_end, a_graph_replays_with_other_ends);
    add_tests!(suite.on_both: wrong_ends_stay_in_bounds, thousands_of_groups);
    add_tests!(suite.on_gpu: offsets_past_32_bits);
    add_tests!(suite.on_host: one_block_does_all_groups);
    add_tests!(suite.on_emulator: each_argument_is_checked);
    ragged::add(suite);
    list::add(suite);
    moe::add(suite);
}

pub(crate) fn run_once(device: &Device) -> Outcome {
    ragged::run_once(device)?;
    list::run_once(device)?;
    moe::run_once(device)
}

fn filled(
    device: &Device,
    shape: [usize; 3],
    value: impl Fn(usize, usize) -> f32,
) -> Outcome<Matrix<bf16>> {
    let [batch, rows, columns] = shape;
    let values =
        (0..batch * rows * columns).map(|it| value(it / columns / rows, it / columns % rows));
    Ok(device.upload(&Vec::from_iter(values.map(bf16::round_from)), (batch, rows, columns))?)
}

/// The one value of each row of `x` by experts that hold their number from 1; and of each matrix of xᵀ·x along k. Any row
/// from `valid` on is NaN, as is D beforehand.
fn products(device: &Device, ends: &[i32], [rows, valid, k]: [usize; 3]) -> Outcome<[Vec<f32>; 2]> {
    const N: usize = 8;
    let x = filled(device, [1, rows, k], |_, row| if row < valid { 1.0 } else { f32::NAN })?;
    let experts = filled(device, [ends.len(), N, k], |expert, _| expert as f32 + 1.0)?;
    let (groups, ends) = (ends.len(), device.upload(ends, (ends.len(), 1))?);
    let one_of_each = |gemm: Gemm,
                       shape @ (batch, rows, columns): (usize, usize, usize),
                       run: usize|
     -> Outcome<_> {
        let mut found = Vec::new();
        for gemm in [gemm, gemm.op_class(OpClass::Mma)] {
            let mut d = device.upload(&vec![f32::NAN; batch * rows * columns], shape)?;
            gemm.run(&mut d)?;
            let values = d.download()?;
            assert!(
                values.chunks(run).all(|it| it.iter().all(|value| *value == it[0])),
                "{values:?}"
            );
            found.push(Vec::from_iter(values.into_iter().step_by(run)));
        }
        assert_eq!(found[0], found[1]);
        Ok(found.remove(0))
    };
    Ok([
        one_of_each(Gemm::new(&x, experts.t()).ragged_rows(&ends), (1, rows, N), N)?,
        one_of_each(Gemm::new(x.t(), &x).ragged_k(&ends), (groups, k, k), k * k)?,
    ])
}

fn empty_groups(device: &Device) -> Outcome {
    let [by_rows, along_k] = products(device, &[3, 3, 3, 5, 5], [5, 5, 16])?;
    assert_eq!(by_rows, [16.0, 16.0, 16.0, 64.0, 64.0]);
    assert_eq!(along_k, [3.0, 0.0, 0.0, 2.0, 0.0]);
    Ok(())
}

fn one_block_does_all_groups() -> Outcome {
    empty_groups(&Device::emulator_with(EmulatorOptions::default().multiprocessors(2)))
}

fn unaligned_groups(device: &Device) -> Outcome {
    let [by_rows, along_k] = products(device, &[1, 8, 21, 151], [151, 151, 24])?;
    assert_eq!(by_rows, [vec![24.0], vec![48.0; 7], vec![72.0; 13], vec![96.0; 130]].concat());
    assert_eq!(along_k, [1.0, 7.0, 13.0, 130.0]);
    Ok(())
}

fn rows_past_the_last_end(device: &Device) -> Outcome {
    let [by_rows, along_k] = products(device, &[3, 7], [10, 7, 8])?;
    assert_eq!(by_rows, [8.0, 8.0, 8.0, 16.0, 16.0, 16.0, 16.0, 0.0, 0.0, 0.0]);
    assert_eq!(along_k, [3.0, 4.0]);
    Ok(())
}

fn wrong_ends_stay_in_bounds(device: &Device) -> Outcome {
    let [by_rows, along_k] = products(device, &[i32::MIN, 3, 1, 4, i32::MAX, 0], [5, 5, 8])?;
    assert_eq!(by_rows, [16.0, 16.0, 16.0, 32.0, 40.0]);
    assert_eq!(along_k, [0.0, 3.0, 0.0, 1.0, 1.0, 0.0]);
    Ok(())
}

/// Every so many have one row.
fn thousands_of_groups(device: &Device) -> Outcome {
    let every = if device.info().backend == Backend::Cuda { 3 } else { 1000 };
    let ends = Vec::from_iter((0..4096).map(|group| group / every + 1));
    let rows = ends[4095] as usize;
    let (x, ends) = (filled(device, [1, rows, 8], |_, _| 1.0)?, device.upload(&ends, (1, 4096))?);
    let experts = filled(device, [4096, 8, 8], |expert, _| (expert % 251) as f32)?;
    let mut d = device.zeros::<f32>((rows, 8))?;
    Gemm::new(&x, experts.t()).ragged_rows(&ends).run(&mut d)?;
    let expected = (0..rows * 8).map(|it| (8 * (it / 8 * every as usize % 251)) as f32);
    assert_eq!(d.download()?, Vec::from_iter(expected));
    Ok(())
}

fn a_graph_replays_with_other_ends(device: &Device) -> Outcome {
    let x = filled(device, [1, 6, 8], |_, _| 1.0)?;
    let experts = filled(device, [2, 1, 8], |expert, _| expert as f32 + 1.0)?;
    let (mut ends, mut d) = (device.upload(&[2, 6], (1, 2))?, device.zeros::<f32>((6, 1))?);
    let stream = device.stream()?;
    let graph =
        stream.capture(|it| Gemm::new(&x, experts.t()).ragged_rows(&ends).launch(&mut d, it))?;
    graph.launch(&stream)?;
    assert_eq!(d.download()?, [8.0, 8.0, 16.0, 16.0, 16.0, 16.0]);
    ends.write(&[5, 6])?;
    graph.launch(&stream)?;
    assert_eq!(d.download()?, [8.0, 8.0, 8.0, 8.0, 8.0, 16.0]);
    Ok(())
}

fn offsets_past_32_bits(device: &Device) -> Outcome {
    const N: usize = 4096;
    let mut experts = device.zeros::<bf16>((129, N, N))?;
    experts.write_at(128 * N * N, &vec![bf16::round_from(2.0); N * N])?;
    let ends = Vec::from_iter((0..129).map(|group| i32::from(group == 128)));
    let (x, ends) = (filled(device, [1, 1, N], |_, _| 1.0)?, device.upload(&ends, (1, 129))?);
    let check = |gemm: Gemm| -> Outcome {
        for gemm in [gemm, gemm.op_class(OpClass::Mma)] {
            let mut d = device.zeros::<f32>((1, N))?;
            gemm.ragged_rows(&ends).run(&mut d)?;
            assert!(d.download()?.iter().all(|it| (it - 8192.0).abs() < 0.01));
        }
        Ok(())
    };
    check(Gemm::new(&x, experts.t()))?;
    let codes = BlockScaledMatrix::quantise(&experts, ScaleBlock::Square)?;
    check(Gemm::new(&BlockScaledMatrix::quantise(&x, ScaleBlock::Row)?, codes.t()))
}

fn each_argument_is_checked(device: &Device) -> Outcome {
    let (x, experts) = (device.zeros::<bf16>((6, 32))?, device.zeros::<bf16>((2, 8, 32))?);
    let (ends, d) = (device.zeros::<i32>((1, 2))?, device.zeros::<f32>((6, 8))?);
    let gemm = Gemm::new(&x, experts.t());
    assert_refused(
        gemm.ragged_rows(&device.zeros::<i64>((1, 2))?).plan(&d),
        "`ends` is s64, and with these operands it needs to be s32",
    );
    for shape in [(2, 2), (1, 0)] {
        let message = format!(
            "`ends` is {}x{}, and needs to be one row or one column, with an end for each of one or more groups",
            shape.0, shape.1
        );
        assert_refused(gemm.ragged_rows(&device.zeros::<i32>(shape)?).plan(&d), &message);
    }
    let refusal = |gemm: Gemm, d: &Matrix<f32>| {
        gemm.plan(d).err().map(|it| it.to_string()).unwrap_or_default()
    };
    let (three, floats) = (device.zeros::<i32>((1, 3))?, device.zeros::<f32>((8, 8))?);
    let quantised = QuantisedMatrix::quantise(&x, Scheme::new(Codes::Int4))?;
    let scaled = BlockScaledMatrix::quantise(&floats, ScaleBlock::Row)?;
    let (batch, square) = (device.zeros((2, 6, 8))?, device.zeros((2, 32, 32))?);
    for (found, expected) in [
        (
            refusal(gemm.ragged_rows(&three), &d),
            "with ragged rows in 3 groups it needs to be a batch of 3",
        ),
        (
            refusal(gemm.ragged_rows(&ends), &batch),
            "with ragged rows in 2 groups it needs to be a batch of 1",
        ),
        (
            refusal(gemm.ragged_k(&ends), &batch),
            "with ragged k in 2 groups it needs to be a batch of 1",
        ),
        (
            refusal(Gemm::new(&floats, &floats).ragged_rows(&ends), &floats),
            "no kernel multiplies f32 with ragged rows",
        ),
        (
            refusal(Gemm::new(&quantised, experts.t()).ragged_rows(&ends), &d),
            "no kernel multiplies an A of",
        ),
        (
            refusal(Gemm::new(&scaled, scaled.t()).ragged_k(&ends), &floats),
            "block-scaled e4m3 with ragged k",
        ),
        (
            refusal(Gemm::new(x.t(), &x).ragged_k(&ends).gate(&x, Gating::Silu), &square),
            "gated bf16 with ragged k",
        ),
    ] {
        assert!(found.contains(expected), "{found:?} lacks {expected:?}");
    }
    // A longer list would not fit the workspace.
    let shared = Gemm::new(&x, experts.t().slice_batch(..1)?);
    let (plan, stream, mut d) = (shared.ragged_rows(&ends).plan(&d)?, device.stream()?, d);
    let error = plan.launch(&shared.ragged_rows(&three), &mut d, &mut plan.workspace(&stream)?);
    assert!(error.is_err_and(|it| it.to_string().starts_with("`ends` is")));
    Ok(())
}
