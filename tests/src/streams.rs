//! Work on several streams comes out as if it had all been on one.

use crate::{
    harness::{Outcome, Suite, add_tests},
    ownership::long_row,
    subject::assert_all,
};
use falchion::{Backend, Device, Error, Gemm, Matrix, MatrixRef, Stream, Submission, bf16};
use std::thread;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both:
        a_read_waits_for_a_write_on_another_stream,
        a_write_waits_for_reads_on_other_streams,
        a_stream_may_be_dropped_before_its_results_are_used,
        streams_beyond_the_pool_share_workspaces,
        a_slow_reader_holds_up_no_other,
        threads_share_streams_beside_a_capture,
    );
    add_tests!(suite.on_emulator: a_stream_runs_only_when_it_is_waited_for);
}

/// Without this, the emulator could pass the other tests with no ordering at all.
fn a_stream_runs_only_when_it_is_waited_for(device: &Device) -> Outcome {
    let ((row, k), one) = (long_row(device)?, device.upload(&[1i8], (1, 1))?);
    let [mut sum, mut copy] = [device.zeros::<i32>((1, 1))?, device.zeros((1, 1))?];
    let (first, second, view) = (device.stream()?, device.stream()?, sum.view());
    // SAFETY: the emulator runs one kernel at a time, so the missing wait only gives a stale value.
    let untracked =
        unsafe { MatrixRef::<i32>::from_raw_parts(device, view.address(), view.layout()) }?;
    Gemm::new(&row, row.t()).launch(&mut sum, &first)?;
    Gemm::new(&one, &one).c(untracked).launch(&mut copy, &second)?;
    assert_eq!((copy.download()?, sum.download()?), (vec![1], vec![k as i32]));
    Ok(())
}

fn a_read_waits_for_a_write_on_another_stream(device: &Device) -> Outcome {
    let ((row, k), one) = (long_row(device)?, device.upload(&[1i8], (1, 1))?);
    let (first, second) = (device.stream()?, device.stream()?);
    for _ in 0..3 {
        let [mut sum, mut copy] = [device.zeros::<i32>((1, 1))?, device.zeros((1, 1))?];
        Gemm::new(&row, row.t()).split_k(1).launch(&mut sum, &first)?;
        Gemm::new(&one, &one).c(&sum).launch(&mut copy, &second)?;
        assert_eq!(copy.download()?, [k as i32 + 1]);
    }
    Ok(())
}

fn a_write_waits_for_reads_on_other_streams(device: &Device) -> Outcome {
    let (one, writer) = (device.upload(&[1i8], (1, 1))?, device.stream()?);
    let readers = [device.stream()?, device.stream()?];
    for _ in 0..3 {
        let (mut row, k) = long_row(device)?;
        let mut sums = [device.zeros::<i32>((1, 1))?, device.zeros((1, 1))?];
        for (sum, reader) in sums.iter_mut().zip(&readers) {
            Gemm::new(&row, row.t()).split_k(1).launch(sum, reader)?;
        }
        Gemm::new(&one, &one).alpha(0).launch(row.view_mut().slice(.., k - 1..)?, &writer)?;
        writer.synchronize()?;
        sums.iter().try_for_each(|sum| sum.download().map(|sum| assert_all(&sum, k as f64)))?;
    }
    Ok(())
}

fn a_stream_may_be_dropped_before_its_results_are_used(device: &Device) -> Outcome {
    let ((row, k), mut sum) = (long_row(device)?, device.zeros::<i32>((1, 1))?);
    let gemm = Gemm::new(&row, row.t()).split_k(1).accumulate();
    (0..3).try_for_each(|_| gemm.launch(&mut sum, &device.stream()?))?;
    gemm.run(&mut sum)?;
    assert_all(&sum.download()?, 4.0 * k as f64);
    Ok(())
}

fn streams_beyond_the_pool_share_workspaces(device: &Device) -> Outcome {
    let (row, k) = long_row(device)?;
    let mut launched = Vec::new();
    for length in k - 40..k {
        let (part, stream) = (row.view().slice(.., ..length)?, device.stream()?);
        let mut sum = device.zeros::<i32>((1, 1))?;
        Gemm::new(part, part.t()).split_k(2).launch(&mut sum, &stream)?;
        launched.push((length, sum, stream));
    }
    for (length, sum, _) in launched.iter().rev() {
        assert_all(&sum.download()?, *length as f64);
    }
    Ok(())
}

