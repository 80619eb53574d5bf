//! A user's own change to the scores.

use bytemuck::{Pod, Zeroable};

/// What happens to each score before the softmax. Its value is a parameter of the launch.
pub trait ScoreMod: Pod {
    /// Whether it gives back each score as it is, which lets the scale join the exponent's factor.
    const IS_IDENTITY: bool = false;

    /// What becomes of a `score`, which is already scaled. Negative infinity hides its key.
    ///
    /// It is called for some positions past the ends and behind the mask too, and those results are dropped.
    fn apply(&self, score: f32, at: ScorePosition) -> f32;
}

/// Which score a [`ScoreMod`] is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScorePosition {
    /// Its sequence of the batch.
    pub sequence: u32,
    /// Its head of the queries.
    pub head: u32,
    /// The query's place among the keys, where the last query has the last key's. It is negative if there are too few keys.
    pub query: i32,
    /// The key's, from the sequence's first on.
    pub key: i32,
}

/// Plain attention.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Unchanged;

impl ScoreMod for Unchanged {
    const IS_IDENTITY: bool = true;

    #[inline(always)]
    fn apply(&self, score: f32, _: ScorePosition) -> f32 {
        score
    }
}
