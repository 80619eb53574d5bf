//! What a launch chooses of a [`Dynamic`](crate::Dynamic) kernel.

use crate::{cluster_shape::ClusterShape, description::Description};
use core::fmt;
use falchion_arch::wgmma::{Descriptor, Major};

/// The most shared memory that any GPU gives a block, and the most with which two fit a multiprocessor.
pub(crate) const SHARED_BYTES: [u32; 2] = [227 << 10, 113 << 10];
/// What a team's staging has beside its buffers, for a bias and scales.
const VECTOR_BYTES: u32 = 2 << 10;

/// The tile, cluster and pipeline of one launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Tiling {
    /// The columns of a block's tile.
    pub columns: u32,
    /// The blocks of a cluster that are one below the other, and side by side: 1, 2 or 4 of each.
    pub cluster: [u32; 2],
    /// How many steps of operands shared memory holds.
    pub stages: u32,
}

/// How far a kernel lets its launches choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// A tile's columns are a multiple of the first, and at most the second.
    pub columns: [u32; 2],
    /// The most stages.
    pub stages: u32,
    /// Whether its blocks can add up the pieces of a tile among themselves.
    pub reduces_in_cluster: bool,
    pub(crate) barrier_bytes: u32,
}

impl Tiling {
    /// With as many stages as fit.
    pub const fn new(columns: u32, cluster: [u32; 2]) -> Self {
        Self { columns, cluster, stages: u32::MAX }
    }

    /// The same with at most so many `stages`.
    #[must_use]
    pub const fn stages(self, stages: u32) -> Self {
        Self { stages, ..self }
    }
}

impl Description {
    /// Its tiling, if launches may choose that.
    pub fn tiling(&self) -> Option<Tiling> {
        let (columns, cluster) = (self.tile[1], self.cluster.plane());
        self.limits.map(|_| Tiling { columns, cluster, stages: self.stages })
    }

    /// The columns that each block finishes, after any others of its cluster have added their pieces.
    pub const fn own_columns(&self) -> u32 {
        self.tile[1] / self.cluster.pieces()
    }

    /// The kernel as near to `tiling` as it goes, for a second operand in this `major`. Its clusters
    /// cut their tiles into these `pieces`, or as many as they can.
    #[must_use]
    pub const fn tiled(&self, tiling: Tiling, major: Major, pieces: u32) -> Self {
        let Some(Limits { columns: [step, most], stages, reduces_in_cluster, barrier_bytes }) =
            self.limits
        else {
            return *self;
        };
        let [rows, _, depth] = self.tile;
        let down = 1 << clamp(tiling.cluster[0], 1, if self.gathers { 1 } else { 4 }).ilog2();
        let widest = if self.has_ragged_rows() { 1 } else { crate::MAX_CLUSTER / down };
        let across = 1 << clamp(tiling.cluster[1], 1, clamp(widest, 1, 4)).ilog2();
        let room = if reduces_in_cluster { crate::MAX_CLUSTER / (down * across) } else { 1 };
        let cluster =
            ClusterShape::new([down, across], clamp(pieces, 1, clamp(room, 1, most / step)));
        // Each piece finishes an equal share of the columns.
        let step = step * cluster.pieces();
        let columns = clamp(tiling.columns, 1, most / step * step).next_multiple_of(step);

        let slab = if matches!(major, Major::Mn) { Descriptor::SLAB_ROWS } else { 1 };
        let stage_bytes =
            self.first_stage_bytes() + columns.next_multiple_of(slab) * Descriptor::ROW_BYTES;
        let beside = self.teams * (self.team_rows * 128 + VECTOR_BYTES) + barrier_bytes;
        // The pieces' sums pass through the stages.
        let sums = if cluster.pieces() > 1 { rows * columns * 4 } else { 0 };
        let least = sums.div_ceil(stage_bytes);
        let most = clamp((SHARED_BYTES[0] - beside) / stage_bytes, 0, stages);
        let stages = clamp(tiling.stages, clamp(least, 2, u32::MAX), most);
        assert!(least <= stages && stages >= 2, "the stages must fit shared memory");

        let left = SHARED_BYTES[0] - stages * stage_bytes - barrier_bytes;
        Self {
            tile: [rows, columns, depth],
            cluster,
            stages,
            stage_bytes,
            staging_bytes: if self.teams == 1 { left & !15 } else { (left / self.teams) & !1023 },
            ..*self
        }
    }
}

/// `Ord`'s is not `const`. The upper bound prevails.
const fn clamp(value: u32, least: u32, most: u32) -> u32 {
    let value = if value < least { least } else { value };
    if value > most { most } else { value }
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { columns, cluster: [down, across], stages, .. } = self;
        write!(f, "{columns} wide in {down}x{across}")?;
        if *stages == u32::MAX { Ok(()) } else { write!(f, " with {stages} stages") }
    }
}
