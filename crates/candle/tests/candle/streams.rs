//! The order of work on a GPU.

use crate::support::{on_gpu, values};
use candle_core::{DType, Device, Result, Tensor};
use falchion_candle::matmul;
use std::thread;

/// A matrix of 8 by 16 that holds `value` only once slow work on the device's stream is over.
fn late(value: f64, device: &Device) -> Result<Tensor> {
    let square = Tensor::ones((4096, 4096), DType::F32, device)?;
    let sums = square.matmul(&square)?;
    sums.narrow(0, 0, 8)?.narrow(1, 0, 16)? * (value / 4096.0)
}

/// Each element of the product of such a matrix and ones.
fn sums_of(a: &Tensor) -> Result<Vec<f64>> {
    values(&matmul(a, &Tensor::ones((16, 8), DType::F32, a.device())?)?)
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "it needs the feature `cuda`")]
fn a_call_follows_the_work_on_its_devices_stream() -> Result<()> {
    on_gpu(|default| {
        let side = Device::new_cuda_with_stream(0)?;
        // The first round waits for kernels to load, which would hide a wrong order.
        for (value, device) in (1..).zip([default, &side, default, &side]) {
            let value = f64::from(value);
            assert_eq!(sums_of(&late(value, device)?)?, [16.0 * value; 64]);
        }
        Ok(())
    })
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "it needs the feature `cuda`")]
fn a_call_waits_for_an_input_from_another_stream() -> Result<()> {
    on_gpu(|_| {
        let (ours, theirs) = (Device::new_cuda_with_stream(0)?, Device::new_cuda_with_stream(0)?);
        let ones = Tensor::ones((8, 16), DType::F32, &ours)?;
        for value in [1.0, 2.0, 3.0] {
            let b = late(value, &theirs)?.t()?;
            assert_eq!(values(&matmul(&ones, &b)?)?, [16.0 * value; 64]);
        }
        Ok(())
    })
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "it needs the feature `cuda`")]
fn threads_share_a_device() -> Result<()> {
    on_gpu(|device| {
        let ones = Tensor::ones((8, 16), DType::F32, device)?;
        device.synchronize()?;
        thread::scope(|scope| {
            let work = |value: f64| {
                // The first call comes before the thread has a context.
                assert_eq!(values(&matmul(&ones, &ones.t()?)?)?, [16.0; 64]);
                assert_eq!(sums_of(&late(value, device)?)?, [16.0 * value; 64]);
                Ok(())
            };
            let threads = [1.0, 2.0, 3.0].map(|value| scope.spawn(move || work(value)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    })
}

#[test]
#[cfg(feature = "cuda")]
fn a_graph_replays_a_call() -> anyhow::Result<()> {
    use candle_core::cuda::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};

    let _alone = crate::support::GPU.write();
    let device = Device::new_cuda_with_stream(0)?;
    let stream = device.as_cuda_device()?.cuda_stream();
    // SAFETY: only this stream uses the device's tensors.
    unsafe { device.as_cuda_device()?.disable_event_tracking() };
    let ones = |shape| Tensor::ones(shape, DType::F32, &device);
    let (a, b, d) = (ones((8, 16))?, ones((16, 8))?, ones((8, 8))?);
    let step = || d.slice_set(&matmul(&a, &b)?, 0, 0);
    step()?;

    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
    step()?;
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = stream.end_capture(flags)?.expect("the capture has work");

    a.slice_set(&(&a * 3.0)?, 0, 0)?;
    graph.launch()?;
    assert_eq!(values(&d)?, [48.0; 64]);
    Ok(())
}
