//! Releases of the driver.

use std::fmt;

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
}

impl fmt::Display for DriverVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
