//! GEMM kernels whose epilogues use all that the trait allows.

use bytemuck::{Pod, Zeroable};
use falchion_arch::mma::Mma;
use falchion_epilogue::{Epilogue, Position};
use falchion_gemm_kernel::{MmaSync, Multistage, Persistent, Wgmma, gemm_kernels};
use falchion_numeric::bf16;

/// Two sums, two inputs and two outputs.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Gated {
    pub(crate) scale: f32,
}

impl Epilogue for Gated {
    type Sums = [f32; 2];
    type Inputs = [f32; 2];
    type Outputs = [f32; 2];

    fn apply(&self, [gate, up]: [f32; 2], [bias, c]: [f32; 2], at: Position) -> [f32; 2] {
        [gate * up * self.scale + bias + c, gate - (at.row + 2 * at.column) as f32]
    }
}

/// No input, so that TMA can store it, and a result that depends on the position.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Causal {
    pub(crate) masked: f32,
}

impl Epilogue for Causal {
    type Sums = f32;
    type Inputs = [f32; 0];
    type Outputs = f32;

    fn apply(&self, sum: f32, []: [f32; 0], at: Position) -> f32 {
        if at.column <= at.row + at.batch { sum } else { self.masked }
    }
}

gemm_kernels! {
    pub(crate) GATED with Gated {
        gated: Wgmma<bf16, 128, 192, 4, 1>, Persistent;
        gated_mma: Multistage<MmaSync<Mma<bf16, bf16, f32, 16, 8, 16>, 2>, 64, 128, 32, 3>, Persistent;
    }
}

gemm_kernels! {
    pub(crate) CAUSAL with Causal { causal: Wgmma<bf16, 128, 128, 3, 2>, Persistent; }
}
