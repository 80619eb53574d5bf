//! A GEMM on the buffers and the stream of a program that is built on `cust`.

use crate::{Outcome, compare};
use cust::memory::DeviceBuffer;
use cust::stream::StreamFlags;
use falchion::{Activation, Device, Gemm, Layout, MatrixMut, MatrixRef, Stream, bf16};

/// `device` is `Device::cuda(0)`, which shares the primary context with `cust`.
pub(crate) fn run(device: &Device) -> Outcome {
    let _context = cust::quick_init()?;
    let theirs = cust::stream::Stream::new(StreamFlags::DEFAULT, None)?;
    let ones = DeviceBuffer::from_slice(&[bf16::ONE.to_bits(); 32 * 64])?;
    let biases = DeviceBuffer::from_slice(&Vec::from_iter((0..32).map(|it| -4.0 * it as f32)))?;
    let mut results = DeviceBuffer::from_slice(&[0f32; 32 * 32])?;

    let a = MatrixRef::<bf16>::from_cust(device, &ones, Layout::row_major((32, 64)))?;
    let bias = MatrixRef::<f32>::from_cust(device, &biases, Layout::row_major((1, 32)))?;
    let d = MatrixMut::<f32>::from_cust(device, &mut results, Layout::row_major((32, 32)))?;
    let stream = Stream::from_cust(device, &theirs)?;
    Gemm::new(a, a.t()).bias(bias).activation(Activation::Relu).launch(d, &stream)?;

    compare(&results.as_host_vec()?, 0.0, |index| (64.0 - 4.0 * (index % 32) as f64).max(0.0))
}
