//! A program's own `cust` buffers and streams.

use super::{check, gpu::Gpu};
use crate::{Device, DeviceError, MatrixMut, MatrixRef, Stream, driver::Handle, error::Result};
use bytemuck::Pod;
use cust::{
    memory::{DeviceBuffer, DeviceCopy},
    sys,
};
use falchion_array::Layout;
use falchion_numeric::Element;
use std::{any::Any, ptr::null_mut};

impl Device {
    /// Refuses a `what` unless `find_owner` reports this device's context for it.
    fn check_owns(
        &self,
        what: &'static str,
        find_owner: impl FnOnce(&mut sys::CUcontext) -> sys::CUresult,
    ) -> Result<()> {
        let driver: &dyn Any = self.driver();
        let context = &driver.downcast_ref::<Gpu>().ok_or(DeviceError::Foreign { what })?.context;
        let mut owner = null_mut();
        context.with(|| check("finding an object's context", find_owner(&mut owner) as u32))?;
        if Handle(owner.cast()) != context.handle() {
            return Err(DeviceError::Foreign { what });
        }
        Ok(())
    }
}

impl<'a> Stream<'a> {
    /// Borrows a `cust` stream of the context of `device`.
    pub fn from_cust(device: &Device, stream: &'a cust::stream::Stream) -> Result<Self> {
        let raw = stream.as_inner();
        // SAFETY: the stream is live for `'a`, and `cust` makes only blocking ones.
        unsafe {
            device.check_owns("stream", |owner| sys::cuStreamGetCtx(raw, owner))?;
            Ok(Self::from_raw(device, raw.cast()))
        }
    }
}

impl<'a, T: Element> MatrixRef<'a, T> {
    /// Views a `cust` buffer of the context of `device`. Its elements may be of any type as wide as
    /// `T`, such as `u16` for `bf16`.
    pub fn from_cust<U: DeviceCopy + Pod>(
        device: &'a Device,
        buffer: &'a DeviceBuffer<U>,
        layout: Layout,
    ) -> Result<Self> {
        const { assert!(size_of::<U>() == size_of::<T>(), "the two types must be equally wide") };
        let address = buffer.as_device_ptr().as_raw();
        if !buffer.is_empty() {
            let attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_CONTEXT;
            // SAFETY: this attribute is a context, which is what `owner` has room for.
            device.check_owns("buffer", |owner| unsafe {
                sys::cuPointerGetAttribute(std::ptr::from_mut(owner).cast(), attribute, address)
            })?;
        }
        Self::within(device, address, buffer.len(), 0, layout)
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
