//! Chooses what a kernel fetches into L2 before it may read.

use super::View;
use crate::ahead::Lines;
use falchion_arch::{GlobalPtr, wgmma::Major};

/// About what memory delivers between two kernels. Any more holds up the first loads.
const BUDGET_BYTES: u64 = 6 << 20;

/// The first lines of two operands that TMA reads in these `majors`. One that is far smaller than
/// the budget is fetched whole, since every block needs it.
pub(super) fn lines(views: [View; 2], majors: [Major; 2]) -> [Lines; 2] {
    let all = [0, 1].map(|index| {
        let stored = views[index].stored();
        let view = if majors[index] == Major::K { stored } else { stored.transposed() };
        let (shape, strides, size) = (view.layout.shape(), view.strides(), view.element_bytes());
        let matrices = if strides.batch == shape.rows * strides.row { shape.batch } else { 1 };
        Lines {
            start: GlobalPtr::new(view.address),
            stride: strides.row as u64 * size,
            count: (shape.rows * matrices).min(1 << 30) as u32,
            bytes: (shape.columns as u64 * size).min(1 << 30) as u32 & !15,
        }
    });
    let size = |it: &Lines| u64::from(it.count) * u64::from(it.bytes);
    let one_in = (size(&all[0]) + size(&all[1])).div_ceil(BUDGET_BYTES);
    all.map(|it| match size(&it) {
        0 => Lines::NONE,
        size if size <= BUDGET_BYTES / 8 => it,
        _ => Lines { count: (u64::from(it.count) / one_in) as u32, ..it },
    })
}
