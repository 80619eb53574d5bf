//! The passes over an operand of less than a byte that come before its GEMM.

use super::repack::{RepackParams, THREADS};
use crate::{batch::BatchStrides, view::UNIT_BYTES};
use core::{array::from_fn, num::NonZeroU32};
use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, thread, warp};
use falchion_numeric::ElementType;

/// Copies packed lines, at any address, into aligned ones with zeros past their ends.
#[derive(Debug)]
pub struct RepackBits;

/// As [`RepackBits`], and gives each 4-bit integer a byte.
#[derive(Debug)]
pub struct WidenNibbles;

/// Counts the set bits of each line.
#[derive(Debug)]
pub struct CountBits;

/// The parameters of [`CountBits`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct CountParams {
    pub(crate) source: GlobalPtr<u8>,
    pub(crate) counts: GlobalPtr<u32>,
    /// In bytes: between matrices, and lines.
    pub(crate) batch_strides: BatchStrides,
    pub(crate) line_stride: u64,
    pub(crate) line_bits: u32,
    pub(crate) lines_per_matrix: u32,
    /// The counts of a matrix, of which those past its lines are zero.
    pub(crate) pitch: NonZeroU32,
    /// The counts of the whole batch.
    pub(crate) total: u32,
    /// 2 to this power is how many lanes share a line.
    pub(crate) lanes_log2: u32,
}

/// The first `bits` at `source`, and zeros after them. No byte that lies wholly past them is read.
///
/// # Safety
/// Those bytes are live.
#[inline(always)]
unsafe fn load_bits<const WORDS: usize>(source: GlobalPtr<u8>, bits: u32) -> [u32; WORDS] {
    // SAFETY: only those bytes are read, and as a vector only if that is whole and aligned.
    unsafe {
        if bits >= 32 * WORDS as u32 && source.address().is_multiple_of(4 * WORDS as u64) {
            return source.cast().read_constant();
        }
        let byte = |index: u32| match bits.saturating_sub(8 * index).min(8) {
            0 => 0,
            left => u32::from(source.add(index.into()).read_constant()) & ((1 << left) - 1),
        };
        from_fn(|word| (0..4).fold(0, |bits, at| bits | byte(4 * word as u32 + at) << (8 * at)))
    }
}

impl RepackParams {
    /// This thread's `WORDS` of the source, and its unit of the copy.
    ///
    /// # Safety
    /// The source is live.
    #[inline(always)]
    unsafe fn load_packed<const WORDS: usize>(
        &self,
    ) -> Option<([u32; WORDS], GlobalPtr<[u32; 4]>)> {
        let (line, unit, target) = self.share::<u8>()?;
        let element_bits = if self.element == ElementType::B1 { 1 } else { 4 };
        let per_unit = 32 * WORDS as u32 / element_bits;
        let bits = self.line_length.saturating_sub(unit * per_unit).min(per_unit) * element_bits;
        // SAFETY: `bits` stops at the end of the line, which is in the source.
        Some((
            unsafe { load_bits(line.add(u64::from(unit) * 4 * WORDS as u64), bits) },
            target.cast(),
        ))
    }
}

impl Kernel for RepackBits {
    type Params = RepackParams;
    type Shared = ();

    const TARGET: Target = Target::Sm75;
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 4;

    #[inline(always)]
    unsafe fn run(params: Param<'_, RepackParams>, _: SharedPtr<()>) {
        // SAFETY: the host passes a live source, and each thread has its own unit.
        unsafe {
            if let Some((words, target)) = params.load_packed() {
                target.write(words);
            }
        }
    }
}

impl Kernel for WidenNibbles {
    type Params = RepackParams;
    type Shared = ();

    const TARGET: Target = Target::Sm75;
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 4;

    #[inline(always)]
    unsafe fn run(params: Param<'_, RepackParams>, _: SharedPtr<()>) {
        // 8 times 0x1E is 0xF0: a sign bit times this fills the high nibble.
        let extension = if params.element == ElementType::S4 { 0x1E } else { 0 };
        let widen = |nibbles: u32| {
            let pairs = (nibbles | nibbles << 8) & 0x00FF_00FF;
            let bytes = (pairs | pairs << 4) & 0x0F0F_0F0F;
            bytes + (bytes & 0x0808_0808) * extension
        };
        // SAFETY: the host passes a live source, and each thread has its own unit.
        unsafe {
            if let Some((words, target)) = params.load_packed::<2>() {
                target.write(from_fn(|half| widen(words[half / 2] >> (half % 2 * 16) & 0xFFFF)));
            }
        }
    }
}

impl Kernel for CountBits {
    type Params = CountParams;
    type Shared = ();

    const TARGET: Target = Target::Sm75;
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 4;

    #[inline(always)]
    unsafe fn run(params: Param<'_, CountParams>, _: SharedPtr<()>) {
        const UNIT_BITS: u32 = 8 * UNIT_BYTES as u32;
        let (me, lanes) = (thread::thread_idx_x(), 1 << params.lanes_log2);
        let index =
            thread::block_idx_x() * (THREADS >> params.lanes_log2) + (me >> params.lanes_log2);
        let (matrix, line) = (index / params.pitch, index % params.pitch);
        let source = params.source.add(params.batch_strides.offset(matrix));
        let source = source.add(u64::from(line) * params.line_stride);
        let is_inside = index < params.total && line < params.lines_per_matrix;
        let (mut count, mut bit) = (0, me % lanes * UNIT_BITS);
        while is_inside && bit < params.line_bits {
            // SAFETY: these bits are in the line.
            let words =
                unsafe { load_bits::<4>(source.add((bit / 8).into()), params.line_bits - bit) };
            count += words.iter().map(|word| word.count_ones()).sum::<u32>();
            bit += lanes * UNIT_BITS;
        }
        for level in 0..params.lanes_log2 {
            count += warp::exchange(count, 1 << level);
        }
        if index < params.total && me % lanes == 0 {
            // SAFETY: each count has one thread.
            unsafe { params.counts.add(index.into()).write(count) };
        }
    }
}
