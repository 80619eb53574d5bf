//! How the blocks of a cluster divide its tile.

use core::hint::select_unpredictable;
use falchion_arch::{cluster::Ranks, thread};
use falchion_tile::Divisor;

/// The most blocks of a cluster that every Hopper GPU runs.
pub const MAX_CLUSTER: u32 = 8;

/// The blocks of a cluster: one below the other, then side by side, and then along k.
///
/// Those that are one below the other multicast B, and those side by side A. Those along k each
/// sum a piece of the same tile, and [add those up](crate::ClusterReduce).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct ClusterShape {
    /// Of the blocks down, and across.
    logs: [u32; 2],
    pieces: Divisor,
}

/// Those blocks of a cluster that need the same part of an operand.
#[derive(Clone, Copy)]
pub(crate) struct Sharers {
    /// Of their number.
    pub(crate) log: u32,
    /// Which of them this block is.
    pub(crate) index: u32,
    /// A set bit for the rank of each.
    pub(crate) ranks: u16,
}

impl ClusterShape {
    /// A block alone.
    pub const ONE: Self = Self::new([1, 1], 1);

    /// # Panics
    /// Unless `down` and `across` are each 1, 2 or 4, and there are 1 to 8 blocks in all.
    pub const fn new([down, across]: [u32; 2], pieces: u32) -> Self {
        assert!(matches!([down, across], [1 | 2 | 4, 1 | 2 | 4]), "1, 2 or 4 blocks multicast");
        assert!(down * across * pieces <= MAX_CLUSTER, "a cluster has at most 8 blocks");
        Self { logs: [down.ilog2(), across.ilog2()], pieces: Divisor::new(pieces) }
    }

    /// The blocks that are one below the other, and those side by side.
    #[inline(always)]
    pub const fn plane(self) -> [u32; 2] {
        [1 << self.logs[0], 1 << self.logs[1]]
    }

    /// The blocks along k.
    #[inline(always)]
    pub const fn pieces(self) -> u32 {
        self.pieces.get()
    }

    /// All of them.
    #[inline(always)]
    pub const fn blocks(self) -> u32 {
        self.pieces() << self.plane_log()
    }

    /// How far this block is down, across, and along k.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(crate) fn place(self) -> [u32; 3] {
        let (block, [down, across]) = (thread::block_idx_x(), self.plane());
        let planes = block >> self.plane_log();
        let piece = select_unpredictable(self.pieces() == 1, 0, self.pieces.divide(planes).1);
        [block & (down - 1), block >> self.logs[0] & (across - 1), piece]
    }

    /// How many clusters so many `blocks` make. The special registers for that take longer to read.
    #[inline(always)]
    pub(crate) fn among(self, blocks: u32) -> u32 {
        self.pieces.divide(blocks >> self.plane_log()).0
    }

    /// How many of so many `steps` the pieces before this block's have, and how many its own has.
    #[inline(always)]
    pub(crate) fn own_steps(self, steps: u32) -> (u32, u32) {
        let ((each, left), piece) = (self.pieces.divide(steps), self.place()[2]);
        (piece * each + piece.min(left), each + u32::from(piece < left))
    }

    /// The blocks that have the same piece of k as this one.
    #[inline(always)]
    pub(crate) fn own_plane(self) -> Ranks {
        let first = self.place()[2] << self.plane_log();
        Ranks { first, count: 1 << self.plane_log(), stride: 1 }
    }

    /// The blocks that have a piece of the same tile as this one.
    #[inline(always)]
    pub(crate) fn own_pieces(self) -> Ranks {
        let stride = 1 << self.plane_log();
        Ranks { first: thread::block_idx_x() & (stride - 1), count: self.pieces(), stride }
    }

    /// Those that share this block's part of the first `operand`, or of the second.
    #[inline(always)]
    pub(crate) fn sharers(self, operand: usize) -> Sharers {
        let ([down, across, _], [height, width]) = (self.place(), self.plane());
        let plane = self.own_plane().first;
        let (index, ranks) = match operand {
            0 => {
                let two = if width > 1 { 1 | 1 << height } else { 1 };
                (across, if width > 2 { two | two << (2 * height) } else { two } << (plane + down))
            }
            _ => (down, ((1 << height) - 1) << (plane + across * height)),
        };
        Sharers { log: self.logs[1 - operand], index, ranks: ranks as u16 }
    }

    #[inline(always)]
    const fn plane_log(self) -> u32 {
        self.logs[0] + self.logs[1]
    }
}
