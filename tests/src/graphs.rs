//! Graphs that `Stream::capture` makes, and lists of launches.

use crate::{
    harness::{Outcome, Suite, add_tests},
    streams::Counter,
    subject::{Subject, assert_all, split_k},
};
use falchion::{Device, DeviceError, Error, Float, Gemm, LaunchList, Submission, Workspace, bf16};
use falchion_reference::{Case, Failure};
use std::panic;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both:
        a_replay_reads_what_the_matrices_hold_then,
        a_graph_keeps_alive_what_it_uses,
        what_a_capture_forbids_leaves_it_going,
        a_capture_that_fails_leaves_the_stream_usable,
        a_list_makes_every_launch_again,
    );
}

/// Whatever copies, widens or counts before the kernel, or reduces after it, is captured with it.
pub(crate) fn a_graph_holds_every_pass(subject: Subject) -> Outcome {
    let case = Case::new(16, 16, subject.step() + 31);
    let mut staged = subject.scheduled(split_k(2)).stage(case, subject.wide())?;
    let stream = subject.device.stream()?;
    let graph = stream.capture(|stream| staged.launch_on(stream))?;
    assert!(matches!(staged.check(), Err(Failure::Wrong(_))), "D was written before the replay");
    // The second meets whatever the first left in the workspace.
    for _ in 0..2 {
        graph.launch(&stream)?;
        staged.check()?;
    }
    Ok(())
}

fn a_replay_reads_what_the_matrices_hold_then(device: &Device) -> Outcome {
    let (mut a, b) = (device.zeros::<i8>((16, 31))?, device.upload(&[1i8; 16 * 31], (16, 31))?);
    let mut d = device.zeros::<i32>((16, 16))?;
    // CUDA itself cannot capture the first of these.
    for stream in [device.default_stream(), device.stream()?] {
        let graph = stream.capture(|stream| Gemm::new(&a, b.t()).launch(&mut d, stream))?;
        for value in [1, 2] {
            a.write(&[value; 16 * 31])?;
            graph.launch(&stream)?;
            assert_all(&d.download()?, 31.0 * f64::from(value));
        }
    }
    Ok(())
}

fn a_graph_keeps_alive_what_it_uses(device: &Device) -> Outcome {
    let (stream, mut d) = (device.stream()?, device.zeros::<f32>((16, 16))?);
    let a = device.upload(&[bf16::ONE; 16 * 255], (16, 255))?;
    let plan = Gemm::new(&a, a.t()).split_k(2).plan(&d)?;
    let mut workspace = plan.workspace(&stream)?;
    let sizes = [2 * 16 * 255, workspace.size()];
    let graph = stream.capture(|_| {
        let launched = plan.launch(&Gemm::new(&a, a.t()), &mut d, &mut workspace);
        drop((a, workspace, plan));
        launched
    })?;
    drop(stream);
    // They would get that memory, if it were free.
    let next = sizes.map(|bytes| device.zeros::<u8>((1, bytes)));
    graph.launch(&device.stream()?)?;
    drop(graph);
    assert_all(&d.download()?, 255.0);
    next.into_iter().try_for_each(|it| Ok(it?.download().map(|it| assert_all(&it, 0.0))?))
}

fn what_a_capture_forbids_leaves_it_going(device: &Device) -> Outcome {
    let (identity, stream, other) =
        (Counter::identity(device)?, device.stream()?, device.stream()?);
    let (mut counter, mut d) = (Counter::new(&identity)?, device.zeros::<f32>((1, 1))?);
    let (row, unused) = (identity.view().slice(..1, ..)?, device.zeros::<f32>((1, 1))?);
    let gemm = Gemm::new(row, row.t());
    let earlier = stream.capture(|stream| gemm.launch(&mut d, stream))?;
    let graph = stream.capture(|stream| {
        counter.step([stream; 2])?;
        let of_device = [
            d.download().map(drop),
            d.write(&[1.0]),
            device.zeros::<f32>((1, 1)).map(drop),
            stream.synchronize(),
            stream.timestamp().map(drop),
            stream.capture(|_| Ok(())).map(drop),
            earlier.launch(stream),
        ];
        let of_gemm = [gemm.run(&mut d), gemm.launch(&mut d, &other)];
        for refusal in of_device.map(|it| Ok(it?)).into_iter().chain(of_gemm) {
            assert!(
                matches!(refusal, Err(Error::Device(DeviceError::Capturing { .. }))),
                "{refusal:?}"
            );
        }
        drop(unused);
        counter.step([stream; 2])
    })?;
    graph.launch(&stream)?;
    assert_all(&d.download()?, 0.0);
    Ok(counter.assert_is(2)?)
}

fn a_capture_that_fails_leaves_the_stream_usable(device: &Device) -> Outcome {
    let (identity, stream) = (Counter::identity(device)?, device.stream()?);
    let mut counter = Counter::new(&identity)?;
    let failed = stream.capture(|stream| counter.step([stream; 2]).and(Err(Error::MissingC)));
    assert_eq!(failed.err(), Some(Error::MissingC));
    let unwinds = || stream.capture::<Error>(|_| panic::resume_unwind(Box::new(())));
    assert!(panic::catch_unwind(panic::AssertUnwindSafe(unwinds)).is_err());
    counter.step([&stream; 2])?;
    Ok(counter.assert_is(1)?)
}

fn a_list_makes_every_launch_again(device: &Device) -> Outcome {
    let (stream, mut d) = (device.stream()?, device.zeros::<f32>((16, 16))?);
    let mut a = device.zeros::<bf16>((16, 255))?;
    let workspace = Gemm::new(&a, a.t()).split_k(2).plan(&d)?.workspace(&stream)?;
    let (address, bytes) = (workspace.region().ok_or("it cuts k")?.address(), workspace.size());
    // The device prepares the first, makes a list of its own of the second, and encodes that for the third.
    for value in [1.0, 2.0, 3.0] {
        // SAFETY: only this stream uses the workspace, which outlives its work.
        let lend =
            |_| Ok::<_, Error>(unsafe { Workspace::from_raw_parts(&stream, address, bytes) }?);
        let gemm = Gemm::new(&a, a.t()).split_k(2);
        let list = LaunchList::of(|| gemm.launch_with(&mut d, &stream, lend))?;
        a.write(&[bf16::round_from(value); 16 * 255])?;
        Submission::new(device)
            .read(a.view().region())
            .write(d.view_mut().region())
            .write(workspace.region().ok_or("it cuts k")?)
            // SAFETY: those are the matrices and the workspace that the list was made with.
            .launch(&stream, |encoder| unsafe { list.encode(encoder) })?;
        assert_all(&d.download()?, f64::from(255.0 * value * value));
    }
    Ok(())
}
