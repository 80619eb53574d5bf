//! Opens the device that `--backend` asks for.

use anyhow::{Result, anyhow, ensure};
use falchion::{Device, DeviceError};

/// The value of `--backend`.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Choice {
    /// The first GPU if it can be used, or else the emulator
    Auto,
    /// The first GPU, or an error
    Cuda,
    /// The same kernels, run on the CPU
    Emulator,
}

impl Choice {
    /// The device, and why there is no GPU if the emulator stands in for one.
    pub(crate) fn open(self) -> Result<(Device, Option<anyhow::Error>)> {
        Ok(match self {
            Self::Cuda => (open_gpu()?, None),
            Self::Emulator => (Device::emulator(), None),
            Self::Auto => match open_gpu() {
                Ok(gpu) => (gpu, None),
                Err(reason) => (Device::emulator(), Some(reason)),
            },
        })
    }
}

/// The first GPU, provided that some kernel runs on it.
pub(crate) fn open_gpu() -> Result<Device> {
    let gpu = Device::cuda(0).map_err(explain)?;
    let info = gpu.info();
    ensure!(
        falchion::kernels().any(|kernel| kernel.runs_on(info)),
        "no kernel runs on the {} (compute capability {}, driver for CUDA {})",
        info.name,
        info.capability,
        info.driver
    );
    Ok(gpu)
}

/// Says why there is no GPU in the terms of this program, not of the library.
pub(crate) fn explain(error: DeviceError) -> anyhow::Error {
    match error {
        DeviceError::CudaNotBuilt => not_built(),
        other => other.into(),
    }
}

/// The error of a build without the `cuda` feature.
pub(crate) fn not_built() -> anyhow::Error {
    anyhow!("this build has no GPU support; install the program with its default features")
}
