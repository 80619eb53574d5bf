//! A program's own `cudarc` slices and streams.

use super::gpu::Gpu;
use crate::{
    Device, DeviceError, HomeStream, MatrixMut, MatrixRef, Stream, driver::Handle, error::Result,
};
use bytemuck::Pod;
use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut};
use falchion_array::Layout;
use falchion_numeric::Element;
use std::{any::Any, sync::atomic::Ordering};

/// A `CudaSlice`, `CudaView` or `CudaViewMut`.
pub trait CudarcSlice<U>: DevicePtr<U> + sealed::Sealed {}

/// Anyone may implement `DevicePtr`, with any address.
mod sealed {
    pub trait Sealed {}
}

impl<U> sealed::Sealed for CudaSlice<U> {}
impl<U> sealed::Sealed for CudaView<'_, U> {}
impl<U> sealed::Sealed for CudaViewMut<'_, U> {}
impl<U, S: DevicePtr<U> + sealed::Sealed> CudarcSlice<U> for S {}

/// The GPU of `device`, if a `what` on this `stream` is in its context.
fn owner<'a>(device: &'a Device, what: &'static str, stream: &CudaStream) -> Result<&'a Gpu> {
    /// `CU_STREAM_PER_THREAD`. Work on it from two threads would not be in order.
    const PER_THREAD: usize = 2;
    if stream.cu_stream().addr() == PER_THREAD {
        return Err(DeviceError::PerThreadStream);
    }
    let driver: &dyn Any = device.driver();
    let context = Handle(stream.context().cu_ctx().cast());
    let gpu = driver.downcast_ref::<Gpu>().filter(|gpu| gpu.context.handle() == context);
    gpu.ok_or(DeviceError::Foreign { what })
}

impl<'a> Stream<'a> {
    /// Borrows a `cudarc` stream of the context of `device`.
    ///
    /// The null stream does not wait for such streams. So from now on the device's own uploads,
    /// downloads and frees wait for its whole context.
    pub fn from_cudarc(device: &Device, stream: &'a CudaStream) -> Result<Self> {
        owner(device, "stream", stream)?.has_non_blocking_stream.store(true, Ordering::Release);
        // SAFETY: the stream is live for `'a`, and transfers now wait for it.
        Ok(unsafe { Self::from_raw(device, stream.cu_stream().cast()) })
    }
}

impl<'a, T: Element> MatrixRef<'a, T> {
    /// Views a `cudarc` slice of the context of `device`. Its elements may be of any type as wide as
    /// `T`, such as `u16` for `bf16`.
    ///
    /// A GEMM on any stream uses it in the order of the slice's own stream, so the slice may be copied
    /// or dropped right after a launch. Before a third stream uses it, `join` that to the slice's.
    pub fn from_cudarc<U: Pod>(
        device: &'a Device,
        slice: &'a impl CudarcSlice<U>,
        layout: Layout,
    ) -> Result<Self> {
        owner(device, "slice", slice.stream())?;
        // This has its own stream wait for what other streams are writing to it.
        let (address, _) = slice.device_ptr(slice.stream());
        Self::in_slice::<U>(device, address, slice.len(), slice.stream(), layout)
    }

    fn in_slice<U>(
        device: &'a Device,
        address: u64,
        len: usize,
        stream: &CudaStream,
        layout: Layout,
    ) -> Result<Self> {
        const { assert!(size_of::<U>() == size_of::<T>(), "the two types must be equally wide") };
        let mut view = Self::within(device, address, len, 0, layout)?;
        view.home = HomeStream(Some(Handle(stream.cu_stream().cast())));
        Ok(view)
    }
}

impl<'a, T: Element> MatrixMut<'a, T> {
    /// As [`MatrixRef::from_cudarc`], to write.
    pub fn from_cudarc<U: Pod>(
        device: &'a Device,
        slice: &'a mut (impl CudarcSlice<U> + DevicePtrMut<U>),
        layout: Layout,
    ) -> Result<Self> {
        let (stream, len) = (slice.stream().clone(), slice.len());
        owner(device, "slice", &stream)?;
        let (address, _) = slice.device_ptr_mut(&stream);
        Self::new(MatrixRef::in_slice::<U>(device, address, len, &stream, layout)?)
    }
}
