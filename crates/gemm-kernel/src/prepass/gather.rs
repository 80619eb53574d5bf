//! Copies activations in the order of a quantised weight's columns.

use super::repack::{RepackParams, THREADS};
use falchion_arch::{Kernel, Param, SharedPtr, Target, grid};

/// As [`Repack`](super::Repack) for 16-bit elements, of the columns that an order picks. That has whole units.
#[derive(Debug)]
pub struct Gather<const STARTS_EARLY: bool = false>;

impl<const STARTS_EARLY: bool> Kernel for Gather<STARTS_EARLY> {
    type Params = RepackParams;
    type Shared = ();

    const TARGET: Target = if STARTS_EARLY { Target::Sm90 } else { Target::Sm80 };
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 4;
    const STARTS_EARLY: bool = STARTS_EARLY;

    #[inline(always)]
    unsafe fn run(params: Param<'_, RepackParams>, _: SharedPtr<()>) {
        let share = params.share::<u16>();
        if STARTS_EARLY {
            grid::let_next_start();
            grid::wait_for_previous();
        }
        let Some((source, unit, target)) = share.filter(|it| 8 * it.1 < params.line_length) else {
            return;
        };
        let order = params.order.cast::<[u32; 4]>().add(2 * u64::from(unit));
        // SAFETY: the order has this unit, only elements inside the source are read, and each thread has its own unit.
        unsafe {
            let columns: [u32; 8] = bytemuck::cast([order.read(), order.add(1).read()]);
            target.cast().write(columns.map(|column| match column < params.source_columns {
                true => source.add(u64::from(column) * params.strides[1]).read(),
                false => 0,
            }));
        }
    }
}
