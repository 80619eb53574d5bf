//! What a build says of each kernel.

use std::path::PathBuf;

use crate::Target;

/// A kernel that passed the checks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel {
    /// The name of its entry point.
    pub name: String,
    /// The architecture that it is built for.
    pub target: Target,
    /// Registers per thread, if `ptxas` was there to count them.
    pub registers: Option<u32>,
    /// Its uncompressed module.
    pub ptx_file: PathBuf,
    /// Its machine code for Hopper, if `ptxas` has made any.
    pub hopper_cubin_file: Option<PathBuf>,
}

impl Kernel {
    /// One that `ptxas` has not seen.
    pub(crate) fn new(name: String, target: Target, ptx_file: PathBuf) -> Self {
        Self { name, target, registers: None, ptx_file, hopper_cubin_file: None }
    }
}
