//! A program's own `cust` buffers and streams.

use super::gpu::Gpu;
use crate::{
    device::Device,
    driver::{Handle, RawStream, Reach, StreamHandle},
    error::{DeviceError, Result},
    order::Queue,
    region::{Owner, Region},
    stream::Stream,
    view::{MatrixMut, MatrixRef},
};
use bytemuck::Pod;
use cust::memory::{DeviceBuffer, DeviceCopy};
use falchion_array::Layout;
use falchion_numeric::Element;
use std::{any::Any, sync::Arc};

fn gpu_of<'a>(device: &'a Device, what: &'static str) -> Result<&'a Gpu> {
    <dyn Any>::downcast_ref(&**device.driver()).ok_or(DeviceError::Foreign { what })
}

impl<'a> Stream<'a> {
    /// Borrows a `cust` stream of the context of `device`.
    pub fn from_cust(device: &Device, stream: &'a cust::stream::Stream) -> Result<Self> {
        let (context, mut owner) = (gpu_of(device, "stream")?.context, Handle::default());
        // SAFETY: the stream is live for `'a`, and only calls on the result use it.
        let stream = unsafe { StreamHandle::new(Handle::of(stream.as_inner()), None) };
        context.with(|api| Ok(api.cuStreamGetCtx(stream.raw(), &mut owner)?))?;
        if owner != context.handle() {
            return Err(DeviceError::Foreign { what: "stream" });
        }
        // The borrow may end with no drop to tell us. But `cust` makes only blocking streams, so an
        // event on the null one comes after their work.
        let queue = Queue::with_events_on(
            device.driver(),
            Arc::new(stream),
            Arc::new(StreamHandle::null()),
        );
        Ok(Self::new(device, Arc::new(queue)))
    }
}

impl<'a, T: Element> MatrixRef<'a, T> {
    /// Views a `cust` buffer of the context of `device`. Its elements may be of any type as wide as
    /// `T`, such as `u16` for `bf16`.
    ///
    /// A GEMM on any stream uses it in the order of the null stream, which each of `cust`'s streams
    /// keeps to. The buffer may then be copied or dropped right after a launch; if it was allocated on a
    /// stream, by `drop_async`, as with any other work.
    /// A graph could outlive it, so a capture refuses it.
    pub fn from_cust<U: DeviceCopy + Pod>(
        device: &'a Device,
        buffer: &'a DeviceBuffer<U>,
        layout: Layout,
    ) -> Result<Self> {
        const { assert!(size_of::<U>() == size_of::<T>(), "the two types must be equally wide") };
        gpu_of(device, "buffer")?;
        let owner = Owner::Foreign { home: RawStream::NULL, event: None };
        let region = Region { device, address: buffer.as_device_ptr().as_raw(), owner };
        if !buffer.is_empty() && device.driver().reach_of(region.address)? != Reach::Own {
            return Err(DeviceError::Foreign { what: "buffer" });
        }
        Self::within(region, buffer.len(), 0, layout, T::TYPE)
    }
}

impl<'a, T: Element> MatrixMut<'a, T> {
    /// As [`MatrixRef::from_cust`], to write.
    pub fn from_cust<U: DeviceCopy + Pod>(
        device: &'a Device,
        buffer: &'a mut DeviceBuffer<U>,
        layout: Layout,
    ) -> Result<Self> {
        Self::new(MatrixRef::from_cust(device, buffer, layout)?)
    }
}
