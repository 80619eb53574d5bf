//! An epilogue's input or output, whose element type is known only at run time.

use crate::{
    batch::BatchStrides,
    value::{Pointers, Value, as_fp8, store_as},
    view::View,
};
use core::array::from_fn;
use falchion_arch::{GlobalPtr, Target, hint};
use falchion_epilogue::{Epilogue, Position};
use falchion_numeric::ElementType;

/// A batch of matrices in global memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Tensor {
    base: GlobalPtr<u8>,
    /// In bytes: between matrices, and between rows and columns.
    batch_strides: BatchStrides,
    strides: [u64; 2],
    /// One of the [`Value::STORED`] types, or for an output perhaps an 8-bit float.
    pub(crate) element: ElementType,
    /// Its size, or zero for an input that is not read.
    element_bytes: u32,
}

/// The runs of elements that a lane takes at once.
#[derive(Clone, Copy)]
pub(crate) struct Runs<const RUNS: usize> {
    pub(crate) first: Position,
    /// The rows and columns from there to each. They are constants, which makes addresses cheap.
    pub(crate) offsets: [(u32, u32); RUNS],
    pub(crate) is_inside: [bool; RUNS],
}

impl Tensor {
    pub(crate) const UNREAD: Self = Self {
        base: GlobalPtr::new(0),
        batch_strides: BatchStrides::even(0),
        strides: [0; 2],
        element: ElementType::F32,
        element_bytes: 0,
    };

    #[inline]
    pub(crate) fn of(view: &View) -> Self {
        let [_, row, column] = view.byte_strides();
        Self {
            base: GlobalPtr::new(view.address),
            batch_strides: view.batch_bytes(),
            strides: [row, column],
            element: view.element,
            element_bytes: view.element_bytes() as u32,
        }
    }

    #[inline(always)]
    pub(crate) fn is_read(&self) -> bool {
        self.element_bytes != 0
    }

    #[inline(always)]
    pub(crate) fn pointers<const RUNS: usize>(&self, runs: &Runs<RUNS>) -> Pointers<RUNS> {
        let [row_stride, column_stride] = self.strides.map(hint::computed_here);
        let within =
            |(row, column)| u64::from(row) * row_stride + u64::from(column) * column_stride;
        let Position { batch, row, column, .. } = runs.first;
        let first = self.base.add(self.batch_strides.offset(batch) + within((row, column)));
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
    pub(crate) unsafe fn load<V: Value, const N: usize, const RUNS: usize>(
        &self,
        runs: &Runs<RUNS>,
        is_exact: bool,
    ) -> [[V; N]; RUNS] {
        // SAFETY: only runs inside are loaded, and as a whole only if they are contiguous.
        unsafe {
            if !self.is_read() {
                [[V::zeroed(); N]; RUNS]
            } else if N > 1 && self.strides[1] == 0 {
                V::load::<1, RUNS>(self.element, self.pointers(runs), is_exact)
                    .map(|[value]| [value; N])
            } else {
                V::load(self.element, self.pointers(runs), is_exact)
            }
        }
    }

    /// The elements of a vector at these `indices` from `first` on, or zeros where there is none.
    ///
    /// # Safety
    /// They are inside the matrix, which does not vary along both its rows and its columns.
    #[inline(always)]
    pub(super) unsafe fn gather<V: Value, const N: usize>(
        &self,
        first: Position,
        indices: [Option<u32>; N],
        is_exact: bool,
    ) -> [V; N] {
        let (first, stride) = (self.pointer(first), self.strides[0] | self.strides[1]);
        let at = indices.map(|index| index.map(|index| first.add(u64::from(index) * stride)));
        // SAFETY: one element inside the matrix is a contiguous and aligned run.
        unsafe { V::load::<1, N>(self.element, at, is_exact) }.map(|[value]| value)
    }

    /// The element at one position.
    ///
    /// # Safety
    /// It is inside the matrix.
    #[inline(always)]
    pub(crate) unsafe fn get<V: Value>(&self, first: Position, is_exact: bool) -> V {
        // SAFETY: one element inside the matrix is a contiguous and aligned run.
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
    pub(super) unsafe fn store<E: Epilogue, V: Value, const N: usize, const RUNS: usize>(
        &self,
        runs: &Runs<RUNS>,
        values: [[V; N]; RUNS],
        is_exact: bool,
        target: Target,
    ) {
        // SAFETY: the requirements are the same.
        unsafe { self.store_at::<E, V, N, RUNS>(self.pointers(runs), values, is_exact, target) }
    }

    /// The same, given the [`pointers`](Self::pointers) of the runs.
    ///
    /// # Safety
    /// As for [`store`](Self::store).
    #[inline(always)]
    pub(super) unsafe fn store_at<E: Epilogue, V: Value, const N: usize, const RUNS: usize>(
        &self,
        at: Pointers<RUNS>,
        values: [[V; N]; RUNS],
        is_exact: bool,
        target: Target,
    ) {
        let element = self.element;
        // SAFETY: only runs inside are stored, each as a type of the element's size.
        unsafe {
            if const { E::STORES_FP8 } && matches!(element, ElementType::E4m3 | ElementType::E5m2) {
                store_as(at, values, |value| as_fp8(value, element, target));
            } else {
                V::store(element, at, values, is_exact, target);
            }
        }
    }
}
