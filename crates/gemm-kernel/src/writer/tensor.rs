//! An epilogue's input or output, whose element type is known only at run time.

use falchion_arch::GlobalPtr;
use falchion_epilogue::Position;
use falchion_numeric::{ElementType, Float, bf16, half_t};

/// A batch of matrices in global memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Tensor {
    /// Null for an input that is not read.
    pub(crate) base: GlobalPtr<u8>,
    /// In bytes: between matrices, rows and columns.
    pub(crate) strides: [u64; 3],
    pub(crate) element: ElementType,
}

impl Tensor {
    #[inline(always)]
    fn at<T>(&self, at: Position) -> GlobalPtr<T> {
        let [batch, row, column] = self.strides;
        let matrix = self.base.add(u64::from(at.batch) * batch);
        matrix.add(u64::from(at.row) * row + u64::from(at.column) * column).cast()
    }

    /// The run of `N` elements at each position. All the loads are in flight together.
    ///
    /// # Safety
    /// Each run is in bounds, and contiguous and aligned if `N` is above 1.
    #[inline(always)]
    pub(super) unsafe fn load<const N: usize, const RUNS: usize>(
        &self,
        at: [Position; RUNS],
    ) -> [[f32; N]; RUNS] {
        // SAFETY: the caller's promise.
        unsafe {
            match self.element {
                _ if self.base.address() == 0 => [[0.0; N]; RUNS],
                ElementType::F16 => self.load_as::<half_t, N, RUNS>(at),
                ElementType::Bf16 => self.load_as::<bf16, N, RUNS>(at),
                _ => self.load_as::<f32, N, RUNS>(at),
            }
        }
    }

    /// Rounds and stores the run at each position that is there.
    ///
    /// # Safety
    /// As for [`load`](Self::load), and no other thread stores to those runs.
    #[inline(always)]
    pub(super) unsafe fn store<const N: usize, const RUNS: usize>(
        &self,
        at: [Option<Position>; RUNS],
        runs: [[f32; N]; RUNS],
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.element {
                ElementType::F16 => self.store_as::<half_t, N, RUNS>(at, runs),
                ElementType::Bf16 => self.store_as::<bf16, N, RUNS>(at, runs),
                _ => self.store_as::<f32, N, RUNS>(at, runs),
            }
        }
    }

    #[inline(always)]
    unsafe fn load_as<T: Float, const N: usize, const RUNS: usize>(
        &self,
        at: [Position; RUNS],
    ) -> [[f32; N]; RUNS] {
        // SAFETY: the caller's promise.
        let runs = at.map(|at| unsafe { self.at::<[T; N]>(at).read() });
        runs.map(|run| run.map(T::as_f32))
    }

    #[inline(always)]
    unsafe fn store_as<T: Float, const N: usize, const RUNS: usize>(
        &self,
        at: [Option<Position>; RUNS],
        runs: [[f32; N]; RUNS],
    ) {
        for index in 0..RUNS {
            if let Some(at) = at[index] {
                // SAFETY: the caller's promise.
                unsafe { self.at(at).write(runs[index].map(T::round_from)) };
            }
        }
    }
}
