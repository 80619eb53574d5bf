//! Rounds floats to codes and scales.

use super::{BLOCK, has_squares, scale_of};
use crate::{
    view::View,
    writer::{Runs, Tensor},
};
use core::{array::from_fn, num::NonZeroU32, ops::Range};
use falchion_arch::{Kernel, Param, SharedPtr, Target, grid, thread, warp, warp::WARP_SIZE};
use falchion_epilogue::Position;
use falchion_numeric::{Float8, e4m3, math};
use falchion_tile::shuffle_xor;

const WARPS: u32 = 16;
/// The columns of a lane, and the rows of a warp, whose loads are all in flight together.
const RUN: usize = (BLOCK / WARP_SIZE) as usize;
const ROWS: usize = (BLOCK / WARPS) as usize;

/// Each block of threads takes one square of [`BLOCK`] by [`BLOCK`].
#[derive(Debug)]
pub struct Quantise<const STARTS_EARLY: bool = false>;

/// The parameters of [`Quantise`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct QuantiseParams {
    floats: Tensor,
    codes: Tensor,
    scales: Tensor,
    extents: [u32; 2],
    /// The squares down a matrix, and across it.
    squares: [NonZeroU32; 2],
    has_squares: bool,
    /// Whether a lane's floats are one aligned vector, and its codes too.
    has_vectors: bool,
}

impl QuantiseParams {
    /// For `floats` of f16, bf16 or f32 and their `codes` and `scales`, with the blocks to launch. There are none
    /// without values, or with more squares than a grid has.
    pub fn new(floats: &View, codes: &View, scales: &View) -> Option<(Self, u32)> {
        let shape = codes.layout.shape();
        let extents = [shape.rows as u32, shape.columns as u32];
        let [down, across] = extents.map(|it| NonZeroU32::new(it.div_ceil(BLOCK)));
        let squares = [down?, across?];
        let blocks =
            squares.iter().try_fold(shape.batch as i32, |all, it| all.checked_mul(it.get() as i32));
        let has_vectors = |it: &View| it.has_rows_aligned_to(RUN as u64 * it.element_bytes());
        let params = Self {
            floats: Tensor::of(floats),
            codes: Tensor::of(codes),
            scales: Tensor::of(scales),
            extents,
            squares,
            has_squares: has_squares(codes, scales),
            has_vectors: shape.columns.is_multiple_of(RUN)
                && has_vectors(floats)
                && has_vectors(codes),
        };
        Some((params, blocks.filter(|&it| it > 0)? as u32))
    }

    #[inline(always)]
    fn is_inside(&self, at: Position) -> bool {
        at.row < self.extents[0] && at.column < self.extents[1]
    }

    #[inline(always)]
    fn runs<const COUNT: usize>(&self, first: Position, step: [u32; 2]) -> Runs<COUNT> {
        let offsets = from_fn(|index| (index as u32 * step[0], index as u32 * step[1]));
        let is_inside = offsets.map(|(down, across)| self.is_inside(first.moved(down, across)));
        Runs { first, offsets, is_inside }
    }
}

impl<const STARTS_EARLY: bool> Kernel for Quantise<STARTS_EARLY> {
    type Params = QuantiseParams;
    type Shared = [f32; WARPS as usize];

    const TARGET: Target = if STARTS_EARLY { Target::Sm90 } else { Target::Sm89 };
    const THREADS: u32 = WARPS * WARP_SIZE;
    const BLOCKS_PER_SM: u32 = 2;
    const STARTS_EARLY: bool = STARTS_EARLY;

    #[inline(always)]
    unsafe fn run(params: Param<'_, QuantiseParams>, shared: SharedPtr<Self::Shared>) {
        let (params, block, lane) = (params.get(), thread::block_idx_x(), warp::lane_id());
        let ([down, across], warp) = (params.squares, thread::thread_idx_x() / WARP_SIZE);
        let square = Position::new(block / across / down, block / across % down, block % across);
        // Warps take turns down the square, so that a few tokens keep them all at work.
        let corner = Position::new(square.batch, square.row * BLOCK, square.column * BLOCK);
        let first = corner.moved(warp, lane * RUN as u32);
        if STARTS_EARLY {
            grid::let_next_start();
            grid::wait_for_previous();
        }
        // SAFETY: only elements inside the matrices are touched, each by one thread, and as vectors only if all allow.
        unsafe {
            let values: [[f32; RUN]; ROWS] = match params.has_vectors {
                true => params.floats.load(&params.runs(first, [WARPS, 0]), false),
                false => from_fn(|row| {
                    let runs = params.runs(first.moved(row as u32 * WARPS, 0), [0, 1]);
                    params.floats.load(&runs, false).map(|[value]| value)
                }),
            };
            let mut largest = of_own_row(values.map(|run| most(run.map(math::abs))));
            if params.has_squares {
                largest = in_warp(largest, 0..WARP_SIZE.ilog2());
                if lane == 0 {
                    shared.at(warp).write(largest);
                }
                thread::sync_threads();
                largest = in_warp(shared.at(lane % WARPS).read(), 0..WARPS.ilog2());
            }
            let ((scale, factor), own) =
                (scale_of(largest), first.moved(lane % ROWS as u32 * WARPS, 0));
            let is_first =
                if params.has_squares { warp == 0 && lane == 0 } else { lane < ROWS as u32 };
            if is_first && own.row < params.extents[0] {
                let row = if params.has_squares { square.row } else { own.row };
                params
                    .scales
                    .pointer(Position::new(own.batch, row, square.column))
                    .cast()
                    .write(scale);
            }
            let codes = params.codes.pointers(&params.runs::<ROWS>(first, [WARPS, 0]));
            for (row, (run, codes)) in (0..).zip(values.iter().zip(&codes)) {
                let (at, factor) = (
                    first.moved(row * WARPS, 0),
                    f32::from_bits(warp::shuffle(factor.to_bits(), row)),
                );
                let Some(codes) = codes else { continue };
                let pairs =
                    [0, 2].map(|it| e4m3::round_pair(run[it] * factor, run[it + 1] * factor));
                if params.has_vectors {
                    codes.cast().write(pairs);
                    continue;
                }
                for (across, &code) in (0..).zip(&bytemuck::cast::<_, [u8; RUN]>(pairs)) {
                    if params.is_inside(at.moved(0, across)) {
                        params.codes.pointer(at.moved(0, across)).write(code);
                    }
                }
            }
        }
    }
}

/// It passes over a NaN, which so spoils only its own code.
#[inline(always)]
fn most<const N: usize>(magnitudes: [f32; N]) -> f32 {
    magnitudes.iter().copied().fold(0.0, f32::max)
}

/// The most of the lanes that differ from this one in these `bits`.
#[inline(always)]
fn in_warp(own: f32, bits: Range<u32>) -> f32 {
    bits.fold(own, |own, bit| own.max(shuffle_xor(own, 1 << bit)))
}

/// The most of all the lanes' `rows` at the index that is this lane's, modulo their number. Each exchange halves the
/// rows that a lane keeps.
#[inline(always)]
fn of_own_row(mut rows: [f32; ROWS]) -> f32 {
    for bit in (0..ROWS.ilog2()).rev() {
        let (half, is_upper) = (1 << bit, warp::lane_id() >> bit & 1 == 1);
        for row in 0..half {
            let (lower, upper) = (rows[row], rows[row + half]);
            let (kept, given) = if is_upper { (upper, lower) } else { (lower, upper) };
            rows[row] = kept.max(shuffle_xor(given, 1 << bit));
        }
    }
    in_warp(rows[0], ROWS.ilog2()..WARP_SIZE.ilog2())
}
