//! A GEMM on the slices and the stream of a program that is built on `cudarc`.

use crate::{Outcome, compare};
use cudarc::driver::CudaContext;
use falchion::{Device, Gemm, Layout, MatrixMut, MatrixRef, Stream, bf16};

/// `device` is `Device::cuda(0)`, which shares the primary context with `cudarc`.
pub(crate) fn run(device: &Device) -> Outcome {
    let theirs = CudaContext::new(0)?.new_stream()?;
    let ones = theirs.clone_htod(&[bf16::ONE; 32 * 64])?;
    let mut results = theirs.alloc_zeros::<f32>(32 * 32)?;

    let a = MatrixRef::<bf16>::from_cudarc(device, &ones, Layout::row_major((32, 64)))?;
    let d = MatrixMut::<f32>::from_cudarc(device, &mut results, Layout::row_major((32, 32)))?;
    Gemm::new(a, a.t()).alpha(0.5).launch(d, &Stream::from_cudarc(device, &theirs)?)?;

    // Both of these come after the GEMM, in the stream's order.
    drop(ones);
    compare(&theirs.clone_dtoh(&results)?, 0.0, |_| 32.0)
}
