//! XOR from AND, which is all that wgmma has: |a xor b| = |a| + |b| - 2·|a and b|.

use super::{Math, dense::Wgmma, formats::Formats};
use crate::{
    accumulator::{PATCH_ROWS, RegisterTiles},
    options::BitOp,
    preparation::{BitCounts, Preparation},
    stage::DenseStage,
    tile::Tile,
};
use core::marker::PhantomData;
use falchion_arch::{
    GlobalPtr, Param, field, hint, warp,
    wgmma::{self, accumulator_position},
};
use falchion_epilogue::Position;
use falchion_numeric::bin1;
use falchion_tile::Consumer;

/// Math `And` on bits, whose sums the operands' bit counts then turn into XOR's if that is asked for.
#[derive(Debug)]
pub struct XorByAnd<And = Wgmma>(PhantomData<And>);

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct XorParams {
    counts: [BitCounts; 2],
    formats: Formats,
}

// SAFETY: only `And` touches the stages.
unsafe impl<And, const M: usize, const N: usize> Math<DenseStage<bin1, M, N>> for XorByAnd<And>
where
    And: Math<DenseStage<bin1, M, N>, Params = Formats, Accumulator: RegisterTiles<Sum = i32>>,
{
    type Accumulator = And::Accumulator;
    type Params = XorParams;

    const BIT_OPS: &[BitOp] = &[BitOp::Xor, BitOp::And, BitOp::SignDot];

    fn prepare(launch: &Preparation) -> XorParams {
        XorParams { counts: launch.bit_counts, formats: Formats::of(launch) }
    }

    #[inline(always)]
    unsafe fn sum(
        params: Param<'_, XorParams>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<DenseStage<bin1, M, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        // SAFETY: the next stages are the tile's, and the counts are live, as all that `params` name is.
        unsafe {
            And::sum(field!(params, XorParams, formats), tile, warp, stages, sums, last_issued);
            // The pieces of a tile are added up first.
            if tile.slot.is_none() {
                for (index, sums) in (0..).zip(sums.registers_mut().chunks_exact_mut(N / 2)) {
                    let row = index * wgmma::ROWS + warp * PATCH_ROWS;
                    to_xor(sums, &params.counts, tile.origin.moved(row, 0));
                }
            }
        }
    }
}

/// Turns this lane's `sums` of the 16 rows at `origin` into XOR's, if there are `counts`.
///
/// # Safety
/// The counts are live.
#[inline(always)]
unsafe fn to_xor(sums: &mut [i32], counts: &[BitCounts; 2], origin: Position) {
    if counts[0].base.address() == 0 {
        return;
    }
    let (row, column) = accumulator_position(warp::lane_id(), 0);
    let first = [origin.row + row, origin.column + column];
    // Where this lane's counts of each side start, and how many there are from there on.
    let [(of_a, rows_left), (of_b, columns_left)] = [0, 1].map(|side| {
        let BitCounts { base, batch_stride, rows } = counts[side];
        let start = base.add(u64::from(origin.batch) * batch_stride + u64::from(first[side]));
        let start = GlobalPtr::<i32>::new(hint::computed_here(start.address()));
        (start, rows.saturating_sub(first[side]))
    });
    // SAFETY: only counts inside are read.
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
pub(crate) unsafe fn xor_from_and(sums: &mut [i32], counts: &[BitCounts; 2], at: Position) {
    let count = |side: usize, index: u32| {
        let BitCounts { base, batch_stride, rows } = counts[side];
        let index = index.min(rows - 1);
        // SAFETY: the operand has this row.
        unsafe { base.add(u64::from(at.batch) * batch_stride + u64::from(index)).read() }
    };
    if counts[0].base.address() != 0 {
        let of_row = count(0, at.row);
        for (column, sum) in (at.column..).zip(sums) {
            *sum = differing(*sum, of_row, count(1, column));
        }
    }
}

#[inline(always)]
fn differing(common: i32, of_a: i32, of_b: i32) -> i32 {
    (of_a - common).wrapping_add(of_b - common)
}
