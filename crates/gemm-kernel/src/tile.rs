//! The unit of work that goes from a scheduler to the other parts.

use falchion_epilogue::Position;

/// One tile of A·B, and the steps along k to sum for it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Tile {
    /// Its first element. A scheduler gives the cluster's, and the skeleton moves that down to the
    /// block's.
    pub origin: Position,
    /// The first of its steps.
    pub first_step: u32,
    /// How many there are. There are none only if no tile of the launch has any.
    pub steps: u32,
    /// The slot of the workspace that takes its sums, unless they are those of all of k.
    pub slot: Option<u32>,
    /// As many other steps that a load may take in their place, if it does so for every tile: the
    /// first, and the distance to each next one.
    ///
    /// Pieces of a tile that take turns along k read long runs of each row together, which memory
    /// serves faster than a line from here and a line from there.
    pub interleaved: (u32, u32),
}

impl Tile {
    /// The tile at `origin`, with all its `steps`.
    #[inline(always)]
    pub fn whole(origin: Position, steps: u32) -> Self {
        Self { origin, first_step: 0, steps, slot: None, interleaved: (0, 1) }
    }
}
