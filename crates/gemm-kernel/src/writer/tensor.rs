//! An epilogue's input or output, whose element type is known only at run time.

use super::{EpilogueOf, Output, StagingSlots, staged::write_vectors};
use core::array::from_fn;
use falchion_arch::{GlobalPtr, Target, hint};
use falchion_epilogue::{Position, Scalar};
use falchion_numeric::{ElementType, Float, bf16, half_t};

/// A batch of matrices in global memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Tensor {
    /// Null for an input that is not read.
    pub(crate) base: GlobalPtr<u8>,
    /// In bytes: between matrices, rows and columns.
    pub(crate) strides: [u64; 3],
    /// One of the [`Sum::STORED`] types.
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
    #[inline(always)]
    pub(super) unsafe fn load<S: Sum, const N: usize, const RUNS: usize>(
        &self,
        runs: &Runs<RUNS>,
    ) -> [[S; N]; RUNS] {
        // SAFETY: the caller's promise.
        unsafe {
            if self.base.address() == 0 {
                [[S::ZERO; N]; RUNS]
            } else if N > 1 && self.strides[2] == 0 {
                S::load::<1, RUNS>(self.element, self.pointers(runs)).map(|[value]| [value; N])
            } else {
                S::load(self.element, self.pointers(runs))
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
    pub(super) unsafe fn get<S: Sum>(&self, first: Position) -> S {
        // SAFETY: the caller's promise.
        unsafe { self.load::<S, 1, 1>(&Runs { first, offsets: [(0, 0)], is_inside: [true] })[0][0] }
    }

    /// Rounds and stores the `values` of the runs inside.
    ///
    /// # Safety
    /// Those runs are contiguous and aligned, and no other thread stores to them.
    #[inline(always)]
    pub(super) unsafe fn store<S: Sum, const N: usize, const RUNS: usize>(
        &self,
        runs: &Runs<RUNS>,
        values: [[S; N]; RUNS],
        target: Target,
    ) {
        // SAFETY: the caller's promise.
        unsafe { S::store(self.element, self.pointers(runs), values, target) }
    }
}

/// To each run that is inside the matrix.
type Pointers<const RUNS: usize> = [Option<GlobalPtr<u8>>; RUNS];

/// A type that sums are kept in, and how it moves to and from the types that it is stored as.
pub trait Sum: Scalar {
    /// The types that inputs and outputs may have.
    const STORED: &[ElementType];

    /// # Safety
    /// Each pointer leads to an aligned run of `element`s.
    unsafe fn load<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: Pointers<RUNS>,
    ) -> [[Self; N]; RUNS];

    /// # Safety
    /// As for `load`, and no other thread stores to them.
    unsafe fn store<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: Pointers<RUNS>,
        runs: [[Self; N]; RUNS],
        target: Target,
    );

    /// [`write_vectors`] with the longest runs that one instruction moves.
    ///
    /// # Safety
    /// As for that function.
    unsafe fn write_vectors<E: EpilogueOf<Self>>(
        output: &Output<E>,
        staging: StagingSlots<Self>,
        origin: Position,
        target: Target,
    );
}

#[inline(always)]
unsafe fn load_as<T: Float, S, const N: usize, const RUNS: usize>(
    at: Pointers<RUNS>,
    widen: impl Fn(T) -> S,
) -> [[S; N]; RUNS] {
    // SAFETY: the promise of `Sum::load`.
    let runs = at.map(|at| at.map_or([T::zeroed(); N], |at| unsafe { at.cast().read() }));
    runs.map(|run| run.map(&widen))
}

#[inline(always)]
unsafe fn store_as<T: Float, S: Copy, const N: usize, const RUNS: usize>(
    at: Pointers<RUNS>,
    runs: [[S; N]; RUNS],
    round: impl Fn(S) -> T,
) {
    // Rounding them all first leaves only the stores to be predicated.
    for (at, &run) in at.iter().zip(&runs.map(|run| run.map(&round))) {
        if let Some(at) = at {
            // SAFETY: the promise of `Sum::store`.
            unsafe { at.cast().write(run) };
        }
    }
}

impl Sum for f32 {
    const STORED: &[ElementType] = &[ElementType::F16, ElementType::Bf16, ElementType::F32];

    #[inline(always)]
    unsafe fn load<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: Pointers<RUNS>,
    ) -> [[f32; N]; RUNS] {
        // SAFETY: the caller's promise.
        unsafe {
            match element {
                ElementType::F16 => load_as(at, half_t::as_f32),
                ElementType::Bf16 => load_as(at, bf16::as_f32),
                _ => load_as(at, f32::as_f32),
            }
        }
    }

    #[inline(always)]
    unsafe fn store<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: Pointers<RUNS>,
        runs: [[f32; N]; RUNS],
        target: Target,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match element {
                ElementType::F16 => store_as(at, runs, half_t::round_from),
                // Turing has no instruction for it, so there it is rounded in software.
                ElementType::Bf16 if target == Target::Sm75 => store_as(at, runs, bf16::from_f32),
                ElementType::Bf16 => store_as(at, runs, bf16::round_from),
                _ => store_as(at, runs, f32::round_from),
            }
        }
    }

    #[inline(always)]
    unsafe fn write_vectors<E: EpilogueOf<f32>>(
        output: &Output<E>,
        staging: StagingSlots<f32>,
        origin: Position,
        target: Target,
    ) {
        // SAFETY: the caller's promise.
        unsafe { write_vectors::<f32, E, 4, 8>(output, staging, origin, target) }
    }
}

impl Sum for f64 {
    const STORED: &[ElementType] = &[ElementType::F64];

    #[inline(always)]
    unsafe fn load<const N: usize, const RUNS: usize>(
        _: ElementType,
        at: Pointers<RUNS>,
    ) -> [[f64; N]; RUNS] {
        // SAFETY: the caller's promise.
        unsafe { load_as(at, f64::as_f64) }
    }

    #[inline(always)]
    unsafe fn store<const N: usize, const RUNS: usize>(
        _: ElementType,
        at: Pointers<RUNS>,
        runs: [[f64; N]; RUNS],
        _: Target,
    ) {
        // SAFETY: the caller's promise.
        unsafe { store_as(at, runs, f64::as_f64) }
    }

    #[inline(always)]
    unsafe fn write_vectors<E: EpilogueOf<f64>>(
        output: &Output<E>,
        staging: StagingSlots<f64>,
        origin: Position,
        target: Target,
    ) {
        // SAFETY: the caller's promise.
        unsafe { write_vectors::<f64, E, 2, 4>(output, staging, origin, target) }
    }
}
