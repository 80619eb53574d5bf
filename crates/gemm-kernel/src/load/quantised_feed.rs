//! One thread's share of copying a quantised matrix.

use super::copy::{Feeder, GlobalOperand, Held};
use crate::{
    quantised::{BAND_ROWS, Bands, PLANE_BYTES, STEP_DEPTH},
    view::UNIT_BYTES,
};
use falchion_arch::{GlobalPtr, async_copy, thread, wgmma::Major};
use falchion_tile::TileCursor;

/// The [`Feeder`] of a quantised matrix. In a tile each band has room for two planes of codes, and then its scales.
pub struct QuantisedFeed {
    bands: Bands,
    /// The threads that share a band, and which band of the tile and unit of that this one starts at.
    across: u32,
    first: [u32; 2],
    /// That unit, in the first step of the band.
    source: GlobalPtr<u8>,
    /// The next step, or one past the edge if the band is outside the operand.
    step: u32,
}

impl QuantisedFeed {
    /// From a band's place in a tile to its scales.
    pub(crate) const SCALES: u32 = 2 * PLANE_BYTES;
}

// SAFETY: each unit of the tile that the format has, has one thread, and those past the operand's edge are not read.
unsafe impl Feeder for QuantisedFeed {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn new(
        operand: &GlobalOperand,
        _: Major,
        tile: TileCursor,
        threads: u32,
        [batch, row, k]: [u32; 3],
    ) -> Self {
        let (me, across) = (thread::thread_idx_x(), threads / (tile.extents[0] / BAND_ROWS));
        let (first, bands) = ([me / across, me % across], operand.bands);
        let band = row / BAND_ROWS + first[0];
        let source = operand.line(batch, band).add((first[1] * UNIT_BYTES as u32).into());
        let step = if band < operand.extents[0] { k / STEP_DEPTH } else { bands.steps };
        Self { bands, across, first, source, step }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn start(&mut self, tile: TileCursor, _: &mut Held, part: u32, _: u32) {
        if part > 0 {
            return;
        }
        let (format, [band, unit]) = (self.bands.format, self.first);
        let own = unit * UNIT_BYTES as u32;
        let target = tile.moved(band * BAND_ROWS, 0).pointer::<[u32; 4]>().byte_add(own);
        let copy = |from: u32, to: u32, bytes: u32, most: u32| {
            for offset in (0..most).step_by(self.across as usize * UNIT_BYTES) {
                let (source, target) =
                    (self.source.add((from + offset).into()), target.byte_add(to + offset));
                if own + offset < bytes.min(most) {
                    // SAFETY: the tile is free until it lands, and a step's codes and scales are whole units.
                    unsafe {
                        async_copy::copy(target, source.cast(), self.step < self.bands.steps)
                    };
                }
            }
        };
        let scales = self.bands.scales + format.scales_of(self.step * STEP_DEPTH);
        copy(self.step * format.step_bytes(), 0, format.step_bytes(), Self::SCALES);
        copy(
            scales,
            Self::SCALES,
            format.step_scales_bytes(),
            BAND_ROWS * tile.pitch - Self::SCALES,
        );
        self.step += 1;
    }
}
