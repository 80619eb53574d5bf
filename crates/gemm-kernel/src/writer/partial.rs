//! The sums of the pieces of a tile that is cut along k.

use super::{PATCH_ROWS, Patch, Sum, VECTOR_BYTES, lane};
use falchion_arch::{GlobalPtr, warp, warp::WARP_SIZE};
use falchion_epilogue::Position;

/// A batch of slots in the workspace, each a row-major tile of sums.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Partials {
    pub(crate) base: GlobalPtr<u8>,
    /// The rows and columns of a cluster's tile.
    pub(crate) tile: [u32; 2],
}

impl Partials {
    /// The sum at a position within the tile, whose batch is the slot.
    #[inline(always)]
    pub(crate) fn at<S>(&self, Position { batch, row, column, .. }: Position) -> GlobalPtr<S> {
        let [rows, columns] = self.tile;
        self.base.cast().add(((batch * rows + row) * columns + column).into())
    }
}

/// Copies a staged `patch` of a `tile` to the slot that is its batch.
///
/// # Safety
/// The whole warp calls it, and that part of the slot is its alone.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn store<S: Sum>(base: GlobalPtr<u8>, tile: [u32; 2], patch: Patch<S>) {
    const AT_ONCE: u32 = 2;
    type Vector = [u32; VECTOR_BYTES / 4];
    let (Position { batch, row, column, .. }, run) = (patch.origin, VECTOR_BYTES / size_of::<S>());
    let (lane, per_row) = (lane(), patch.columns / run as u32);
    let (own_row, own_column) = (lane / per_row, lane % per_row * run as u32);
    let corner = Position::new(batch, row % tile[0], column % tile[1] + own_column);
    let (first, rows_apart) = (Partials { base, tile }.at::<S>(corner), WARP_SIZE / per_row);
    for pass in 0..warp::uniform(PATCH_ROWS / rows_apart / AT_ONCE) {
        let rows: [u32; AT_ONCE as usize] =
            core::array::from_fn(|index| own_row + (pass * AT_ONCE + index as u32) * rows_apart);
        // SAFETY: the caller's promise; and a slot's rows are aligned for vectors.
        unsafe {
            let vectors = rows.map(|row| patch.staging.at(row, own_column).cast::<Vector>().read());
            for index in 0..AT_ONCE as usize {
                first.add((rows[index] * tile[1]).into()).cast().write(vectors[index]);
            }
        }
    }
}
