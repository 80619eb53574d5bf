//! Many launches from many threads, and a GPU whose memory is full.
//!
//! They look at the whole card's free memory, so they need it to themselves.

use crate::{
    harness::{Outcome, Suite, add_tests},
    interop_graphs::{capture, cudarc_stream},
    subject::{COLUMNS, ROWS, split_k},
};
use falchion::{Device, DeviceError, ElementType::*, Error, Gemm, Schedule, bf16};
use falchion_reference::{Case, Fill::Normal};
use std::{thread, time::Duration};

const THREADS: usize = 4;
/// In each round a thread makes a stream, a plan and a workspace for each of the `CASES`.
const CASES: usize = 5;
const LAUNCHES_OF_EACH: usize = 20;
const ROUNDS: usize = 10_000 / (THREADS * CASES * LAUNCHES_OF_EACH);

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_gpu_alone:
        threads_get_the_same_bits_and_leak_nothing,
        ever_new_token_counts_keep_memory_flat,
        memory_goes_with_the_graph_that_kept_it,
        full_memory_is_survived,
    );
}

/// Whole tiles, both ways of cutting k, copies of the operands, and a narrow tile.
fn cases() -> [Case<'static>; CASES] {
    [
        Case::new(264, 272, 128).schedule(Schedule::Whole),
        Case::new(72, 72, 2048).schedule(split_k(8)),
        Case::new(136, 264, 520).schedule(Schedule::StreamK),
        Case::new(65, 63, 129).place(ROWS.offset(1), COLUMNS, ROWS),
        Case::new(8, 520, 512),
    ]
    .map(|case| case.fill(Normal, Normal))
}

/// The result of each case after many launches on a stream of its own.
fn round(device: &Device) -> Outcome<Vec<Vec<f64>>> {
    let stream = device.stream()?;
    let launch = |case: &Case| {
        let mut staged = case.stage(device, [F16, F16, F32])?;
        let plan = staged.plan()?;
        let mut workspace = plan.workspace(&stream)?;
        (0..LAUNCHES_OF_EACH).try_for_each(|_| staged.launch(&plan, &mut workspace))?;
        Ok(staged.check()?)
    };
    cases().iter().map(launch).collect()
}

fn threads_get_the_same_bits_and_leak_nothing(device: &Device) -> Outcome {
    let expected = round(device)?;
    let free_after = |rounds| {
        let work = || (0..rounds).for_each(|_| assert!(round(device).unwrap() == expected));
        thread::scope(|scope| (0..THREADS).for_each(|_| _ = scope.spawn(work)));
        free_memory()
    };
    // The driver keeps what it takes for its first streams.
    let before = free_after(1)?;
    assert_eq!(free_after(ROUNDS)?, before);
    Ok(())
}

fn ever_new_token_counts_keep_memory_flat(device: &Device) -> Outcome {
    // Its rows are not aligned, so the workspace grows with the tokens.
    let (x, w) = (device.zeros::<bf16>((12_000, 1001))?, device.zeros::<bf16>((256, 1001))?);
    let mut y = device.zeros::<bf16>((12_000, 256))?;
    let mut free_after = |first: usize| {
        for tokens in (first..12_000).step_by(2) {
            let gemm = Gemm::new(x.view().slice(..tokens, ..)?, w.t());
            gemm.launch(y.view_mut().slice(..tokens, ..)?, &device.stream()?)?;
        }
        device.default_stream().synchronize()?;
        free_memory()
    };
    let (before, after) = (free_after(1)?, free_after(2)?);
    assert!(
        before.saturating_sub(after) <= 256 << 20,
        "{before} bytes were free, and then {after}"
    );
    Ok(())
}

fn memory_goes_with_the_graph_that_kept_it(device: &Device) -> Outcome {
    const BYTES: usize = 1 << 30;
    let ((theirs, stream), mut d) = (cudarc_stream(device)?, device.zeros::<i32>((1, 1))?);
    let large = device.zeros::<i8>((1, BYTES))?;
    let row = large.view().slice(.., ..64)?;
    let graph = capture(&theirs, || Ok(Gemm::new(row, row.t()).launch(&mut d, &stream)?))?;
    drop(large);
    let kept = free_memory()?;
    drop(graph);
    // The driver tells us from a thread of its own, and the next allocation does the freeing.
    thread::sleep(Duration::from_millis(200));
    device.zeros::<u8>((1, 1))?;
    assert!(free_memory()? > kept + BYTES / 2);
    Ok(())
}

fn free_memory() -> Outcome<usize> {
    let _context = cudarc::driver::CudaContext::new(0)?;
    Ok(cudarc::driver::result::mem_get_info()?.0)
}

fn full_memory_is_survived(device: &Device) -> Outcome {
    // It needs megabytes of workspace.
    let case = Case::new(512, 512, 2048).schedule(split_k(16));
    let mut staged = case.stage(device, [F16, F16, F32])?;
    staged.plan()?;

    let mut ballast = Vec::new();
    for bytes in [1 << 30, 1 << 25, 1 << 20] {
        let refusal = loop {
            match device.zeros::<u8>((1, bytes)) {
                Ok(block) => ballast.push(block),
                Err(error) => break error,
            }
        };
        assert!(matches!(refusal, DeviceError::OutOfMemory { .. }), "{refusal}");
    }
    let outcome = staged.run();
    assert!(matches!(outcome, Err(Error::Device(DeviceError::OutOfMemory { .. }))), "{outcome:?}");

    drop(ballast);
    staged.run()?;
    staged.check()?;
    Ok(())
}
