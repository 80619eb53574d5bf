//! Launches in a capture that another library has begun.

use crate::{
    harness::{Outcome, Suite, add_tests},
    interop::LONG_K,
    streams::{Counter, count_in_threads},
    subject::assert_all,
};
use cudarc::driver::{CudaContext, CudaGraph, CudaStream, DevicePtr, sys};
use falchion::{Device, DeviceError, Error, Gemm, Layout, MatrixRef, Stream, bf16};
use std::{sync::Arc, thread};

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_gpu:
        their_graph_keeps_our_memory,
        other_work_is_in_order_with_their_replays,
        their_capture_survives_our_threads,
        their_capture_survives_what_it_forbids,
        their_capture_may_fork,
        memory_that_their_graph_allocates_is_taken,
    );
}

/// In the mode that forbids the most, to every thread.
pub(crate) fn capture(
    theirs: &Arc<CudaStream>,
    record: impl FnOnce() -> Outcome,
) -> Outcome<CudaGraph> {
    theirs.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    let recorded = record();
    // Even after an error, since a capture that is left open fails every later test.
    let graph = theirs.end_capture(sys::CUgraphInstantiate_flags_enum(0));
    recorded?;
    Ok(graph?.ok_or("nothing was captured")?)
}

pub(crate) fn cudarc_stream(device: &Device) -> Outcome<(Arc<CudaStream>, Stream<'static>)> {
    let theirs = CudaContext::new(0)?.new_stream()?;
    let ours = Stream::from_cudarc(device, &theirs)?;
    Ok((theirs, ours))
}

fn their_graph_keeps_our_memory(device: &Device) -> Outcome {
    let ((theirs, stream), mut d) = (cudarc_stream(device)?, device.zeros::<f32>((16, 16))?);
    let a = device.upload(&[bf16::ONE; 16 * 255], (16, 255))?;
    let plan = Gemm::new(&a, a.t()).split_k(2).plan(&d)?;
    let mut workspace = plan.workspace(&stream)?;
    let sizes = [2 * 16 * 255, workspace.size(), 1 << 20];
    let graph = capture(&theirs, || {
        plan.launch(&Gemm::new(&a, a.t()), &mut d, &mut workspace)?;
        Gemm::new(&a, a.t()).accumulate().launch(&mut d, &stream)?;
        drop((a, workspace, plan));
        Ok(())
    })?;
    drop(stream);
    // They would get that memory, if it were free.
    let next = sizes.map(|bytes| device.zeros::<u8>((1, bytes)));
    graph.launch()?;
    assert_all(&d.download()?, 2.0 * 255.0);
    next.into_iter().try_for_each(|it| Ok(it?.download().map(|it| assert_all(&it, 0.0))?))
}

fn other_work_is_in_order_with_their_replays(device: &Device) -> Outcome {
    let ((theirs, stream), other) = (cudarc_stream(device)?, device.stream()?);
    let (a, mut d) =
        (device.upload(&vec![1i8; LONG_K], (1, LONG_K))?, device.zeros::<i32>((1, 1))?);
    let gemm = Gemm::new(&a, a.t()).split_k(1).accumulate();
    gemm.launch(&mut d, &other)?;
    let graph = capture(&theirs, || Ok(gemm.launch(&mut d, &stream)?))?;
    for _ in 0..3 {
        graph.launch()?;
        gemm.launch(&mut d, &other)?;
    }
    graph.launch()?;
    assert_all(&d.download()?, 8.0 * LONG_K as f64);
    Ok(())
}

fn their_capture_survives_our_threads(device: &Device) -> Outcome {
    let streams = (0..8).map(|_| device.stream()).collect::<Result<Vec<_>, _>>()?;
    let ((theirs, stream), identity) = (cudarc_stream(device)?, Counter::identity(device)?);
    let (mut counter, mut used_before) = (Counter::new(&identity)?, Counter::new(&identity)?);
    used_before.step([&stream; 2])?;
    let graph = capture(&theirs, || {
        counter.step([&stream; 2])?;
        drop(used_before);
        assert_eq!(device.upload(&[7u8], (1, 1))?.download()?, [7]);
        let others = || count_in_threads(device, &streams).map_err(|error| error.to_string());
        thread::scope(|scope| scope.spawn(others).join()).map_err(|_| "the thread panicked")??;
        Ok(counter.step([&stream; 2])?)
    })?;
    graph.launch()?;
    Ok(counter.assert_is(2)?)
}

fn their_capture_survives_what_it_forbids(device: &Device) -> Outcome {
    let ((theirs, stream), identity) = (cudarc_stream(device)?, Counter::identity(device)?);
    let (mut counter, slice) = (Counter::new(&identity)?, theirs.clone_htod(&[1i8; 8])?);
    let a = MatrixRef::<i8>::from_cudarc(device, &slice, Layout::row_major((1, 8)))?;
    let mut d = device.zeros::<i32>((1, 1))?;
    let graph = capture(&theirs, || {
        counter.step([&stream; 2])?;
        let waits = [counter.assert_is(0), stream.synchronize().map_err(Error::from)];
        for refusal in waits {
            assert!(
                matches!(refusal, Err(Error::Device(DeviceError::Capturing { .. }))),
                "{refusal:?}"
            );
        }
        let refusal = Gemm::new(a, a.t()).launch(&mut d, &stream);
        assert_eq!(refusal, Err(DeviceError::BorrowedInCapture.into()));
        let refusal = MatrixRef::<i8>::from_cudarc(device, &slice, a.layout()).err();
        assert_eq!(refusal, Some(DeviceError::BorrowedInCapture));
        Ok(())
    })?;
    graph.launch()?;
    Ok(counter.assert_is(1)?)
}

fn their_capture_may_fork(device: &Device) -> Outcome {
    let ((theirs, stream), identity) = (cudarc_stream(device)?, Counter::identity(device)?);
    let ((branch, on_branch), mut counter) = (cudarc_stream(device)?, Counter::new(&identity)?);
    let graph = capture(&theirs, || {
        branch.join(&theirs)?;
        (0..20).try_for_each(|_| counter.step([&on_branch, &stream]))?;
        Ok(theirs.join(&branch)?)
    })?;
    graph.launch()?;
    Ok(counter.assert_is(20)?)
}

/// It has an address but no memory until the graph runs, as a framework's temporaries may.
fn memory_that_their_graph_allocates_is_taken(device: &Device) -> Outcome {
    let ((theirs, stream), mut d) = (cudarc_stream(device)?, device.zeros::<f32>((1, 1))?);
    // SAFETY: each slice is used on its own stream only.
    unsafe { theirs.context().disable_event_tracking() };
    let one = device.upload(&[1f32], (1, 1))?;
    let graph = capture(&theirs, || {
        let (zero, layout) = (theirs.alloc_zeros::<f32>(1)?, Layout::row_major((1, 1)));
        // SAFETY: the graph allocates and frees it round the launch.
        let c = unsafe {
            MatrixRef::<f32>::from_raw_parts(device, zero.device_ptr(&theirs).0, layout)
        }?;
        Ok(Gemm::new(&one, &one).c(c).launch(&mut d, &stream)?)
    })?;
    graph.launch()?;
    assert_eq!(d.download()?, [1.0]);
    Ok(())
}
