//! Queues of device work.

use crate::{Device, driver::Handle, error::Result};
use std::{ffi::c_void, marker::PhantomData};

/// A queue of work that runs in order. `'a` is how long a borrowed stream lives.
#[derive(Debug)]
pub struct Stream<'a> {
    device: Device,
    pub(crate) handle: Handle,
    is_owned: bool,
    borrowed: PhantomData<&'a ()>,
}

impl Device {
    /// A new stream.
    pub fn stream(&self) -> Result<Stream<'static>> {
        let handle = self.driver().create_stream()?;
        Ok(Stream { device: self.clone(), handle, is_owned: true, borrowed: PhantomData })
    }

    /// CUDA's null stream, whose work is ordered with that of every stream that safe code makes.
    pub fn default_stream(&self) -> Stream<'static> {
        // SAFETY: the null stream is always there.
        unsafe { Stream::from_raw(self, std::ptr::null_mut()) }
    }
}

impl Stream<'_> {
    /// Borrows a `CUstream` or `cudaStream_t`; the null and per-thread streams will do too.
    ///
    /// # Safety
    /// It belongs to the context of `device`, and outlives the result. If it is non-blocking, the
    /// caller synchronises it before reading or writing a matrix that its work uses.
    pub unsafe fn from_raw(device: &Device, stream: *mut c_void) -> Self {
        Self {
            device: device.clone(),
            handle: Handle(stream),
            is_owned: false,
            borrowed: PhantomData,
        }
    }

    /// The `CUstream`.
    pub fn as_raw(&self) -> *mut c_void {
        self.handle.0
    }

    /// The device that runs its work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits for its work.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is live, and is this device's.
        unsafe { self.device.driver().synchronize(self.handle) }
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        if self.is_owned {
            // SAFETY: the stream is ours. Work that is queued on it still runs.
            unsafe { self.device.driver().destroy_stream(self.handle) };
        }
    }
}
