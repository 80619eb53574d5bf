//! Jobs on a GPU, with candle's memory and stream.

use crate::{
    error::Error,
    job::{Job, PerInput},
};
use candle_core::{
    CudaStorage,
    cuda::{
        CudaDType, WrapErr,
        cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceRepr},
    },
};
use falchion::{Device, ElementType, Stream, Workspace, bf16, half_t};
use std::{cell::Cell, iter::zip, sync::Arc};

/// One stream, as each library knows it.
struct SharedStream {
    // First, so that it is dropped before the stream that it borrows.
    ours: Stream<'static>,
    theirs: Arc<CudaStream>,
}

thread_local! {
    /// That of the thread's last call. candle's default stream is a different one on each thread.
    static LAST: Cell<Option<SharedStream>> = const { Cell::new(None) };
}

impl SharedStream {
    fn new(theirs: Arc<CudaStream>) -> Result<Self, Error> {
        let device = Device::cuda(theirs.context().ordinal())?;
        // SAFETY: candle makes its streams in the GPU's primary context, which is the device's, and `theirs` keeps
        // this one live. cudarc's events order its launches with other streams.
        let ours = unsafe { Stream::from_raw(&device, theirs.cu_stream().cast()) };
        Ok(Self { ours, theirs })
    }
}

/// Queues a `job` on the stream of its first input, as candle's own operations do.
pub(crate) fn launch(job: &Job, storages: &[&CudaStorage]) -> Result<CudaStorage, Error> {
    let theirs = storages[0].device.cuda_stream();
    let last = LAST.take().filter(|last| Arc::ptr_eq(&last.theirs, &theirs));
    let stream = last.map_or_else(|| SharedStream::new(theirs), Ok)?;
    let result = match job.element {
        ElementType::F16 => launch_as::<half_t>(job, storages, &stream),
        ElementType::Bf16 => launch_as::<bf16>(job, storages, &stream),
        ElementType::F32 => launch_as::<f32>(job, storages, &stream),
        ElementType::F64 => launch_as::<f64>(job, storages, &stream),
        other => unreachable!("no job has type {other}"),
    };
    LAST.set(Some(stream));
    result
}

fn launch_as<T: CudaDType + DeviceRepr>(
    job: &Job,
    storages: &[&CudaStorage],
    SharedStream { ours, theirs }: &SharedStream,
) -> Result<CudaStorage, Error> {
    let device = &storages[0].device;
    // SAFETY: the launches write every element before the result is returned, and read none.
    let mut result = unsafe { device.alloc::<T>(job.len) }?;

    // Taking an address has the stream wait for other streams' work on the slice. Dropping its guard records the
    // event that they wait for in turn, so the guards must outlast the launches.
    let (output, output_guard) = result.device_ptr_mut(theirs);
    let (mut inputs, mut input_guards) = (PerInput::new(), PerInput::new());
    for (input, storage) in zip(job.inputs(), storages) {
        let slice = storage.as_cuda_slice::<T>()?;
        if input.elements.end > slice.len() {
            return Err(Error::OutOfBounds(input.name));
        }
        // candle's kernels tell cudarc that they only read their results, so no event marks those writes.
        // Whoever turns the events off, as a capture needs, has promised to keep the order.
        if slice.stream().cu_stream() != theirs.cu_stream() && theirs.context().is_event_tracking()
        {
            theirs.join(slice.stream()).w()?;
        }
        let (address, guard) = slice.device_ptr(theirs);
        inputs.push(address + (input.elements.start * size_of::<T>()) as u64);
        input_guards.push(guard);
    }

    let mut workspace = None;
    // SAFETY: a workspace may start with any contents. Only this stream uses the slice, and frees it in order,
    // once its launch has been queued.
    let allocate = |bytes| unsafe {
        let (address, _) = workspace.insert(device.alloc::<u8>(bytes)?).device_ptr_mut(theirs);
        Ok(Workspace::from_raw_parts(ours, address, bytes)?)
    };
    // SAFETY: each input lies within its slice, and the result is new. cudarc uses and frees a slice in the order of
    // its stream, and of the guards' events.
    unsafe { job.launch(ours, &inputs, output, allocate) }?;
    drop((input_guards, output_guard));
    Ok(T::wrap_cuda_slice(result, device.clone()))
}
