//! Prepares the sums of an operand's lines, which zero points need.

use crate::{
    batch::BatchStrides,
    view::View,
    zero_points::{Line, LineSums, Lines, SumLinesParams, WARPS},
};
use core::num::NonZeroU32;
use falchion_arch::GlobalPtr;
use falchion_numeric::ElementType;

/// An operand of bytes, with k along its rows, in a product that has zero points.
#[derive(Clone, Copy, Debug)]
pub struct Summed {
    /// The operand. To be summed, its rows are contiguous and start on 16 bytes.
    pub view: View,
    /// A column of them, with its type and rows.
    pub zero_points: Option<View>,
    /// Its k, if the other operand has zero points. Otherwise no sum is needed.
    pub length: usize,
    /// Whether its sums are of its values less its zero points, which holds for one of the two operands.
    pub is_shifted: bool,
}

/// The layout of those sums.
#[derive(Clone, Copy, Debug)]
pub struct Summing {
    matrices: usize,
    rows: usize,
}

impl Summing {
    /// For an `operand` in a product of this `batch`. Matrices that serve the whole batch are summed once.
    pub fn of(operand: &Summed, batch: usize) -> Self {
        let is_batch = [Some(operand.view), operand.zero_points]
            .iter()
            .flatten()
            .any(|it| it.strides().batch != 0);
        Self { matrices: if is_batch { batch } else { 1 }, rows: operand.view.layout.shape().rows }
    }

    /// The size of the sums, saturating. At most [`MAX_COUNT_BYTES`](super::MAX_COUNT_BYTES) can be made.
    pub fn bytes(&self) -> usize {
        self.matrices.saturating_mul(self.rows * size_of::<Line>())
    }

    /// The parameters and blocks that sum `operand` to `address`.
    pub fn prepare(&self, operand: &Summed, address: u64) -> (SumLinesParams, u32) {
        let lines = |view: Option<View>| Lines {
            base: GlobalPtr::new(view.map_or(0, |it| it.address)),
            batch_strides: view.map_or(BatchStrides::even(0), |it| it.batch_bytes()),
            stride: view.map_or(0, |it| it.strides().row as u64),
        };
        let total = (self.matrices * self.rows) as u32;
        let params = SumLinesParams {
            source: lines(Some(operand.view)),
            zero_points: lines(operand.zero_points),
            target: GlobalPtr::new(address),
            length: operand.length as u32,
            zeros: if operand.is_shifted { operand.length as u32 } else { 0 },
            lines_per_matrix: NonZeroU32::new(self.rows as u32).unwrap_or(NonZeroU32::MIN),
            total,
            bias: if operand.view.element == ElementType::S8 { 128 } else { 0 },
        };
        (params, total.div_ceil(WARPS))
    }

    /// The sums at `address`, as a kernel finds them.
    pub fn at(&self, address: u64) -> LineSums {
        let batch_stride = if self.matrices == 1 { 0 } else { self.rows as u32 };
        LineSums { base: GlobalPtr::new(address), batch_stride, count: self.rows as u32 }
    }
}
