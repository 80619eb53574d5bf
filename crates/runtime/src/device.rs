//! A GPU, or the emulator in its place.

use crate::{DeviceInfo, driver::Driver, error::Result};
use std::{fmt, sync::Arc};

pub(crate) struct Shared {
    pub(crate) info: DeviceInfo,
    pub(crate) driver: Box<dyn Driver>,
}

/// A GPU, or the emulator in its place. Clones are the same device, and any thread may use one.
///
/// No call changes which CUDA context is current on the calling thread.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<Shared>);

impl Device {
    /// The GPU with this number, through its primary context, which the CUDA runtime and other
    /// libraries share. Opening a GPU twice gives the same device.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        cfg_select! {
            feature = "cuda" => { crate::cuda::open(ordinal) }
            _ => {
                let _ = ordinal;
                Err(crate::DeviceError::CudaNotBuilt)
            }
        }
    }

    /// How many GPUs the driver reports.
    pub fn cuda_count() -> Result<usize> {
        cfg_select! {
            feature = "cuda" => { crate::cuda::count() }
            _ => { Err(crate::DeviceError::CudaNotBuilt) }
        }
    }

    /// The facts about it.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    pub(crate) fn driver(&self) -> &dyn Driver {
        &*self.0.driver
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().name).finish()
    }
}
