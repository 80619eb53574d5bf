//! What a device is.

use crate::{
    error::{DeviceError, Result},
    version::DriverVersion,
};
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

/// Refuses a driver that cannot read our PTX.
pub(crate) fn check_driver(found: DriverVersion) -> Result<()> {
    let needed = DriverVersion::OLDEST;
    if found < needed { Err(DeviceError::DriverTooOld { found, needed }) } else { Ok(()) }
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
    pub fn check_runs(&self, launch: &Launch) -> Result<()> {
        check_driver(self.driver)?;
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
