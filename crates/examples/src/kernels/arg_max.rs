//! The likeliest token of each row, from logits that are never stored.

use bytemuck::{Pod, Zeroable};
use falchion::bf16;
use falchion::fuse::{Epilogue, Position, Reduced, Reduction, gemm_kernels};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Best {
    logit: f32,
    token: u32,
}

impl Reduction for Best {
    type Result = u32;
    const IDENTITY: Self = Self { logit: f32::NEG_INFINITY, token: u32::MAX };

    /// A tie goes to the lower token, so that the order of terms does not matter.
    fn combine(self, other: Self) -> Self {
        let wins =
            (other.logit > self.logit) | (other.logit == self.logit) & (other.token < self.token);
        if wins { other } else { self }
    }

    fn finish(self) -> u32 {
        self.token
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ArgMax;

impl Epilogue for ArgMax {
    type Sums = f32;
    type Inputs = [f32; 0];
    type Outputs = Reduced<[f32; 0], Best>;

    fn apply(&self, logit: f32, []: [f32; 0], at: Position) -> Self::Outputs {
        // A NaN would have no place in the order. This makes it the least.
        Reduced([], Best { logit: logit.max(f32::NEG_INFINITY), token: at.column })
    }
}

gemm_kernels!(pub(crate) ARG_MAX: ArgMax, bf16);
