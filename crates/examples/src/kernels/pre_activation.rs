//! A layer's forward pass that keeps what its backward pass will need.

use bytemuck::{Pod, Zeroable};
use falchion::fuse::{Epilogue, Position, gemm_kernels};
use falchion::{Activation, half_t};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct BiasGelu;

impl Epilogue for BiasGelu {
    type Sums = f32;
    type Inputs = f32;
    type Outputs = [f32; 2];

    fn apply(&self, sum: f32, bias: f32, _: Position) -> [f32; 2] {
        let before = sum + bias;
        [Activation::Gelu.apply(before), before]
    }
}

gemm_kernels!(pub(crate) BIAS_GELU: BiasGelu, half_t);
