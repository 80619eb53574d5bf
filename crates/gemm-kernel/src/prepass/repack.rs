//! Copies an operand that a kernel cannot read where it lies.

use crate::{batch::BatchStrides, view::UNIT_BYTES};
use bytemuck::Pod;
use core::{array::from_fn, marker::PhantomData, num::NonZeroU32};
use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, grid, thread};
use falchion_numeric::ElementType;

pub(crate) const THREADS: u32 = 256;

/// Gathers elements as wide as `T`, at any strides and address, into aligned and contiguous lines
/// that are padded with zeros. Each thread stores a unit of `N` elements.
#[derive(Debug)]
pub struct Repack<T, const N: usize, const STARTS_EARLY: bool = false>(PhantomData<T>);

/// The parameters of [`Repack`], and of its kin for packed elements.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RepackParams {
    pub(crate) source: GlobalPtr<u8>,
    pub(crate) target: GlobalPtr<u8>,
    /// Of the source, in elements or packed bytes: between matrices, lines, and elements of a line.
    pub(crate) batch_strides: BatchStrides,
    pub(crate) strides: [u64; 2],
    pub(crate) line_length: u32,
    pub(crate) units_per_line: NonZeroU32,
    pub(crate) lines_per_matrix: NonZeroU32,
    pub(crate) units: u32,
    /// Whether the source runs across the lines, so that neighbouring threads should too.
    pub(crate) transposes: bool,
    pub(crate) element: ElementType,
    /// For [`Gather`](super::Gather), the source's element at each place of a line, and how many it has.
    pub(crate) order: GlobalPtr<u32>,
    pub(crate) source_columns: u32,
}

impl RepackParams {
    /// This thread's line of the source, which unit of that it copies, and where that goes.
    #[inline(always)]
    pub(crate) fn share<T>(&self) -> Option<(GlobalPtr<T>, u32, GlobalPtr<[u8; UNIT_BYTES]>)> {
        let index = thread::block_idx_x() * THREADS + thread::thread_idx_x();
        if index >= self.units {
            return None;
        }
        let (units, lines) = (self.units_per_line, self.lines_per_matrix);
        let (fast, slow) = if self.transposes { (lines, units) } else { (units, lines) };
        let (matrix, along_slow, along_fast) =
            (index / fast / slow, index / fast % slow, index % fast);
        let (line, unit) =
            if self.transposes { (along_fast, along_slow) } else { (along_slow, along_fast) };

        let [line_stride, _] = self.strides;
        let source = self
            .source
            .cast::<T>()
            .add(self.batch_strides.offset(matrix) + u64::from(line) * line_stride);
        let target =
            self.target.cast().add(((matrix * lines.get() + line) * units.get() + unit).into());
        Some((source, unit, target))
    }
}

impl<T: Pod, const N: usize, const STARTS_EARLY: bool> Kernel for Repack<T, N, STARTS_EARLY> {
    type Params = RepackParams;
    type Shared = ();

    const TARGET: Target = if STARTS_EARLY { Target::Sm90 } else { Target::Sm75 };
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 4;
    const STARTS_EARLY: bool = STARTS_EARLY;

    #[inline(always)]
    unsafe fn run(params: Param<'_, RepackParams>, _: SharedPtr<()>) {
        const { assert!(N * size_of::<T>() == UNIT_BYTES, "a unit has 16 bytes") };
        let share = params.share::<T>();
        if STARTS_EARLY {
            grid::let_next_start();
            grid::wait_for_previous();
        }
        let Some((source, unit, target)) = share else { return };
        let stride = params.strides[1];
        let places: [u32; N] = from_fn(|i| unit * N as u32 + i as u32);
        // SAFETY: these elements are inside the source, and each thread has its own unit.
        unsafe {
            // Loading the last element again for the padding keeps the loads free of branches.
            let loaded = places
                .map(|at| source.add(u64::from(at.min(params.line_length - 1)) * stride).read());
            target.cast().write(from_fn::<T, N, _>(|i| {
                if places[i] < params.line_length { loaded[i] } else { T::zeroed() }
            }));
        }
    }
}
