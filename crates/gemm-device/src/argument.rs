//! One matrix of a GEMM.

use falchion_gemm_kernel::host::View;
use falchion_runtime::{Device, MatrixRef, Region};

/// A view without its type parameter, so that all that follows is compiled once.
#[derive(Clone, Copy, Debug)]
pub struct Argument<'a> {
    pub(crate) region: Region<'a>,
    pub(crate) view: View,
    /// Whether it holds the block scales of the output before it.
    pub(crate) is_scales: bool,
}

impl<'a> Argument<'a> {
    pub(crate) fn new<T>(matrix: MatrixRef<'a, T>) -> Self {
        let region = matrix.region();
        Self::of(region, View::dense(region.address(), matrix.layout(), matrix.element()))
    }

    pub(crate) fn of(region: Region<'a>, view: View) -> Self {
        Self { region, view, is_scales: false }
    }

    /// The scales of D, if these `outputs` are a block-scaled one.
    pub(crate) fn scales_among(outputs: &[Self]) -> Option<Self> {
        outputs.last().copied().filter(|it| it.is_scales)
    }

    pub(crate) fn transposed(self) -> Self {
        Self { view: self.view.transposed(), ..self }
    }

    pub(crate) fn device(&self) -> &'a Device {
        self.region.device()
    }
}
