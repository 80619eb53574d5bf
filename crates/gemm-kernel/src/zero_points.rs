//! Zero points of integer operands.
//!
//! With x and y those of a row of A and a column of B, Σ(a - x)(b - y) = Σab - x·Σ(b - y) - y·Σa. A pass over each
//! operand leaves the zero point and the sum of each of its lines, and the two products are taken off the tile's sums.

use crate::{batch::BatchStrides, tile::Tile, view::UNIT_BYTES};
use bytemuck::{Pod, Zeroable};
use core::num::NonZeroU32;
use falchion_arch::{
    GlobalPtr, Kernel, Param, SharedPtr, Target, hint, thread, warp, warp::WARP_SIZE,
};
use falchion_epilogue::Position;
use falchion_tile::{RegisterTile, lane, shuffle_xor};

pub(crate) const WARPS: u32 = 8;

/// A line's sum, which has at most 41 bits, and its zero point.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Line {
    low: i32,
    high: i16,
    zero: i16,
}

/// The [lines](SumLines) of one operand.
#[derive(Clone, Copy, Debug, Zeroable)]
#[repr(C)]
pub struct LineSums {
    pub(crate) base: GlobalPtr<u8>,
    /// In lines, and zero where one matrix serves the whole batch.
    pub(crate) batch_stride: u32,
    /// Zero if there are no zero points to take off.
    pub(crate) count: u32,
}

/// Those of a kernel's first operand, and of its second.
#[derive(Clone, Copy, Debug, Zeroable)]
#[repr(C)]
pub struct ZeroPoints(pub(crate) [LineSums; 2]);

impl ZeroPoints {
    #[inline(always)]
    fn start(&self, operand: usize, matrix: u32, index: u32) -> GlobalPtr<Line> {
        let LineSums { base, batch_stride, .. } = self.0[operand];
        base.cast().add((matrix * batch_stride + index).into())
    }

    /// What they take off the sum `at` a position inside the output.
    ///
    /// # Safety
    /// Any lines are live.
    #[inline(always)]
    pub(crate) unsafe fn correction(&self, at: Position) -> i64 {
        if self.0[0].count == 0 {
            return 0;
        }
        // SAFETY: there are lines.
        let [a, b] = unsafe {
            [self.start(0, at.batch, at.row).read(), self.start(1, at.batch, at.column).read()]
        };
        let sum = |line: Line| i64::from(line.high) << 32 | i64::from(line.low as u32);
        i64::from(a.zero) * sum(b) + i64::from(b.zero) * sum(a)
    }

    /// Takes that off a lane's `sums` of the 16 rows at `origin`, if they are of the first piece of a `tile`. They may
    /// wrap, as long as the true sums fit.
    ///
    /// # Safety
    /// The whole warp calls it, and any lines are live.
    #[inline(always)]
    pub(crate) unsafe fn correct(&self, sums: &mut [i32], origin: Position, tile: &Tile) {
        // A branch round the sums would make the assembler copy them.
        let (lane, applies) = (lane(), tile.first_step == 0 && tile.steps > 0);
        let line = |operand: usize, index: u32| match applies && index < self.0[operand].count {
            // SAFETY: the operand has this line.
            true => unsafe { self.start(operand, origin.batch, index).read() },
            false => Line::zeroed(),
        };
        let rows = [0, 8].map(|down| line(0, origin.row + lane / 4 + down));
        for (first, sums) in
            (0..).step_by(WARP_SIZE as usize).zip(sums.chunks_exact_mut(RegisterTile::LEN))
        {
            // Each lane loads one column, for those that have it.
            let held: [u32; 2] = bytemuck::cast(line(1, origin.column + first + lane));
            for (four, sums) in sums.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let column = RegisterTile::position(lane, 4 * four).1;
                let columns: [Line; 2] = [0, 1].map(|across| {
                    bytemuck::cast(held.map(|it| warp::shuffle(it, column + across)))
                });
                for (place, sum) in sums.iter_mut().enumerate() {
                    let term = |one: Line, other: Line| i32::from(one.zero).wrapping_mul(other.low);
                    let (a, b) = (rows[place / 2], columns[place % 2]);
                    *sum = sum.wrapping_sub(term(a, b)).wrapping_sub(term(b, a));
                }
            }
            hint::pin(sums);
        }
    }
}

/// A warp sums each line of an operand of bytes, and notes its zero point.
#[derive(Debug)]
pub struct SumLines;

/// Bytes in global memory, a line at a time.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Lines {
    pub(crate) base: GlobalPtr<u8>,
    pub(crate) batch_strides: BatchStrides,
    pub(crate) stride: u64,
}

/// The parameters of [`SumLines`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct SumLinesParams {
    /// Each is contiguous, and starts on a unit.
    pub(crate) source: Lines,
    /// Null if they are all zero.
    pub(crate) zero_points: Lines,
    pub(crate) target: GlobalPtr<u8>,
    /// The bytes to sum of each line, and how many times its zero point comes off that.
    pub(crate) length: u32,
    pub(crate) zeros: u32,
    pub(crate) lines_per_matrix: NonZeroU32,
    pub(crate) total: u32,
    /// What makes a byte unsigned: 128 for s8, and 0 for u8.
    pub(crate) bias: u32,
}

impl Kernel for SumLines {
    type Params = SumLinesParams;
    type Shared = ();

    const TARGET: Target = Target::Sm80;
    const THREADS: u32 = WARPS * WARP_SIZE;
    const BLOCKS_PER_SM: u32 = 4;

    #[inline(always)]
    unsafe fn run(params: Param<'_, SumLinesParams>, _: SharedPtr<()>) {
        const UNIT: u32 = UNIT_BYTES as u32;
        let SumLinesParams { length, lines_per_matrix, bias, .. } = *params.get();
        let (index, lane) = (thread::block_idx_x() * WARPS + warp::index(), warp::lane_id());
        if index >= params.total {
            return;
        }
        let (matrix, line) = (index / lines_per_matrix, u64::from(index % lines_per_matrix));
        let start = |of: &Lines| of.base.add(of.batch_strides.offset(matrix) + line * of.stride);
        let (source, mut sum) = (start(&params.source), 0u64);
        // SAFETY: only bytes of the line and its zero point are read, and each line has one warp.
        unsafe {
            let unsigned = |at: GlobalPtr<u8>| u32::from(at.read()) ^ bias;
            for unit in (lane..length / UNIT).step_by(WARP_SIZE as usize) {
                let words: [u32; 4] = source.cast().add(unit.into()).read_constant();
                let pairs = |word: u32| (word & 0x00FF_00FF) + (word >> 8 & 0x00FF_00FF);
                let halves: u32 = words.map(|word| pairs(word ^ (bias * 0x0101_0101))).iter().sum();
                sum += u64::from((halves & 0xFFFF) + (halves >> 16));
            }
            if lane < length % UNIT {
                sum += u64::from(unsigned(source.add((length - 1 - lane).into())));
            }
            let sum =
                (0..WARP_SIZE.ilog2()).fold(sum, |sum, level| sum + shuffle_xor(sum, 1 << level));
            if lane == 0 {
                let has_zero = params.zero_points.base.address() != 0;
                let zero = if has_zero {
                    i64::from(unsigned(start(&params.zero_points))) - i64::from(bias)
                } else {
                    0
                };
                let sum = sum as i64
                    - i64::from(bias) * i64::from(length)
                    - zero * i64::from(params.zeros);
                let line = Line { low: sum as i32, high: (sum >> 32) as i16, zero: zero as i16 };
                params.target.cast().add(index.into()).write(line);
            }
        }
    }
}
