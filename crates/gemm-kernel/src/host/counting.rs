//! Prepares the counting of an operand's bits.

use crate::{
    preparation::BitCounts,
    prepass::{CountParams, THREADS},
    view::{UNIT_BYTES, View},
};
use core::num::NonZeroU32;
use falchion_arch::{GlobalPtr, warp::WARP_SIZE};

/// The most bytes of counts of one operand. Even with a warp for each, the blocks fit a grid.
pub const MAX_COUNT_BYTES: usize = 1 << 33;

/// The layout of the counts of the set bits in each row of an operand.
#[derive(Clone, Copy, Debug)]
pub struct Counting {
    /// A matrix that serves the whole batch is counted once.
    matrices: usize,
    /// The counts are read in pairs.
    pitch: usize,
    rows: usize,
}

impl Counting {
    /// For `bits`, which are packed along their rows.
    pub fn of(bits: &View) -> Self {
        let shape = bits.layout.shape();
        let matrices = if bits.strides().batch == 0 { 1 } else { shape.batch };
        Self { matrices, pitch: shape.rows.next_multiple_of(2), rows: shape.rows }
    }

    /// The size of the counts, saturating.
    pub fn bytes(&self) -> usize {
        self.matrices.saturating_mul(self.pitch * size_of::<u32>())
    }

    /// The parameters and blocks that count `bits` to `address`.
    ///
    /// # Panics
    /// If the counts are larger than [`MAX_COUNT_BYTES`].
    pub fn prepare(&self, bits: &View, address: u64) -> (CountParams, u32) {
        assert!(self.bytes() <= MAX_COUNT_BYTES);
        let (shape, strides) = (bits.layout.shape(), bits.strides());
        let units = shape.columns.div_ceil(8 * UNIT_BYTES) as u32;
        let lanes = units.next_power_of_two().min(WARP_SIZE);
        let total = (self.matrices * self.pitch) as u32;
        let params = CountParams {
            source: GlobalPtr::new(bits.address),
            counts: GlobalPtr::new(address),
            batch_strides: bits.batch_bytes(),
            line_stride: strides.row as u64,
            line_bits: shape.columns as u32,
            lines_per_matrix: shape.rows as u32,
            pitch: NonZeroU32::new(self.pitch as u32).unwrap_or(NonZeroU32::MIN),
            total,
            lanes_log2: lanes.ilog2(),
        };
        (params, total.div_ceil(THREADS / lanes))
    }

    /// The counts at `address`, as a kernel finds them.
    pub fn at(&self, address: u64) -> BitCounts {
        let batch_stride = if self.matrices == 1 { 0 } else { self.pitch as u64 };
        BitCounts { base: GlobalPtr::new(address), batch_stride, rows: self.rows as u32 }
    }
}