/// As a download of shared weights is. If it did, this would never end.
fn a_slow_reader_holds_up_no_other(device: &Device) -> Outcome {
    let ((row, k), mut sum) = (long_row(device)?, device.zeros::<i32>((1, 1))?);
    Submission::new(device).read(row.view().region()).run(|_| {
        let other = || Gemm::new(&row, row.t()).run(&mut sum);
        thread::scope(|scope| scope.spawn(other).join()).expect("it does not panic")
    })?;
    assert_all(&sum.download()?, k as f64);
    Ok(())
}

/// Adds one to a matrix at each step, by way of another, so that any two steps out of order show.
pub(crate) struct Counter<'a> {
    identity: &'a Matrix<bf16>,
    ones: Matrix<bf16>,
    values: [Matrix<bf16>; 2],
}

impl<'a> Counter<'a> {
    pub(crate) fn identity(device: &Device) -> Outcome<Matrix<bf16>> {
        let size = if device.info().backend == Backend::Cuda { 1024 } else { 72 };
        let elements = (0..size * size).map(|index| bf16::from(u8::from(index % (size + 1) == 0)));
        Ok(device.upload(&Vec::from_iter(elements), (size, size))?)
    }

    pub(crate) fn new(identity: &'a Matrix<bf16>) -> Result<Self, Error> {
        let (device, size) = (identity.view().device(), identity.shape().rows);
        let values = [device.zeros((8, size))?, device.zeros((8, size))?];
        Ok(Self { identity, ones: device.upload(&vec![bf16::ONE; size], (1, size))?, values })
    }

    /// Half of a step on each stream. The first half needs a workspace.
    pub(crate) fn step(&mut self, streams: [&Stream; 2]) -> Result<(), Error> {
        let [count, spare] = &mut self.values;
        Gemm::new(&*count, self.identity).split_k(2).launch(&mut *spare, streams[0])?;
        Gemm::new(&*spare, self.identity).bias(&self.ones).launch(count, streams[1])
    }

    #[track_caller]
    pub(crate) fn assert_is(&self, count: usize) -> Result<(), Error> {
        assert_all(&self.values[0].download()?, count as f64);
        Ok(())
    }
}

/// 32 threads count on 8 `streams`. Some do it by a graph, and all allocate, wait and free.
pub(crate) fn count_in_threads(device: &Device, streams: &[Stream]) -> Outcome {
    let identity = Counter::identity(device)?;
    let (rounds, steps) = if device.info().backend == Backend::Cuda { (8, 50) } else { (1, 2) };
    let count = |thread: usize| -> Result<(), Error> {
        let stream = |turn: usize| &streams[(thread + turn) % streams.len()];
        for _ in 0..rounds {
            let mut counter = Counter::new(&identity)?;
            let capture = || stream(0).capture(|stream| counter.step([stream; 2]));
            let graph = thread.is_multiple_of(8).then(capture).transpose()?;
            for step in 0..steps {
                match &graph {
                    Some(graph) if step % 2 == 0 => graph.launch(stream(step))?,
                    _ => counter.step([stream(step), stream(3 * step + 1)])?,
                }
            }
            let mut copy = device.zeros::<f32>(counter.values[0].shape())?;
            Gemm::new(&counter.values[0], &identity).run(&mut copy)?;
            assert_all(&copy.download()?, steps as f64);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..32).map(|thread| scope.spawn(move || count(thread))));
        threads.into_iter().try_for_each(|it| Ok(it.join().map_err(|_| "a thread panicked")??))
    })
}

fn threads_share_streams_beside_a_capture(device: &Device) -> Outcome {
    let streams = (0..8).map(|_| device.stream()).collect::<Result<Vec<_>, _>>()?;
    let identity = Counter::identity(device)?;
    let (mut counter, mut counted) = (Counter::new(&identity)?, Ok(()));
    // The capture stays open, on one of their streams, for as long as they work.
    let graph = streams[0].capture(|stream| {
        counter.step([stream; 2])?;
        let others = || count_in_threads(device, &streams).map_err(|error| error.to_string());
        counted = thread::scope(|scope| scope.spawn(others).join()).expect("it does not panic");
        counter.step([stream; 2])
    })?;
    counted?;
    counter.assert_is(0)?;
    graph.launch(&streams[1])?;
    Ok(counter.assert_is(2)?)
}
