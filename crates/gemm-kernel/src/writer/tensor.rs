//! An epilogue's input or output, whose element type is known only at run time.

use super::{EpilogueOf, Output, StagingSlots, staged::write_runs};
use core::array::from_fn;
use falchion_arch::{GlobalPtr, Target};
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

impl Tensor {
    #[inline(always)]
    fn at(&self, at: Position) -> GlobalPtr<u8> {
        let [batch, row, column] = self.strides;
        let matrix = self.base.add(u64::from(at.batch) * batch);
        matrix.add(u64::from(at.row) * row + u64::from(at.column) * column)
    }

    /// The run of `N` elements at each position. All the loads are in flight together.
    ///
    /// # Safety
    /// Each run is in bounds, and if `N` is above 1 is one value, or contiguous and aligned.
    #[inline(always)]
    pub(super) unsafe fn load<S: Sum, const N: usize, const RUNS: usize>(
        &self,
        at: [Position; RUNS],
    ) -> [[S; N]; RUNS] {
        if self.base.address() == 0 {
            return [[S::ZERO; N]; RUNS];
        }
        let runs = at.map(|at| self.at(at));
        // SAFETY: the caller's promise.
        unsafe {
            if N > 1 && self.strides[2] == 0 {
                S::load::<1, RUNS>(self.element, runs).map(|[value]| [value; N])
            } else {
                S::load(self.element, runs)
            }
        }
    }

    /// Rounds and stores each run that `is_wanted`.
    ///
    /// # Safety
    /// Those runs are in bounds, contiguous and aligned, and no other thread stores to them.
    #[inline(always)]
    pub(super) unsafe fn store<S: Sum, const N: usize, const RUNS: usize>(
        &self,
        at: [Position; RUNS],
        is_wanted: [bool; RUNS],
        runs: [[S; N]; RUNS],
        target: Target,
    ) {
        let at = from_fn(|run| is_wanted[run].then_some(self.at(at[run])));
        // SAFETY: the caller's promise.
        unsafe { S::store(self.element, at, runs, target) }
    }
}

/// A type that sums are kept in, and how it moves to and from the types that it is stored as.
pub trait Sum: Scalar {
    /// The types that inputs and outputs may have.
    const STORED: &[ElementType];

    /// # Safety
    /// Each pointer leads to an aligned run of `element`s.
    unsafe fn load<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: [GlobalPtr<u8>; RUNS],
    ) -> [[Self; N]; RUNS];

    /// # Safety
    /// As for `load`, and no other thread stores to them.
    unsafe fn store<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: [Option<GlobalPtr<u8>>; RUNS],
        runs: [[Self; N]; RUNS],
        target: Target,
    );

    /// [`write_runs`] with the longest runs that one instruction moves.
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
    at: [GlobalPtr<u8>; RUNS],
    widen: impl Fn(T) -> S,
) -> [[S; N]; RUNS] {
    // SAFETY: the promise of `Sum::load`.
    at.map(|at| unsafe { at.cast::<[T; N]>().read() }).map(|run| run.map(&widen))
}

#[inline(always)]
unsafe fn store_as<T: Float, S: Copy, const N: usize, const RUNS: usize>(
    at: [Option<GlobalPtr<u8>>; RUNS],
    runs: [[S; N]; RUNS],
    round: impl Fn(S) -> T,
) {
    for (at, run) in at.iter().zip(&runs) {
        if let Some(at) = at {
            // SAFETY: the promise of `Sum::store`.
            unsafe { at.cast().write(run.map(&round)) };
        }
    }
}

impl Sum for f32 {
    const STORED: &[ElementType] = &[ElementType::F16, ElementType::Bf16, ElementType::F32];

    #[inline(always)]
    unsafe fn load<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: [GlobalPtr<u8>; RUNS],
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
        at: [Option<GlobalPtr<u8>>; RUNS],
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
        unsafe { write_runs::<f32, E, 4, 2>(output, staging, origin, target) }
    }
}

impl Sum for f64 {
    const STORED: &[ElementType] = &[ElementType::F64];

    #[inline(always)]
    unsafe fn load<const N: usize, const RUNS: usize>(
        _: ElementType,
        at: [GlobalPtr<u8>; RUNS],
    ) -> [[f64; N]; RUNS] {
        // SAFETY: the caller's promise.
        unsafe { load_as(at, f64::as_f64) }
    }

    #[inline(always)]
    unsafe fn store<const N: usize, const RUNS: usize>(
        _: ElementType,
        at: [Option<GlobalPtr<u8>>; RUNS],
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
        unsafe { write_runs::<f64, E, 2, 2>(output, staging, origin, target) }
    }
}
