//! A program's own `cudarc` slices and streams.

use super::{context::Context, gpu::Gpu};
use crate::{
    device::Device,
    driver::{Handle, RawStream, StreamHandle},
    error::{DeviceError, Result},
    region::{Owner, Region},
    stream::Stream,
    view::{MatrixMut, MatrixRef},
};
use bytemuck::Pod;
use cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, SyncOnDrop,
};
use falchion_array::Layout;
use falchion_numeric::Element;
use std::{any::Any, sync::Arc};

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

/// The context of `device`, if a `what` on this `stream` is in it.
fn context_of(device: &Device, what: &'static str, stream: &CudaStream) -> Result<Context> {
    let context = <dyn Any>::downcast_ref::<Gpu>(&**device.driver()).map(|gpu| gpu.context);
    let theirs = Handle::of(stream.context().cu_ctx());
    context.filter(|ours| ours.handle() == theirs).ok_or(DeviceError::Foreign { what })
}

/// The same for a slice on this `stream`, which is about to be made to wait for the slice's events.
fn context_of_slice(device: &Device, stream: &CudaStream) -> Result<Context> {
    let context = context_of(device, "slice", stream)?;
    // SAFETY: `stream` is borrowed meanwhile.
    let raw = unsafe { RawStream::new(Handle::of(stream.cu_stream())) };
    // That wait would end a capture, which would refuse the view in any case.
    device.driver().capture_of(raw)?.map_or(Ok(context), |_| Err(DeviceError::BorrowedInCapture))
}

impl Stream<'static> {
    /// Shares a `cudarc` stream of the context of `device`. The default and per-thread streams will
    /// do too.
    pub fn from_cudarc(device: &Device, stream: &Arc<CudaStream>) -> Result<Self> {
        context_of(device, "stream", stream)?;
        let (handle, owner) = (Handle::of(stream.cu_stream()), Box::new(stream.clone()));
        // SAFETY: the clone keeps the stream live.
        Ok(Self::foreign(device, unsafe { StreamHandle::new(handle, Some(owner)) }))
    }
}

impl<'a, T: Element> MatrixRef<'a, T> {
    /// Views a `cudarc` slice of the context of `device`. Its elements may be of any type as wide as
    /// `T`, such as `u16` for `bf16`.
    ///
    /// A GEMM on any stream uses it in the order of the slice's own stream, and tells `cudarc` so.
    /// The slice may then be copied or dropped right after a launch. A graph could outlive it, so a
    /// capture refuses it.
    pub fn from_cudarc<U: Pod>(
        device: &'a Device,
        slice: &'a impl CudarcSlice<U>,
        layout: Layout,
    ) -> Result<Self> {
        let stream = slice.stream();
        // This has its own stream wait for what others write to it, and binds the thread's context.
        let pointer = context_of_slice(device, stream)?.with(|_| Ok(slice.device_ptr(stream)))?;
        // SAFETY: the slice keeps its stream and events live, and is borrowed for `'a`.
        unsafe { Self::in_slice::<U>(device, stream, pointer, slice.len(), layout) }
    }

    /// # Safety
    /// `stream` and the event of `pointer` are live for `'a`.
    unsafe fn in_slice<U>(
        device: &'a Device,
        stream: &CudaStream,
        (address, mut on_drop): (u64, SyncOnDrop),
        len: usize,
        layout: Layout,
    ) -> Result<Self> {
        const { assert!(size_of::<U>() == size_of::<T>(), "the two types must be equally wide") };
        // It would be recorded now, and belongs after the launch.
        let event = if let SyncOnDrop::Record(it) = &mut on_drop { it.take() } else { None };
        let event = event.filter(|_| stream.context().is_managing_stream_synchronization());
        let owner = Owner::Foreign {
            // SAFETY: the stream is live for `'a`.
            home: unsafe { RawStream::new(Handle::of(stream.cu_stream())) },
            event: event.map(|(event, _)| Handle::of(event.cu_event())),
        };
        Self::within(Region { device, address, owner }, len, 0, layout, T::TYPE)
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
        let context = context_of_slice(device, &stream)?;
        let pointer = context.with(|_| Ok(slice.device_ptr_mut(&stream)))?;
        // SAFETY: the slice keeps its stream and events live, and is borrowed for `'a`.
        Self::new(unsafe { MatrixRef::in_slice::<U>(device, &stream, pointer, len, layout) }?)
    }
}
