//! Living in a program that already has CUDA contexts, streams and buffers.

use crate::{
    harness::{Outcome, Suite, add_tests},
    subject::{Subject, assert_all, split_k},
};
use cudarc::driver::CudaContext;
use cust::{
    memory::DeviceBuffer,
    stream::StreamFlags,
    sys::{self, CUresult},
};
use falchion::{
    Device, DeviceError, Element, Error, Gemm, Layout, MatrixMut, MatrixRef, Number, Stream, bf16,
};
use falchion_reference::{Case, Failure};
use std::{ptr::null_mut, thread};

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_gpu:
        a_graph_replays_with_new_contents,
        each_context_works_and_the_callers_stays_current,
        cust_buffers_outlive_our_device,
        cudarc_slices_keep_the_order_of_their_own_stream,
        a_download_waits_for_a_cudarc_stream,
        the_per_thread_stream_is_refused,
    );
}

#[track_caller]
fn ok(status: CUresult) {
    assert_eq!(status, CUresult::CUDA_SUCCESS);
}

fn current_context() -> sys::CUcontext {
    let mut context = null_mut();
    // SAFETY: the output is a live pointer.
    ok(unsafe { sys::cuCtxGetCurrent(&raw mut context) });
    context
}

/// Runs `test` on a new thread, with a context of its own that is not the primary one.
fn in_new_context(test: impl FnOnce(sys::CUcontext) -> Outcome + Send) -> Outcome {
    let run = || {
        let mut context = null_mut();
        // SAFETY: the output is a live pointer.
        ok(unsafe { sys::cuCtxCreate_v2(&raw mut context, 0, 0) });
        let outcome = test(context).map_err(|error| error.to_string());
        // SAFETY: the test has dropped all that it made in the context.
        ok(unsafe { sys::cuCtxDestroy_v2(context) });
        outcome
    };
    Ok(thread::scope(|scope| scope.spawn(run).join()).map_err(|_| "the thread panicked")??)
}

/// The launches that were captured from a stream.
struct Graph<'a> {
    stream: &'a Stream<'a>,
    runnable: sys::CUgraphExec,
}

impl<'a> Graph<'a> {
    /// Some context must be current.
    fn capture(stream: &'a Stream, launch: impl FnOnce() -> Result<(), Error>) -> Outcome<Self> {
        let (raw, mut graph, mut runnable) = (stream.as_raw().cast(), null_mut(), null_mut());
        // SAFETY: the stream is live, and each output is a live pointer.
        unsafe {
            let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
            ok(sys::cuStreamBeginCapture_v2(raw, mode));
            let launched = launch();
            // Even after an error, since a capture that is left open fails every later test.
            let ended = sys::cuStreamEndCapture(raw, &raw mut graph);
            launched?;
            ok(ended);
            ok(sys::cuGraphInstantiate_v2(&raw mut runnable, graph, null_mut(), null_mut(), 0));
            ok(sys::cuGraphDestroy(graph));
        }
        Ok(Self { stream, runnable })
    }

    /// # Safety
    /// The plans, matrices and workspaces of its launches are still live.
    unsafe fn replay(&self) -> Outcome {
        // SAFETY: the caller's promise.
        ok(unsafe { sys::cuGraphLaunch(self.runnable, self.stream.as_raw().cast()) });
        Ok(self.stream.synchronize()?)
    }
}

impl Drop for Graph<'_> {
    fn drop(&mut self) {
        // SAFETY: it is live, and is not used again.
        unsafe { sys::cuGraphExecDestroy(self.runnable) };
    }
}

fn a_graph_replays_with_new_contents(device: &Device) -> Outcome {
    fn replay<T: Element + Number, D: Element + Number>(device: &Device, k: usize) -> Outcome {
        let filled = |value: f64| vec![value.convert::<T>(); 16 * k];
        let (mut a, b) = (device.zeros::<T>((16, k))?, device.upload(&filled(1.0), (16, k))?);
        let mut d = device.zeros::<D>((16, 16))?;
        let (plan, stream) = (Gemm::new(&a, b.t()).plan(&d)?, device.stream()?);
        let mut workspace = plan.workspace(&stream)?;
        let launch = || plan.launch(&Gemm::new(&a, b.t()), &mut d, &mut workspace);
        let graph = Graph::capture(&stream, launch)?;
        for value in [1.0, 2.0] {
            a.write(&filled(value))?;
            // SAFETY: all that it uses outlives it.
            unsafe { graph.replay() }?;
            assert_all(&d.download()?, value * k as f64);
        }
        Ok(())
    }
    let _context = cust::quick_init()?;
    // With k = 31 the graph holds the aligning copies too.
    for k in [32, 31] {
        replay::<bf16, f32>(device, k)?;
        replay::<i8, i32>(device, k)?;
    }
    Ok(())
}

/// Whatever copies, widens or counts before the kernel, or reduces after it, is captured with it.
pub(crate) fn a_graph_holds_every_pass(subject: Subject) -> Outcome {
    let _context = cust::quick_init()?;
    let mut staged = subject
        .scheduled(split_k(2))
        .stage(Case::new(16, 16, subject.step() + 31), subject.wide())?;
    let (plan, stream) = (staged.plan()?, subject.device.stream()?);
    let mut workspace = plan.workspace(&stream)?;
    let graph = Graph::capture(&stream, || staged.launch(&plan, &mut workspace))?;
    assert!(matches!(staged.check(), Err(Failure::Wrong(_))), "D was written before the replay");
    // The second meets whatever the first left in the workspace.
    for _ in 0..2 {
        // SAFETY: all that it uses outlives it.
        unsafe { graph.replay() }?;
        staged.check()?;
    }
    Ok(())
}

