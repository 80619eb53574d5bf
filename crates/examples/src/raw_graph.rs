//! A GEMM on nothing but device pointers and a raw stream, captured in a CUDA graph.

use crate::{Outcome, compare};
use cudarc::driver::{CudaContext, result, sys};
use falchion::{Device, Gemm, Layout, MatrixMut, MatrixRef, Stream};

const M: usize = 16;
/// Rows of this many bytes are not aligned, so the GEMM needs a workspace, which the graph keeps.
const K: usize = 31;

/// `cudarc` only stands in for whatever calls the driver in your program.
pub(crate) fn run(device: &Device) -> Outcome {
    let _context = CudaContext::new(0)?;
    let per_thread = std::ptr::without_provenance_mut(2); // `CU_STREAM_PER_THREAD`
    // SAFETY: each pointer is to as much of this context's memory as its use needs, until the end.
    unsafe {
        let (values, sums) = (result::malloc_sync(M * K)?, result::malloc_sync(4 * M * M)?);
        let a = MatrixRef::<i8>::from_raw_parts(device, values, Layout::row_major((M, K)))?;
        let d = MatrixMut::<i32>::from_raw_parts(device, sums, Layout::row_major((M, M)))?;
        let stream = Stream::from_raw(device, per_thread);

        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        result::stream::begin_capture(per_thread.cast(), mode)?;
        let launched = Gemm::new(a, a.t()).launch(d, &stream);
        let graph = result::stream::end_capture(per_thread.cast())?;
        launched?;
        let runnable = result::graph::instantiate(graph, sys::CUgraphInstantiate_flags_enum(0))?;

        for value in [1, 2] {
            let mut found = [0i32; M * M];
            result::memset_d8_async(values, value, M * K, per_thread.cast())?;
            result::graph::launch(runnable, per_thread.cast())?;
            stream.synchronize()?;
            result::memcpy_dtoh_sync(&mut found, sums)?;
            compare(&found.map(f64::from), 0.0, |_| f64::from(value * value) * K as f64)?;
        }
        result::graph::exec_destroy(runnable)?;
        result::graph::destroy(graph)?;
        Ok([values, sums].into_iter().try_for_each(|it| result::free_sync(it))?)
    }
}
