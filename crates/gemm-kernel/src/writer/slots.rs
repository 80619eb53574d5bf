//! The sums of the pieces of a tile that is cut along k.

use crate::{
    accumulator::{PATCH_ROWS, Staging},
    view::UNIT_BYTES,
};
use falchion_arch::{GlobalPtr, warp, warp::WARP_SIZE};
use falchion_epilogue::Position;
use falchion_tile::lane;

/// A batch of slots in the workspace, each a row-major tile of sums.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Slots {
    pub(crate) base: GlobalPtr<u8>,
    /// The rows and columns of a cluster's tile.
    pub(crate) tile: [u32; 2],
}

impl Slots {
    /// The sum at a position within the tile, whose batch is the slot.
    #[inline(always)]
    pub(crate) fn at<S>(&self, Position { batch, row, column, .. }: Position) -> GlobalPtr<S> {
        let [rows, columns] = self.tile;
        self.base.cast().add(((batch * rows + row) * columns + column).into())
    }

    /// Copies a staged patch, whose first sum is at this row and column of the tile, to a `slot`.
    ///
    /// # Safety
    /// The whole warp calls it, and that part of the slot is its alone.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn store<S: Copy>(
        self,
        slot: u32,
        [row, column]: [u32; 2],
        staging: Staging<S>,
    ) {
        const AT_ONCE: u32 = 2;
        type Vector = [u32; UNIT_BYTES / 4];
        let (run, tile) = ((UNIT_BYTES / size_of::<S>()) as u32, self.tile);
        let (lane, per_row) = (lane(), staging.columns / run);
        let (own_row, own_column) = (lane / per_row, lane % per_row * run);
        let corner = Position::new(slot, row, column + own_column);
        let (first, rows_apart) = (self.at::<S>(corner), WARP_SIZE / per_row);
        for pass in 0..warp::uniform(PATCH_ROWS / rows_apart / AT_ONCE) {
            let rows: [u32; AT_ONCE as usize] = core::array::from_fn(|index| {
                own_row + (pass * AT_ONCE + index as u32) * rows_apart
            });
            // SAFETY: each lane has its own vectors, and a slot's rows are aligned for them.
            unsafe {
                let vectors = rows.map(|row| staging.at(row, own_column).cast::<Vector>().read());
                for index in 0..AT_ONCE as usize {
                    first.add((rows[index] * tile[1]).into()).cast().write(vectors[index]);
                }
            }
        }
    }
}
