//! An epilogue's input or output, whose element type is known only at run time.

use super::Value;
use core::array::from_fn;
use falchion_arch::{GlobalPtr, Target, hint};
use falchion_epilogue::Position;
use falchion_numeric::ElementType;

/// A batch of matrices in global memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Tensor {
    /// Null for an input that is not read.
    pub(crate) base: GlobalPtr<u8>,
    /// In bytes: between matrices, rows and columns.
    pub(crate) strides: [u64; 3],
    /// One of the [`Value::STORED`] types.
    pub(crate) element: ElementType,
}

/// The runs of elements that a lane takes at once.
#[derive(Clone, Copy)]
pub(super) struct Runs<const RUNS: usize> {
    pub(super) first: Position,
    /// The rows and columns from there to each. They are constants, which makes addresses cheap.
    pub(super) offsets: [(u32, u32); RUNS],
    pub(super) is_inside: [bool; RUNS],
}

impl Tensor {
    #[inline(always)]
    fn pointers<const RUNS: usize>(&self, runs: &Runs<RUNS>) -> Pointers<RUNS> {
        let [batch_stride, row_stride, column_stride] = self.strides.map(hint::computed_here);
        let within =
            |(row, column)| u64::from(row) * row_stride + u64::from(column) * column_stride;
        let Position { batch, row, column, .. } = runs.first;
        let first = self.base.add(u64::from(batch) * batch_stride + within((row, column)));
        from_fn(|run| runs.is_inside[run].then_some(first.add(within(runs.offsets[run]))))
    }

    /// The `N` elements of each run, or zeros outside. All the loads are in flight together.
    ///
    /// # Safety
    /// If `N` is above 1, each run inside is one value repeated, or is contiguous and aligned.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn load<V: Value, const N: usize, const RUNS: usize>(
        &self,
        runs: &Runs<RUNS>,
        is_exact: bool,
    ) -> [[V; N]; RUNS] {
        // SAFETY: the caller's promise.
        unsafe {
            if self.base.address() == 0 {
                [[V::zeroed(); N]; RUNS]
            } else if N > 1 && self.strides[2] == 0 {
                V::load::<1, RUNS>(self.element, self.pointers(runs), is_exact)
                    .map(|[value]| [value; N])
            } else {
                V::load(self.element, self.pointers(runs), is_exact)
            }
        }
    }

    /// Starts fetching the line at one position into L2, if this is read at all.
    #[inline(always)]
    pub(super) fn prefetch(&self, first: Position) {
        let is_inside = [self.base.address() != 0];
        if let [Some(line)] = self.pointers(&Runs { first, offsets: [(0, 0)], is_inside }) {
            line.prefetch();
        }
    }

    /// The element at one position.
    ///
    /// # Safety
    /// It is inside the matrix.
    #[inline(always)]
    pub(super) unsafe fn get<V: Value>(&self, first: Position, is_exact: bool) -> V {
        // SAFETY: the caller's promise.
        unsafe {
            self.load::<V, 1, 1>(&Runs { first, offsets: [(0, 0)], is_inside: [true] }, is_exact)[0]
                [0]
        }
    }

    /// Rounds and stores the `values` of the runs inside.
    ///
    /// # Safety
    /// Those runs are contiguous and aligned, and no other thread stores to them.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn store<V: Value, const N: usize, const RUNS: usize>(
        &self,
        runs: &Runs<RUNS>,
        values: [[V; N]; RUNS],
        is_exact: bool,
        target: Target,
    ) {
        // SAFETY: the caller's promise.
        unsafe { V::store(self.element, self.pointers(runs), values, is_exact, target) }
    }
}

/// To each run that is inside the matrix.
pub(super) type Pointers<const RUNS: usize> = [Option<GlobalPtr<u8>>; RUNS];
