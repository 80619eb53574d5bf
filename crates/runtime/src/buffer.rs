//! Owned device memory.

use crate::{Device, error::Result};

/// The alignment of every allocation.
pub(crate) const ALIGNMENT: usize = 256;

/// Bytes on a device, which start uninitialised.
#[derive(Debug)]
pub(crate) struct Buffer {
    pub(crate) device: Device,
    pub(crate) address: u64,
    pub(crate) bytes: usize,
}

impl Buffer {
    pub(crate) fn new(device: &Device, bytes: usize) -> Result<Self> {
        let address =
            if bytes == 0 { ALIGNMENT as u64 } else { device.driver().allocate(bytes)? };
        Ok(Self { device: device.clone(), address, bytes })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // SAFETY: this allocation is ours, and the driver waits for the work that uses it.
            unsafe { self.device.driver().free(self.address, self.bytes) };
        }
    }
}
