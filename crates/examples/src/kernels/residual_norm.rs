//! A residual, with each row's sum of squares for the RMSNorm that follows.

use bytemuck::{Pod, Zeroable};
use falchion::bf16;
use falchion::fuse::{Epilogue, InputShape, Mode, Position, Reduced, Total, gemm_kernels};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ResidualNorm;

impl Epilogue for ResidualNorm {
    type Sums = f32;
    type Inputs = f32;
    type Outputs = Reduced<f32, Total>;

    const MODES: &[Mode] = &[Mode::new(&[InputShape::Full])];

    fn apply(&self, sum: f32, residual: f32, _: Position) -> Self::Outputs {
        let hidden = sum + residual;
        Reduced(hidden, Total(hidden * hidden))
    }
}

gemm_kernels!(pub(crate) RESIDUAL_NORM: ResidualNorm, bf16);
