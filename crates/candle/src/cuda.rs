//! Work on a GPU, with candle's memory and stream.

use crate::{
    error::Error,
    work::{Few, Work, with_type},
};
use candle_core::{
    CudaStorage,
    cuda::{
        CudaDType, WrapErr,
        cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut},
    },
};
use falchion::{Device, Stream, Workspace};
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

/// Queues `work` on the stream of its first input, as candle's own operations do.
pub(crate) fn launch(
    work: &impl Work,
    storages: &[&CudaStorage],
) -> Result<Few<CudaStorage>, Error> {
    let theirs = storages[0].device.cuda_stream();
    let last = LAST.take().filter(|last| Arc::ptr_eq(&last.theirs, &theirs));
    let stream = last.map_or_else(|| SharedStream::new(theirs), Ok)?;
    let results = launch_on(work, storages, &stream);
    LAST.set(Some(stream));
    results
}

fn launch_on(
    work: &impl Work,
    storages: &[&CudaStorage],
    SharedStream { ours, theirs }: &SharedStream,
) -> Result<Few<CudaStorage>, Error> {
    let (device, mut results) = (&storages[0].device, Few::new());
    for (dtype, len) in work.results() {
        // SAFETY: the launches write every element before the result is returned, and read none before that.
        results.push(with_type!(dtype, |T| T::wrap_cuda_slice(
            unsafe { device.alloc::<T>(len) }?,
            device.clone()
        )));
    }

    // Taking an address has the stream wait for other streams' work on the slice. Dropping its guard records the
    // event that they wait for in turn, so the guards must outlast the launches.
    let (mut inputs, mut outputs, mut guards) = (Few::new(), Few::new(), Vec::new());
    for (result, (dtype, _)) in zip(&mut results, work.results()) {
        let (address, guard) =
            with_type!(dtype, |T| result.as_cuda_slice_mut::<T>()?.device_ptr_mut(theirs));
        outputs.push(address);
        guards.push(guard);
    }
    let mut owners_of_updated = Vec::new();
    for (input, storage) in zip(work.inputs(), storages) {
        let (address, guard) = with_type!(input.dtype, |T| {
            let slice = storage.as_cuda_slice::<T>()?;
            if input.elements.end > slice.len() {
                return Err(Error::OutOfBounds(input.name));
            }
            // candle's kernels tell cudarc that they only read their results, so no event marks those writes.
            // Whoever turns the events off, as a capture needs, has promised to keep the order.
            let is_foreign = slice.stream().cu_stream() != theirs.cu_stream();
            if is_foreign && theirs.context().is_event_tracking() {
                theirs.join(slice.stream()).w()?;
                owners_of_updated.extend(input.is_updated.then(|| slice.stream()));
            }
            slice.device_ptr(theirs)
        });
        inputs.push(address + (input.elements.start * input.dtype.size_in_bytes()) as u64);
        guards.push(guard);
    }

    let mut workspace = None;
    // SAFETY: a workspace may start with any contents. Only this stream uses the slice, and frees it in order,
    // once its launch has been queued.
    let allocate = &mut |bytes| unsafe {
        let (address, _) = workspace.insert(device.alloc::<u8>(bytes)?).device_ptr_mut(theirs);
        Ok(Workspace::from_raw_parts(ours, address, bytes)?)
    };
    // SAFETY: each input lies within its slice, and the results are new. cudarc uses and frees a slice in the order of
    // its stream, and of the guards' events.
    unsafe { work.launch(ours, [&inputs, &outputs], allocate) }?;
    drop(guards);
    // No event marks our writes to an input either.
    owners_of_updated.into_iter().try_for_each(|it| it.join(theirs).w())?;
    Ok(results)
}
