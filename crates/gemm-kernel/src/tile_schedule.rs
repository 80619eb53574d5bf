//! Which tiles of a launch are summed whole, and how the others are cut along k.

use core::ops::Range;
use falchion_tile::Divisor;

/// The work of one launch: some tiles whole, and then some cut along k.
///
/// The steps of the cut tiles are laid end to end, and each worker takes an equal share. So a share
/// has a piece of one tile, and perhaps the head of the next. Each piece leaves its sums in a slot:
///
/// ```text
/// tiles    |     0     |     1     |     2     |
/// shares   |   0    |   1    |   2    |   3    |
/// slots    |   0    |1 |  4  |  2  |5 |   3    |
/// ```
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct TileSchedule {
    /// The steps of each tile.
    pub(crate) steps: u32,
    /// The tiles before this one are summed whole. It is at most 2³¹.
    pub(crate) whole: u32,
    /// The first tile that is cut, and the one after the last.
    pub(crate) cut: [u32; 2],
    /// The steps from the start of one cut tile to that of the next. There may be a gap.
    pub(crate) pitch: Divisor,
    /// The steps of a share, which are fewer than a tile's.
    pub(crate) share: Divisor,
    pub(crate) shares: u32,
    /// If there are heads, the workers, each of which takes its own share's; otherwise `u32::MAX`.
    pub(crate) heads_from: u32,
    /// The pieces of each tile if all have the same length, and otherwise 1.
    pub(crate) equal_pieces: u32,
    /// So many workers in a row take the same piece of different tiles, whose loads the GPU can merge.
    pub(crate) abreast: Divisor,
    /// The shares from that of one of them to the next one's.
    pub(crate) apart: u32,
}

/// A tile, by its number, and the steps along k to sum for it.
pub(crate) struct Piece {
    pub(crate) tile: u32,
    pub(crate) steps: Range<u32>,
    /// Where the sums go, if the tile is cut.
    pub(crate) slot: u32,
}

impl TileSchedule {
    /// Whether the launch has a piece of this `index`, and what that is.
    ///
    /// Nothing here is an `Option`: what a `None` leaves undefined stays in registers from the last
    /// piece that defined it.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(crate) fn piece(&self, index: u32) -> (bool, Piece) {
        let steps = self.steps;
        let Some(piece) = index.checked_sub(self.whole) else {
            return (true, Piece { tile: index, steps: 0..steps, slot: 0 });
        };
        let (length, is_head) = (self.share.get(), piece >= self.heads_from);
        let share = if is_head { piece - self.heads_from } else { piece };
        if share >= self.shares {
            return (false, Piece { tile: 0, steps: 0..0, slot: 0 });
        }
        let (turn, place) = self.abreast.divide(share);
        let share = place * self.apart + turn;
        let (tile, step) = self.pitch.divide((share + u32::from(is_head)) * length);
        let (steps, slot) = match is_head {
            true => (0..step, self.slot_of_head(tile)),
            false => (step..steps.min(step + length), share),
        };
        let has_head = (1..length).contains(&step) && self.cut[0] + tile < self.cut[1];
        (!is_head || has_head, Piece { tile: self.cut[0] + tile, steps, slot })
    }

    /// The slots of a `tile`, counting from the first that is cut: that of its first piece, and those
    /// of the rest in order.
    #[inline(always)]
    pub(crate) fn slots(&self, tile: u32) -> (u32, Range<u32>) {
        let start = tile * self.pitch.get();
        let ((first, within), (last, _)) =
            (self.share.divide(start), self.share.divide(start + self.steps.saturating_sub(1)));
        (if within == 0 { first } else { self.slot_of_head(tile) }, first + 1..last + 1)
    }

    /// The first cut tile has no head.
    #[inline(always)]
    fn slot_of_head(&self, tile: u32) -> u32 {
        self.shares + tile - 1
    }
}
