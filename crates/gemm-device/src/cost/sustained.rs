//! How a launch of several waves differs once the card is at its power limit, as it is in a model.
//!
//! The multiprocessors' clock has then fallen, and L2's has not. The timings that are fitted are too short to show that, so these
//! factors are from pinned kernels that took turns for a quarter of a second, on some 270 drawn shapes.

/// On the steps of a dynamic kernel, beside a fixed one's.
pub(super) const DYNAMIC_STEPS: f64 = 1.02;
/// On the time that L2 takes over a ping-pong step, which has the most to load for its arithmetic. About half of this
/// gain is from the low bands of its tiles, which the fitted timings do not have.
pub(super) const L2_IN_TURNS: f64 = 0.87;
/// On a long mode of the epilogue, between the tiles of a staggered kernel.
pub(super) const LONG_MODE_STAGGERED: f64 = 1.6;
