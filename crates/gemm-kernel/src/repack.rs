//! Copies an operand that a main loop cannot read where it lies.

use core::{array::from_fn, num::NonZeroU32};
use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, thread};

/// The elements of one store.
pub(crate) const VECTOR: usize = 8;

/// Gathers 16-bit elements at any strides and address into aligned, contiguous lines.
#[derive(Debug)]
pub struct Repack;

/// The parameters of [`Repack`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RepackParams {
    pub(crate) source: GlobalPtr<u16>,
    pub(crate) target: GlobalPtr<[u16; VECTOR]>,
    /// Of the source, in elements: between matrices, lines, and elements of a line.
    pub(crate) strides: [u64; 3],
    pub(crate) line_length: u32,
    pub(crate) vectors_per_line: NonZeroU32,
    pub(crate) lines_per_matrix: NonZeroU32,
    pub(crate) vectors: u32,
}

impl Kernel for Repack {
    type Params = RepackParams;
    type Shared = ();

    const TARGET: Target = Target::Sm75;
    const THREADS: u32 = 256;
    const BLOCKS_PER_SM: u32 = 4;

    #[inline(always)]
    unsafe fn run(params: Param<'_, RepackParams>, _: SharedPtr<()>) {
        let index = thread::block_idx_x() * Self::THREADS + thread::thread_idx_x();
        if index >= params.vectors {
            return;
        }
        let (line, vector) = (index / params.vectors_per_line, index % params.vectors_per_line);
        let (matrix, line) = (line / params.lines_per_matrix, line % params.lines_per_matrix);
        let [matrix_stride, line_stride, stride] = params.strides;
        let line =
            params.source.add(u64::from(matrix) * matrix_stride + u64::from(line) * line_stride);
        // Padding repeats the last element, which spares a branch; nothing reads it.
        let element = |i| (vector * VECTOR as u32 + i as u32).min(params.line_length - 1);
        // SAFETY: these elements are inside the source, and each thread has its own vector.
        unsafe {
            let elements = from_fn(|i| line.add(u64::from(element(i)) * stride).read());
            params.target.add(index.into()).write(elements);
        }
    }
}
