//! Attention kernels whose scores are changed.

use bytemuck::{Pod, Zeroable};
use falchion::{
    bf16,
    fuse::{ScoreMod, ScorePosition, attention_kernels, math},
};

/// A soft cap and a slope, which tell every part of a position from the others. It hides each seventh key.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Telling {
    pub(crate) cap: f32,
}

impl ScoreMod for Telling {
    fn apply(&self, score: f32, at: ScorePosition) -> f32 {
        let slope = (1 + at.head + 2 * at.sequence) as f32 / 64.0;
        let biased =
            self.cap * math::tanh(score / self.cap) - slope * (at.query - 2 * at.key).abs() as f32;
        if at.key % 7 == 3 { f32::NEG_INFINITY } else { biased }
    }
}

attention_kernels!(pub(crate) TELLING: Telling, bf16, 64);
attention_kernels!(pub(crate) WIDE_TELLING: Telling, bf16, 256);
