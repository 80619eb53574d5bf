//! One thread's share of copying a 2:4 sparse matrix.

use super::copy::{Feeder, GlobalOperand, Held};
use crate::{sparse::Format, view::UNIT_BYTES};
use falchion_arch::{GlobalPtr, async_copy, hint, sparse, thread, wgmma::Major};
use falchion_tile::TileCursor;

/// The [`Feeder`] of a sparse matrix, whose bands lie in a tile as they do in memory.
pub struct BandFeed {
    /// The threads that share a band, and which band and unit of it this one starts at.
    across: u32,
    first: [u32; 2],
    source: GlobalPtr<u8>,
    /// The steps from there to the operand's edge, or none if the band is outside it.
    steps_left: i32,
}

// SAFETY: each unit of the tile has one thread, and those past the operand's edge are not read.
unsafe impl Feeder for BandFeed {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn new(
        operand: &GlobalOperand,
        _: Major,
        tile: TileCursor,
        threads: u32,
        [batch, row, k]: [u32; 3],
    ) -> Self {
        let (format, me) = (Format { element_bytes: tile.element_bytes }, thread::thread_idx_x());
        let across = threads / (tile.extents[0] / sparse::ROWS);
        let (first, step) = ([me / across, me % across], k / tile.extents[1]);
        let band = row / sparse::ROWS + first[0];
        let source = operand
            .base
            .add(
                operand.batch_strides.offset(batch)
                    + u64::from(band) * hint::computed_here(operand.line_stride),
            )
            .add((step * format.step_bytes() + first[1] * UNIT_BYTES as u32).into());
        let [bands, words] = operand.extents;
        let steps_left =
            if band < bands { (words / format.step_words()) as i32 - step as i32 } else { 0 };
        Self { across, first, source, steps_left }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn start(&mut self, tile: TileCursor, _: &mut Held, part: u32, parts: u32) {
        let bytes = sparse::ROWS * tile.pitch;
        let (units, [band, unit]) = (bytes / UNIT_BYTES as u32, self.first);
        let target = tile
            .moved(band * sparse::ROWS, 0)
            .pointer::<[u32; 4]>()
            .byte_add(unit * UNIT_BYTES as u32);
        let copies = units.div_ceil(self.across);
        for copy in 0..copies {
            let (further, is_whole) = (copy * self.across, (copy + 1) * self.across <= units);
            if copy / copies.div_ceil(parts) == part && (is_whole || unit + further < units) {
                let offset = further * UNIT_BYTES as u32;
                let source = self.source.add(offset.into()).cast();
                // SAFETY: the tile is free until it lands, and a band is whole steps of whole units.
                unsafe { async_copy::copy(target.byte_add(offset), source, self.steps_left > 0) };
            }
        }
        if part + 1 == parts {
            (self.source, self.steps_left) = (self.source.add(bytes.into()), self.steps_left - 1);
        }
    }
}
