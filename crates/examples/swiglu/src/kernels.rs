//! SwiGLU, for weights whose gate and up rows alternate.

use bytemuck::{Pod, Zeroable};
use falchion::fuse::{Epilogue, Position, gemm_kernels};
use falchion::{Activation, bf16};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SwiGlu;

impl Epilogue for SwiGlu {
    type Sums = [f32; 2];
    type Inputs = [f32; 0];
    type Outputs = f32;

    fn apply(&self, [gate, up]: [f32; 2], []: [f32; 0], _: Position) -> f32 {
        Activation::Silu.apply(gate) * up
    }
}

gemm_kernels!(pub(crate) SWIGLU: SwiGlu, bf16);
