//! An output in e4m3, with its absolute maximum, from which the next step's scale is chosen.

use bytemuck::{Pod, Zeroable};
use falchion::fuse::{Epilogue, Max, Mode, Position, Reduced, gemm_kernels, math};
use falchion::{ElementType, bf16};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Quantise {
    pub(crate) scale: f32,
}

impl Epilogue for Quantise {
    type Sums = f32;
    type Inputs = [f32; 0];
    type Outputs = Reduced<f32, Max>;

    const STORES_FP8: bool = true;
    const MODES: &[Mode] = &[Mode::new(&[]).output(ElementType::E4m3)];

    fn apply(&self, sum: f32, []: [f32; 0], _: Position) -> Self::Outputs {
        Reduced(self.scale * sum, Max(math::abs(sum)))
    }
}

gemm_kernels!(pub(crate) QUANTISE: Quantise, bf16);
