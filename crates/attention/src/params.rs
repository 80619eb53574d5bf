//! What every attention kernel is given.

use crate::{
    heads::Heads,
    mask::Mask,
    output::Output,
    schedule::Schedule,
    sequences::{Keys, Queries},
};

/// The parameters of a kernel whose scores are changed by `S`. [`AttentionProblem`](crate::host::AttentionProblem) prepares them.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Params<S> {
    pub(crate) schedule: Schedule,
    pub(crate) queries: Queries,
    pub(crate) keys: Keys,
    pub(crate) mask: Mask,
    /// Their rows are contiguous, and start at multiples of 16 bytes.
    pub(crate) q: Heads,
    pub(crate) k: Heads,
    pub(crate) v: Heads,
    pub(crate) scale: f32,
    pub(crate) output: Output,
    pub(crate) score_mod: S,
}
