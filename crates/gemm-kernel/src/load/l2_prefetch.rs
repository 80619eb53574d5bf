//! Fetching the operands' first steps into L2 while a block sets out, when memory is idle.

use crate::{preparation::Preparation, quantised::Bands, view::View};
use falchion_arch::{
    GlobalPtr, thread,
    warp::{self, WARP_SIZE},
    wgmma::Major,
};
use falchion_numeric::rolled;
use falchion_tile::Divisor;

/// About what memory delivers before the first loads. Any more holds those up.
const BUDGET_BYTES: u64 = 2 << 20;
/// What one instruction fetches.
const UNIT_BYTES: u32 = 128;

/// The first units of lines at equal distances. The whole grid shares them, so that none is fetched twice.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Lines {
    start: GlobalPtr<u8>,
    stride: u64,
    units: u32,
    per_line: Divisor,
}

impl Lines {
    pub(super) const NONE: Self =
        Self { start: GlobalPtr::new(0), stride: 0, units: 0, per_line: Divisor::ONE };

    /// The first codes and the first scales of quantised `words`, as far as the budget allows.
    pub(super) fn of_bands(words: View, bands: &Bands) -> [Self; 2] {
        let lines = words.layout.shape().rows as u64;
        let share = (BUDGET_BYTES / lines).min(bands.scales.into());
        let scales =
            (share * u64::from(bands.factors - bands.scales)).div_ceil(bands.scales.into());
        [(0, share), (bands.scales, scales)].map(|(first, bytes)| {
            Self::new(words.address + u64::from(first), bands.bytes().into(), lines, bytes)
        })
    }

    /// The first `bytes` of so many `lines`.
    fn new(start: u64, stride: u64, lines: u64, bytes: u64) -> Self {
        let per_line = bytes.div_ceil(UNIT_BYTES.into());
        // Very many rows would pass the budget with one unit each.
        let units = (lines * per_line).min(BUDGET_BYTES / u64::from(UNIT_BYTES)) as u32;
        Self {
            start: GlobalPtr::new(start),
            stride,
            units,
            per_line: Divisor::new(per_line.max(1) as u32),
        }
    }

    /// Starts fetching the share of one `warp` out of this many `warps` in each block.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn prefetch(&self, warp: u32, warps: u32) {
        let blocks = thread::grid_dim_x();
        let mut unit = (warp * blocks + thread::block_idx_x()) * WARP_SIZE + warp::lane_id();
        while unit < rolled(self.units) {
            let (line, along) = self.per_line.divide(unit);
            let offset = u64::from(line) * self.stride + u64::from(along * UNIT_BYTES);
            self.start.add(offset).prefetch();
            unit += warps * blocks * WARP_SIZE;
        }
        warp::sync();
    }
}

/// As much of k as the budget allows, of the two `views` that TMA reads in the majors of `launch`.
pub(super) fn first_steps(views: [View; 2], launch: &Preparation) -> [Lines; 2] {
    let (majors, [batch, down, across]) = (launch.majors, launch.tile_counts);
    let first_wave = launch.clusters.div_ceil(down * across).min(batch);
    // The rows of those matrices count as one's, if they follow each other.
    let rows_of = |index: usize| {
        let view = views[index].stored();
        let (rows, strides) = (view.layout.shape().rows, view.strides());
        let is_stacked = majors[index] == Major::K
            && !view.layout.has_outer_axes()
            && strides.batch == rows * strides.row;
        rows as u64 * if is_stacked { first_wave.into() } else { 1 }
    };
    let bytes_of_k = |index: usize| rows_of(index) * views[index].stored().element_bytes();
    let depth = BUDGET_BYTES / (bytes_of_k(0) + bytes_of_k(1));
    [0, 1].map(|index| {
        let view = views[index].stored();
        let (shape, strides) = (view.layout.shape(), view.strides());
        let (rows, depth) = (rows_of(index), depth.min(shape.columns as u64));
        let (lines, length, stride) = match majors[index] {
            Major::K => (rows, depth, strides.row),
            Major::Mn => (depth, rows, strides.column),
        };
        let bytes = view.element_bytes();
        Lines::new(view.address, stride as u64 * bytes, lines, length * bytes)
    })
}
