//! The kernels of a mixture-of-experts layer that are not products.
//!
//! A token has some slots, each with an expert and a weight. The products have a row for each slot, sorted by expert.

mod permute;
mod route;
mod swiglu;

pub use permute::{Combine, Dispatch, PermuteParams};
pub use route::{Route, RouteParams};
pub use swiglu::{Swiglu, SwigluGradients, SwigluParams};

use crate::{
    view::View,
    writer::{Runs, Tensor},
};
use core::array::from_fn;
use falchion_arch::{
    thread,
    warp::{self, WARP_SIZE},
};
use falchion_epilogue::Position;

/// This bit marks the row of a slot that has no expert. Those rows come last.
const NO_EXPERT: u32 = 1 << 31;
/// Of a block whose warps each have a piece of a row.
const WARPS: u32 = 8;
/// The values of a vector.
const RUN: usize = 4;

#[inline(always)]
fn warp_in_grid() -> u32 {
    thread::block_idx_x() * WARPS + thread::thread_idx_x() / WARP_SIZE
}

/// A lane's runs of `N` in the piece of a `row` that starts at this `column`, as far as the row's `end`.
#[inline(always)]
fn runs<const N: usize, const RUNS: usize>(row: u32, column: u32, end: u32) -> Runs<RUNS> {
    let first = Position::new(0, row, column + warp::lane_id() * N as u32);
    let offsets = from_fn(|run| (0, (run * N) as u32 * WARP_SIZE));
    Runs { first, offsets, is_inside: offsets.map(|(_, across)| first.column + across < end) }
}

/// Whether the rows of `view` are whole, aligned vectors.
fn has_vectors(view: &View) -> bool {
    view.layout.shape().columns.is_multiple_of(RUN)
        && view.has_rows_aligned_to(RUN as u64 * view.element_bytes())
}

/// Rounds and stores `values` as those `runs` of `tensor`.
///
/// # Safety
/// They are contiguous and aligned, and no other thread has them.
#[inline(always)]
unsafe fn store<const N: usize, const RUNS: usize>(
    tensor: &Tensor,
    runs: &Runs<RUNS>,
    values: [[f32; N]; RUNS],
) {
    let (at, target) = (tensor.pointers(runs), falchion_arch::Target::Sm80);
    // SAFETY: only runs inside have pointers.
    unsafe { crate::value::Value::store(tensor.element, at, values, false, target) }
}
