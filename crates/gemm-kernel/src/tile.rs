//! The unit of work that goes from a scheduler to the other parts.

use crate::cluster_shape::ClusterShape;
use core::ops::Range;
use falchion_epilogue::Position;

/// One tile of A·B, and the steps along k to sum for it.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    /// Its first element. A scheduler gives the cluster's, and the skeleton moves that to the block's.
    pub origin: Position,
    /// The block's rows and columns, and the cluster that it is in, which the skeleton sets too.
    pub(crate) shape: [u32; 2],
    pub(crate) cluster: ClusterShape,
    /// The row and column at which that part starts, within the cluster's tile.
    pub(crate) corner: [u32; 2],
    pub(crate) first_step: u32,
    pub(crate) steps: u32,
    pub(crate) slot: Option<u32>,
    pub(crate) interleaved: (u32, u32),
    /// With [ragged rows](crate::ragged), the column from which on the outputs are another tile's.
    pub(crate) end: Option<u32>,
    /// With ragged k, the first k of its group and the length of that. Its steps count from there.
    pub(crate) part_of_k: Option<[u32; 2]>,
}

impl Tile {
    /// The tile at `origin`, whose outputs come of the sums of these `steps`. With none they are zero.
    #[inline(always)]
    pub fn new(origin: Position, steps: Range<u32>) -> Self {
        let (first_step, steps) = (steps.start, steps.end.saturating_sub(steps.start));
        let (shape, cluster, interleaved) = ([0; 2], ClusterShape::ONE, (first_step, 1));
        Self {
            origin,
            shape,
            cluster,
            corner: [0; 2],
            first_step,
            steps,
            slot: None,
            interleaved,
            end: None,
            part_of_k: None,
        }
    }

    /// This block's part of it, which has this `shape`, in such a `cluster`.
    #[inline(always)]
    pub(crate) fn of_block(self, shape: [u32; 2], cluster: ClusterShape) -> Self {
        let [down, across, _] = cluster.place();
        let corner @ [row, column] = [down * shape[0], across * shape[1]];
        Self { origin: self.origin.moved(row, column), shape, cluster, corner, ..self }
    }

    /// The same with no more columns than reach its end, in multiples of this `step`.
    #[inline(always)]
    pub(crate) fn narrowed(self, step: Option<u32>) -> Self {
        let Some((end, step)) = self.end.zip(step) else { return self };
        Self { shape: [self.shape[0], (end - self.origin.column).next_multiple_of(step)], ..self }
    }

    /// The part of a block's that a team writes, if it is this `index` of so many that are `sharing` it.
    #[inline(always)]
    pub(crate) fn of_team(self, index: u32, sharing: u32) -> Self {
        let shape = [self.shape[0] / sharing, self.shape[1]];
        let (origin, corner) = (self.origin.moved(index * shape[0], 0), self.corner);
        Self { origin, shape, corner: [corner[0] + index * shape[0], corner[1]], ..self }
    }

    /// This block's piece of its steps. The pieces may [take turns](Self::interleaved) along k.
    #[inline(always)]
    pub(crate) fn piece_of_block(self) -> Self {
        let ((first, stride), cluster) = (self.interleaved, self.cluster);
        let interleaved = (first + cluster.place()[2] * stride, cluster.pieces() * stride);
        let (before, steps) = cluster.own_steps(self.steps);
        Self { first_step: self.first_step + before, steps, interleaved, ..self }
    }

    /// The rows and columns of the block's part, or for a writer of its team's.
    #[inline(always)]
    pub fn shape(&self) -> [u32; 2] {
        self.shape
    }

    /// Its steps.
    #[inline(always)]
    pub fn steps(&self) -> Range<u32> {
        self.first_step..self.first_step + self.steps
    }

    /// The steps that a load may take at these `turns`, counted from zero, in place of its own. It must
    /// then do so for every tile.
    ///
    /// Pieces of a tile that take turns along k read long runs of each row together, which memory
    /// serves faster than a line from here and a line from there.
    #[inline(always)]
    pub fn interleaved(&self, turns: Range<u32>) -> impl Iterator<Item = u32> + use<> {
        let (first, stride) = self.interleaved;
        turns.map(move |turn| first + turn * stride)
    }

    /// The slot of the workspace that takes its sums, if they are to be added to other pieces'.
    #[inline(always)]
    pub fn slot(&self) -> Option<u32> {
        self.slot
    }
}
