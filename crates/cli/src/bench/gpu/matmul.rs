//! What the timing needs of a peer.

use anyhow::Result;

/// One case as a peer computes it, ready to launch on any of its operand sets.
pub(super) trait Matmul {
    /// The algorithms that are worth timing, by the peer's own numbers. There is at least one.
    fn algorithms(&self) -> Vec<usize>;

    /// Enqueues the product of one operand set with one of those.
    fn launch(&self, algorithm: usize, set: usize) -> Result<()>;
}
