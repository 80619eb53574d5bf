//! An operand's scales, in any strides.

use super::{BLOCK, has_squares};
use crate::{batch::BatchStrides, preparation::Preparation};
use falchion_arch::GlobalPtr;

/// The scales of one operand, which has k along its rows.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct BlockScales {
    base: GlobalPtr<u8>,
    /// In bytes: between matrices, rows of scales, and blocks along k.
    batch_strides: BatchStrides,
    strides: [u64; 2],
    /// From a row of the operand to its row of scales.
    shift: u32,
    last_row: u32,
}

impl BlockScales {
    /// Of the launch's first operand and its second. If those are not read, neither are these.
    pub fn of(launch: &Preparation) -> [Self; 2] {
        let (base, batch_strides) = (GlobalPtr::new(0), BatchStrides::even(0));
        let unread = Self { base, batch_strides, strides: [0; 2], shift: 0, last_row: 0 };
        let Some((codes, scales)) = launch.operands.zip(launch.block_scales) else {
            return [unread; 2];
        };
        [0, 1].map(|index| {
            let (codes, scales) = (&codes[index], &scales[index]);
            let [_, row, column] = scales.byte_strides();
            Self {
                base: GlobalPtr::new(scales.address),
                batch_strides: scales.batch_bytes(),
                strides: [row, column],
                shift: if has_squares(codes, scales) { BLOCK.ilog2() } else { 0 },
                last_row: codes.layout.shape().rows as u32 - 1,
            }
        })
    }

    /// Where those of a `row` of a `matrix` start. Past the edge they are the last row's.
    #[inline(always)]
    pub(crate) fn line(&self, matrix: u32, row: u32) -> GlobalPtr<u8> {
        let line = u64::from(row.min(self.last_row) >> self.shift);
        self.base.add(self.batch_strides.offset(matrix) + line * self.strides[0])
    }

    /// That of a `line` for this `block` along k.
    #[inline(always)]
    pub(crate) fn at(&self, line: GlobalPtr<u8>, block: u32) -> GlobalPtr<f32> {
        line.add(u64::from(block) * self.strides[1]).cast()
    }
}
