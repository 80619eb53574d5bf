//! Living in a program that already has CUDA contexts, streams and buffers.

use crate::{
    harness::{Outcome, Suite, add_tests},
    streams::Counter,
    subject::assert_all,
};
use cudarc::driver::CudaContext;
use cust::{
    memory::DeviceBuffer,
    stream::StreamFlags,
    sys::{self, CUresult},
};
use falchion::{Device, DeviceError, Gemm, Layout, MatrixMut, MatrixRef, Stream, bf16};
use falchion_reference::Case;
use std::{ptr::null_mut, thread};

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_gpu:
        each_context_works_and_the_callers_stays_current,
        cust_buffers_outlive_our_device,
        cudarc_slices_keep_the_order_of_their_own_stream,
        a_download_waits_for_a_cudarc_stream,
        a_third_cudarc_stream_waits_for_a_launch,
        the_per_thread_stream_is_in_order_across_threads,
        cudarc_leaves_the_callers_context_current,
        a_cust_buffer_may_be_dropped_on_another_stream,
        a_cust_stream_may_be_destroyed_once_it_is_not_borrowed,
        a_foreign_pointer_is_refused,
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
pub(crate) const LONG_K: usize = 1 << 20;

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

fn a_third_cudarc_stream_waits_for_a_launch(device: &Device) -> Outcome {
    let context = CudaContext::new(0)?;
    let (home, third) = (context.new_stream()?, context.new_stream()?);
    let a = device.upload(&vec![1i8; LONG_K], (1, LONG_K))?;
    for stream in [Stream::from_cudarc(device, &home)?, device.stream()?] {
        let mut sum = home.alloc_zeros::<i32>(1)?;
        let d = MatrixMut::<i32>::from_cudarc(device, &mut sum, Layout::row_major((1, 1)))?;
        Gemm::new(&a, a.t()).split_k(1).launch(d, &stream)?;
        assert_all(&third.clone_dtoh(&sum)?, LONG_K as f64);
    }
    Ok(())
}

/// It is the stream of every tensor on a default candle device.
fn the_per_thread_stream_is_in_order_across_threads(device: &Device) -> Outcome {
    let theirs = CudaContext::new(0)?.per_thread_stream();
    let (stream, ones) = (Stream::from_cudarc(device, &theirs)?, theirs.clone_htod(&[1i8; 8])?);
    let (mut sum, layout) = (theirs.alloc_zeros::<i32>(1)?, Layout::row_major((1, 8)));
    let a = MatrixRef::<i8>::from_cudarc(device, &ones, layout)?;
    let d = MatrixMut::<i32>::from_cudarc(device, &mut sum, Layout::row_major((1, 1)))?;
    Gemm::new(a, a.t()).launch(d, &stream)?;
    assert_eq!(theirs.clone_dtoh(&sum)?, [8]);

    let identity = Counter::identity(device)?;
    let mut counter = Counter::new(&identity)?;
    for _ in 0..10 {
        let mut count = || (0..10).try_for_each(|_| counter.step([&stream; 2]));
        count()?;
        thread::scope(|scope| scope.spawn(count).join()).map_err(|_| "the thread panicked")??;
    }
    Ok(counter.assert_is(200)?)
}

fn cudarc_leaves_the_callers_context_current(device: &Device) -> Outcome {
    let context = CudaContext::new(0)?;
    let (theirs, last) = (context.new_stream()?, context.new_stream()?);
    let (ones, mut sum) = (theirs.clone_htod(&[1i8; 8])?, theirs.alloc_zeros::<i32>(1)?);
    let stream = Stream::from_cudarc(device, &last)?;
    drop(last);
    in_new_context(|context| {
        let a = MatrixRef::<i8>::from_cudarc(device, &ones, Layout::row_major((1, 8)))?;
        let d = MatrixMut::<i32>::from_cudarc(device, &mut sum, Layout::row_major((1, 1)))?;
        Gemm::new(a, a.t()).launch(d, &stream)?;
        drop(stream);
        assert_eq!(current_context(), context);
        Ok(())
    })?;
    assert_eq!(theirs.clone_dtoh(&sum)?, [8]);
    Ok(())
}

fn a_cust_buffer_may_be_dropped_on_another_stream(device: &Device) -> Outcome {
    let _context = cust::quick_init()?;
    let theirs = cust::stream::Stream::new(StreamFlags::DEFAULT, None)?;
    let filled = |value| -> Outcome<_> {
        // SAFETY: it is filled in the order of the stream that allocates it, before any use.
        unsafe {
            let buffer = DeviceBuffer::<i8>::uninitialized_async(LONG_K, &theirs)?;
            let address = buffer.as_device_ptr().as_raw();
            ok(sys::cuMemsetD8Async(address, value, LONG_K, theirs.as_inner()));
            Ok(buffer)
        }
    };
    let (ones, mut d) = (filled(1)?, device.zeros::<i32>((1, 1))?);
    let a = MatrixRef::<i8>::from_cust(device, &ones, Layout::row_major((1, LONG_K)))?;
    let non_blocking = Stream::from_cudarc(device, &CudaContext::new(0)?.new_stream()?)?;
    Gemm::new(a, a.t()).split_k(1).launch(&mut d, &non_blocking)?;
    ones.drop_async(&theirs)?;
    // It gets the same memory from the pool.
    let _next = filled(0)?;
    assert_all(&d.download()?, LONG_K as f64);
    Ok(())
}

fn a_cust_stream_may_be_destroyed_once_it_is_not_borrowed(device: &Device) -> Outcome {
    let _context = cust::quick_init()?;
    let theirs = cust::stream::Stream::new(StreamFlags::DEFAULT, None)?;
    let (a, mut d) =
        (device.upload(&vec![1i8; LONG_K], (1, LONG_K))?, device.zeros::<i32>((1, 1))?);
    let ours = Stream::from_cust(device, &theirs)?;
    Gemm::new(&a, a.t()).split_k(1).launch(&mut d, &ours)?;
    drop(theirs);
    assert_all(&d.download()?, LONG_K as f64);
    Ok(())
}

fn a_foreign_pointer_is_refused(device: &Device) -> Outcome {
    let (on_the_host, layout) = (vec![0f32; 64], Layout::row_major((8, 8)));
    let mut d = device.zeros::<f32>((8, 8))?;
    for address in [0, on_the_host.as_ptr().addr() as u64] {
        // SAFETY: it is refused, and so never used.
        let a = unsafe { MatrixRef::<f32>::from_raw_parts(device, address, layout) }?;
        let refusal = Err(DeviceError::Foreign { what: "pointer" }.into());
        assert_eq!(Gemm::new(a, a).run(&mut d), refusal);
        let captured = device.stream()?.capture(|stream| Gemm::new(a, a).launch(&mut d, stream));
        assert_eq!(captured.map(drop), refusal);
    }
    Case::new(8, 8, 8).run::<bf16, f32>(device)?;
    Ok(())
}
