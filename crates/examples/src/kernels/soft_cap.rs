//! Attention whose scores have a soft cap, as in Gemma 2, and then ALiBi's slopes.

use bytemuck::{Pod, Zeroable};
use core::f32::consts::LOG2_E;
use falchion::bf16;
use falchion::fuse::{ScoreMod, ScorePosition, attention_kernels, math::fast};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CappedAlibi {
    pub(crate) cap: f32,
    pub(crate) heads: f32,
}

impl ScoreMod for CappedAlibi {
    fn apply(&self, score: f32, at: ScorePosition) -> f32 {
        let tanh =
            1.0 - 2.0 * fast::reciprocal(1.0 + fast::exp2(score * (2.0 * LOG2_E / self.cap)));
        let slope = fast::exp2(-8.0 * (at.head + 1) as f32 / self.heads);
        self.cap * tanh - slope * (at.query - at.key) as f32
    }
}

attention_kernels!(pub(crate) CAPPED_ALIBI: CappedAlibi, bf16, 128);
