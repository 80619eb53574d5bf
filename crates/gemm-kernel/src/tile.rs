//! The unit of work that goes from a scheduler to the other parts.

use core::ops::Range;
use falchion_epilogue::Position;

/// One tile of A·B, and the steps along k to sum for it.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    /// Its first element. A scheduler gives the cluster's, and the skeleton moves that down to the
    /// block's.
    pub origin: Position,
    pub(crate) first_step: u32,
    pub(crate) steps: u32,
    pub(crate) slot: Option<u32>,
    pub(crate) interleaved: (u32, u32),
}

impl Tile {
    /// The tile at `origin`, whose outputs come of the sums of these `steps`. With none they are zero.
    #[inline(always)]
    pub fn new(origin: Position, steps: Range<u32>) -> Self {
        let (first_step, steps) = (steps.start, steps.end.saturating_sub(steps.start));
        Self { origin, first_step, steps, slot: None, interleaved: (first_step, 1) }
    }

    /// Its steps.
    #[inline(always)]
    pub fn steps(&self) -> Range<u32> {
        self.first_step..self.first_step + self.steps
    }

    /// As many other steps that a load may take in their place, if it does so for every tile: the
    /// first, and the distance to each next one.
    ///
    /// Pieces of a tile that take turns along k read long runs of each row together, which memory
    /// serves faster than a line from here and a line from there.
    #[inline(always)]
    pub fn interleaved(&self) -> (u32, u32) {
        self.interleaved
    }

    /// The slot of the workspace that takes its sums, if they are to be added to other pieces'.
    #[inline(always)]
    pub fn slot(&self) -> Option<u32> {
        self.slot
    }
}
