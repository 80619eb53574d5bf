//! What a device is.

use crate::{DeviceError, error::Result};
use falchion_arch::{Capability, Launch};
use std::fmt;

/// What runs a device's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// An NVIDIA GPU.
    Cuda,
    /// The CPU, which checks every access and is some 100,000 times slower.
    Emulator,
}

/// The newest CUDA release that a driver supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DriverVersion {
    /// 12 in CUDA 12.5.
    pub major: u32,
    /// 5 in CUDA 12.5.
    pub minor: u32,
}

impl DriverVersion {
    /// The first that reads PTX 8.5, which `falchion-build` writes.
    pub(crate) const OLDEST: Self = Self { major: 12, minor: 5 };

    pub(crate) fn check(self) -> Result<()> {
        if self < Self::OLDEST {
            return Err(DeviceError::DriverTooOld { found: self, needed: Self::OLDEST });
        }
        Ok(())
    }
}

/// The facts about a device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its product name.
    pub name: String,
    /// What runs its kernels.
    pub backend: Backend,
    /// Its generation.
    pub capability: Capability,
    /// Its streaming multiprocessors.
    pub multiprocessors: u32,
    /// The most bytes of shared memory that one block can have.
    pub shared_bytes_per_block: usize,
    /// The size of its L2 cache.
    pub l2_bytes: usize,
    /// The size of its memory.
    pub memory_bytes: usize,
    /// Its driver.
    pub driver: DriverVersion,
}

impl DeviceInfo {
    /// Whether the device can run this kernel, and if not, why.
    #[doc(hidden)]
    pub fn check_runs(&self, launch: &Launch) -> Result<()> {
        self.driver.check()?;
        let kernel = launch.name;
        if !launch.target.runs_on(self.capability) {
            let (needed, found) = (launch.target, self.capability);
            return Err(DeviceError::WrongArchitecture { kernel, needed, found });
        }
        let (needed, found) = (launch.shared_bytes as usize, self.shared_bytes_per_block);
        if needed > found {
            return Err(DeviceError::TooLittleSharedMemory { kernel, needed, found });
        }
        Ok(())
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cuda => "cuda",
            Self::Emulator => "emulator",
        })
    }
}

impl fmt::Display for DriverVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