fn each_context_works_and_the_callers_stays_current(primary: &Device) -> Outcome {
    let case = Case::new(200, 200, 200);
    let on_a_new_thread = || {
        let outcome = Device::cuda(0).map(|device| case.run::<bf16, bf16>(&device).is_ok());
        assert_eq!((outcome, current_context()), (Ok(true), null_mut()));
    };
    thread::scope(|scope| scope.spawn(on_a_new_thread).join())
        .map_err(|_| "the thread panicked")?;
    in_new_context(|context| {
        // SAFETY: the context outlives this closure.
        let second = unsafe { Device::from_raw_context(context.cast()) }?;
        assert!(Device::cuda(0)? == *primary && second != *primary);
        for device in [primary, &second, primary] {
            case.run::<bf16, bf16>(device)?;
            assert_eq!(current_context(), context);
        }
        Ok(())
    })
}

fn cust_buffers_outlive_our_device(primary: &Device) -> Outcome {
    in_new_context(|context| {
        let ones = DeviceBuffer::from_slice(&[bf16::ONE.to_bits(); 64])?;
        let mut sums = DeviceBuffer::from_slice(&[0f32; 64])?;
        let theirs = cust::stream::Stream::new(StreamFlags::DEFAULT, None)?;
        let layout = Layout::row_major((8, 8));
        let foreign = |what| Some(DeviceError::Foreign { what });
        assert_eq!(MatrixRef::<bf16>::from_cust(primary, &ones, layout).err(), foreign("buffer"));
        assert_eq!(Stream::from_cust(primary, &theirs).err(), foreign("stream"));
        {
            // SAFETY: the context outlives this closure.
            let device = unsafe { Device::from_raw_context(context.cast()) }?;
            let a = MatrixRef::<bf16>::from_cust(&device, &ones, layout)?;
            let mut d = MatrixMut::<f32>::from_cust(&device, &mut sums, layout)?;
            let (plan, stream) = (Gemm::new(a, a).plan(&d)?, Stream::from_cust(&device, &theirs)?);
            plan.launch(&Gemm::new(a, a), &mut d, &mut plan.workspace(&stream)?)?;
        }
        theirs.synchronize()?;
        assert_all(&sums.as_host_vec()?, 8.0);
        assert_eq!(ones.as_host_vec()?, [bf16::ONE.to_bits(); 64]);
        Ok(())
    })
}

/// A k at which a GEMM of one tile is still running long after its launch has returned.
const LONG_K: usize = 1 << 20;

fn cudarc_slices_keep_the_order_of_their_own_stream(device: &Device) -> Outcome {
    let (theirs, ours) = (CudaContext::new(0)?.new_stream()?, device.stream()?);
    let mut ones = theirs.clone_htod(&vec![1i8; 16 * LONG_K])?;
    let mut sums = theirs.alloc_zeros::<i32>(16 * 16)?;
    let layout = Layout::row_major((16, LONG_K));
    let refusal = MatrixRef::<i8>::from_cudarc(&Device::emulator(), &ones, layout).err();
    assert_eq!(refusal, Some(DeviceError::Foreign { what: "slice" }));
    let refusal = MatrixRef::<i8>::from_cudarc(device, &ones.slice(1..), layout).err();
    assert!(matches!(refusal, Some(DeviceError::ViewOutOfBounds { .. })), "{refusal:?}");

    let a = MatrixRef::<i8>::from_cudarc(device, &ones, layout)?;
    let d = MatrixMut::<i32>::from_cudarc(device, &mut sums, Layout::row_major((16, 16)))?;
    let plan = Gemm::new(a, a.t()).split_k(1).plan(&d)?;
    plan.launch(&Gemm::new(a, a.t()), d, &mut plan.workspace(&ours)?)?;
    theirs.memset_zeros(&mut ones)?;
    assert_all(&theirs.clone_dtoh(&sums)?, LONG_K as f64);
    Ok(())
}

fn a_download_waits_for_a_cudarc_stream(device: &Device) -> Outcome {
    let theirs = CudaContext::new(0)?.new_stream()?;
    let (a, mut d) =
        (device.upload(&vec![1i8; LONG_K], (1, LONG_K))?, device.zeros::<i32>((1, 1))?);
    let (plan, stream) =
        (Gemm::new(&a, a.t()).split_k(1).plan(&d)?, Stream::from_cudarc(device, &theirs)?);
    let mut workspace = plan.workspace(&stream)?;
    plan.launch(&Gemm::new(&a, a.t()), &mut d, &mut workspace)?;
    assert_all(&d.download()?, LONG_K as f64);
    Ok(())
}

fn the_per_thread_stream_is_refused(device: &Device) -> Outcome {
    let theirs = CudaContext::new(0)?.per_thread_stream();
    assert_eq!(Stream::from_cudarc(device, &theirs).err(), Some(DeviceError::PerThreadStream));
    Ok(())
}
