//! One matrix of a GEMM.

use falchion_gemm_kernel::host::View;
use falchion_runtime::{Device, MatrixRef, Region};

/// A view without its type parameter, so that all that follows is compiled once.
#[derive(Clone, Copy, Debug)]
pub struct Argument<'a> {
    pub(crate) region: Region<'a>,
    pub(crate) view: View,
}

impl<'a> Argument<'a> {
    pub(crate) fn new<T>(matrix: MatrixRef<'a, T>) -> Self {
        let region = matrix.region();
        Self { region, view: View::dense(region.address(), matrix.layout(), matrix.element()) }
    }

    pub(crate) fn device(&self) -> &'a Device {
        self.region.device()
    }
}
