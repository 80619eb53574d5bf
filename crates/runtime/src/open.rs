//! Finding a GPU, in a build that may have none.

use crate::{device::Device, error::Result};

impl Device {
    /// The GPU with this number, through its primary context, which the CUDA runtime and other
    /// libraries share. The first call opens the driver.
    ///
    /// Opening a GPU twice gives the same device. Its context and kernels stay loaded until the
    /// program ends, since a graph may still use them.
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
}
