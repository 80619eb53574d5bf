//! XOR from AND, which is all that wgmma has: |a xor b| = |a| + |b| - 2·|a and b|.

use crate::Params;
use falchion_arch::{GlobalPtr, hint, warp, wgmma::accumulator_position};
use falchion_epilogue::{Epilogue, Position, Values};

/// How many bits are set in each row of A, or each column of B.
#[derive(Clone, Copy, Debug, bytemuck::Zeroable)]
#[repr(C)]
pub struct BitCounts {
    /// Null if the sums are to stay AND's. A matrix has an even number of counts.
    pub(crate) base: GlobalPtr<i32>,
    /// In counts, and zero where one matrix serves the whole batch.
    pub(crate) batch_stride: u64,
}

/// Turns this lane's `sums` of the strip at `origin` into XOR's, if `params` have counts.
///
/// # Safety
/// The counts are live.
#[inline(always)]
pub(super) unsafe fn to_xor<E: Epilogue>(sums: &mut [i32], params: &Params<E>, origin: Position) {
    let (counts, output) = (&params.bit_counts, &params.output);
    let extents = [output.rows, output.columns * E::Sums::LEN as u32];
    if counts[0].base.address() == 0 {
        return;
    }
    let (row, column) = accumulator_position(warp::lane_id(), 0);
    let first = [origin.row + row, origin.column + column];
    // Where this lane's counts of each side start, and how many there are from there on.
    let [(of_a, rows_left), (of_b, columns_left)] = [0, 1].map(|side| {
        let BitCounts { base, batch_stride } = counts[side];
        let start = base.add(u64::from(origin.batch) * batch_stride + u64::from(first[side]));
        let start = GlobalPtr::<i32>::new(hint::computed_here(start.address()));
        (start, extents[side].saturating_sub(first[side]))
    });
    // SAFETY: the caller's promise; and only counts inside are read.
    unsafe {
        let rows =
            [0, 8].map(|down| if down < rows_left { of_a.add(down.into()).read() } else { 0 });
        for (across, sums) in (0u32..).step_by(8).zip(sums.as_chunks_mut::<4>().0) {
            let pair = of_b.add(across.into()).cast();
            let columns = if across < columns_left { pair.read() } else { [0i32; 2] };
            for (register, sum) in sums.iter_mut().enumerate() {
                *sum = differing(*sum, rows[register / 2], columns[register % 2]);
            }
        }
    }
}

/// The same for `sums` that run along a row from a position that is inside the output.
///
/// # Safety
/// The counts are live.
#[inline(always)]
pub(crate) unsafe fn xor_from_and<E: Epilogue>(sums: &mut [i32], params: &Params<E>, at: Position) {
    let last = params.output.columns * E::Sums::LEN as u32 - 1;
    let count = |side: usize, index: u32| {
        let BitCounts { base, batch_stride } = params.bit_counts[side];
        // SAFETY: the caller's promise.
        unsafe { base.add(u64::from(at.batch) * batch_stride + u64::from(index)).read() }
    };
    if params.bit_counts[0].base.address() != 0 {
        let of_row = count(0, at.row);
        for (column, sum) in (at.column..).zip(sums) {
            *sum = differing(*sum, of_row, count(1, column.min(last)));
        }
    }
}

#[inline(always)]
fn differing(common: i32, of_a: i32, of_b: i32) -> i32 {
    (of_a - common).wrapping_add(of_b - common)
}
