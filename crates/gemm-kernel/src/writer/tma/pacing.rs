//! Spreading a tile's inputs and outputs over the time in which a tile is summed.
//!
//! All blocks end their tiles together. Moved at once, those bytes would hold up the operands for longer than the
//! stages last.

use crate::description::Description;
use falchion_arch::{warp, wgmma};

/// The tensor cores' cycles for a step of one column of 64 rows, in any type.
const COLUMN_CYCLES: u32 = 2;
/// To spread them over more steps gains nothing.
const MOST_STEPS: u32 = 32;
/// The hundredths of that time which the loads take, the stores beside them, and the stores alone. Loads and stores
/// together end before the tile does.
const SHARES: [u32; 3] = [55, 30, 65];

/// The cycles from one subtile's copy to the next, for each step of a tile.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Pacing {
    loads: u32,
    stores: u32,
}

impl Pacing {
    pub(super) const NONE: Self = Self { loads: 0, stores: 0 };

    /// For so many `subtiles` of a team, and these `buffers`.
    pub(super) fn new(kernel: &Description, subtiles: u32, buffers: u32, has_input: bool) -> Self {
        let step = kernel.summed_rows() / wgmma::ROWS * kernel.own_columns() * COLUMN_CYCLES;
        let [loads, beside, alone] = SHARES.map(|share| step * share / (100 * subtiles));
        let (loads, stores) = if has_input { (loads, beside) } else { (0, alone) };
        // With fewer buffers, the consumers wait for the stores.
        Self { loads, stores: if buffers < subtiles { 0 } else { stores } }
    }

    /// Follows a load for a tile of so many `steps`, which is being summed.
    #[inline(always)]
    pub(super) fn after_load(self, steps: u32) {
        pause(self.loads * steps.min(MOST_STEPS));
    }

    /// Follows a store, while the next tile's `steps` are summed.
    #[inline(always)]
    pub(super) fn after_store(self, steps: u32) {
        pause(self.stores * steps.min(MOST_STEPS));
    }
}

#[inline(always)]
fn pause(cycles: u32) {
    if cycles > 0 {
        warp::pause(cycles);
    }
}
