//! How a launch of several waves differs once the card is at its power limit, as it is in a model.
//!
//! The multiprocessors' clock has then fallen, and L2's has not. The timings that are fitted are too short to show that, so these
//! factors are from pinned kernels that took turns for a quarter of a second, on some 270 drawn shapes.

/// What the fitted times of such a launch are multiplied by.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Factors {
    /// On the steps of a dynamic kernel, beside a fixed one's.
    pub(super) dynamic_steps: f64,
    /// On the time that L2 takes over a ping-pong step, which has the most to load for its arithmetic. About half of this
    /// gain is from the low bands of its tiles, which the fitted timings do not have.
    pub(super) l2_in_turns: f64,
    /// On a long mode of the epilogue, between the tiles of a staggered kernel.
    pub(super) long_mode_staggered: f64,
}

impl Factors {
    /// Those that plans are made with.
    pub(crate) const SUSTAINED: Self =
        Self { dynamic_steps: 1.02, l2_in_turns: 0.87, long_mode_staggered: 1.6 };
    /// Those that constants are fitted with, or else the fit would undo the others.
    pub(crate) const BURST: Self =
        Self { dynamic_steps: 1.0, l2_in_turns: 1.0, long_mode_staggered: 1.0 };
}
