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
    pub(crate) base: GlobalPtr<u8>,
    /// In bytes: between matrices, rows and columns.
    pub(crate) strides: [u64; 3],
    /// One of the [`Value::STORED`] types.
    pub(crate) element: ElementType,
    /// Its size, or zero for an input that is not read.
    pub(crate) element_bytes: u32,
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
    pub(crate) const UNREAD: Self = Self {
        base: GlobalPtr::new(0),
        strides: [0; 3],
        element: ElementType::F32,
        element_bytes: 0,
    };

    #[inline(always)]
    fn pointers<const RUNS: usize>(&self, runs: &Runs<RUNS>) -> Pointers<RUNS> {
        let [batch_stride, row_stride, column_stride] = self.strides.map(hint::computed_here);
        let within =
            |(row, column)| u64::from(row) * row_stride + u64::from(column) * column_stride;
        let Position { batch, row, column, .. } = runs.first;
        let first = self.base.add(u64::from(batch) * batch_stride + within((row, column)));
        from_fn(|run| runs.is_inside[run].then_some(first.add(within(runs.offsets[run]))))
    }

    #[inline(always)]
    pub(crate) fn pointer(&self, first: Position) -> GlobalPtr<u8> {
        self.pointers(&Runs { first, offsets: [(0, 0)], is_inside: [true] })[0].unwrap_or(self.base)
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
            if self.element_bytes == 0 {
                [[V::zeroed(); N]; RUNS]
            } else if N > 1 && self.strides[2] == 0 {
                V::load::<1, RUNS>(self.element, self.pointers(runs), is_exact)
                    .map(|[value]| [value; N])
            } else {
                V::load(self.element, self.pointers(runs), is_exact)
            }
        }
    }

    /// Starts fetching the element at one position, if this is read at all: into L1 if it `is_near`,
    /// and otherwise its whole line into L2.
    #[inline(always)]
    pub(super) fn prefetch(&self, first: Position, is_near: bool) {
        match self.element_bytes {
            0 => {}
            _ if is_near => self.pointer(first).prefetch_near(),
            _ => self.pointer(first).prefetch(),
        }
    }

    /// The elements in these `columns` of the row at `first`.
    ///
    /// # Safety
    /// They are inside the matrix.
    #[inline(always)]
    pub(super) unsafe fn gather<V: Value, const N: usize>(
        &self,
        first: Position,
        columns: [u32; N],
        is_exact: bool,
    ) -> [V; N] {
        let row = self.pointer(Position::new(first.batch, first.row, 0));
        let at = columns.map(|column| Some(row.add(u64::from(column) * self.strides[2])));
        match self.element_bytes {
            0 => [V::zeroed(); N],
            // SAFETY: the caller's promise.
            _ => unsafe { V::load::<1, N>(self.element, at, is_exact) }.map(|[value]| value),
        }
    }

    /// The element at one position.
    ///
    /// # Safety
    /// It is inside the matrix.
    #[inline(always)]
    pub(crate) unsafe fn get<V: Value>(&self, first: Position, is_exact: bool) -> V {
        // SAFETY: the caller's promise.
        unsafe {
            self.load::<V, 1, 1>(&Runs { first, offsets: [(0, 0)], is_inside: [true] }, is_exact)[0]
                [0]
        }
    }

    /// Rounds and stores the element at one position.
    ///
    /// # Safety
    /// It is inside the matrix, and no other thread stores to it.
    #[inline(always)]
    pub(crate) unsafe fn set<V: Value>(
        &self,
        at: Position,
        value: V,
        is_exact: bool,
        target: Target,
    ) {
        // SAFETY: one element inside the matrix is a contiguous and aligned run.
        unsafe { V::store(self.element, [Some(self.pointer(at))], [[value]], is_exact, target) }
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
