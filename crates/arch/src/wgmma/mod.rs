//! Matrix multiplication by a whole warpgroup, with B in shared memory. Needs sm_90a.
//!
//! One instruction adds the product of 64 rows of A and N columns of B, over 32 bytes of k, to an
//! [`Accumulator`]; with a sparse A it covers 64 bytes. It runs while the threads go on, so an
//! [`InFlight`] guard holds the accumulator until it has been waited for. All 128 threads must reach
//! each call together.
//!
//! | A and B | Sums | [`Major::Mn`] | Sparse A |
//! |---|---|---|---|
//! | `half_t` or `bf16` | `f32` | yes | yes |
//! | `tf32` | `f32` | | |
//! | `e4m3`, `e5m2`, mixed | `f32`, of which only 14 bits are kept | | yes |
//! | `i8`, `u8`, mixed | `i32`, which wraps | | yes |
//! | `bin1` | `i32`: the bits that are set in both | | |

mod descriptor;
#[cfg(not(target_arch = "nvptx64"))]
mod model;
mod narrow;
mod table;

pub use descriptor::{Descriptor, Major};
pub use narrow::{FirstColumns, column_step};

use crate::{hint, sparse, tensor_core::Packed};
use bytemuck::{Pod, Zeroable};
use falchion_numeric::{TypeTraits, bf16, bin1, by_target, e4m3, e5m2, half_t, tf32};

/// The rows of an accumulator.
pub const ROWS: u32 = 64;

/// The row and column of the sum that a warpgroup's `thread` holds in this `register`.
#[inline(always)]
pub const fn accumulator_position(thread: u32, register: u32) -> (u32, u32) {
    let (row, column) = crate::matrix::fragment_position(thread % 32);
    (thread / 32 * 16 + register / 2 % 2 * 8 + row, register / 4 * 8 + register % 2 + column)
}

/// The row, and the first of the four bytes of k, that a warpgroup's `thread` holds in this
/// `register` of a [`Left::Registers`].
#[inline(always)]
pub const fn a_position(thread: u32, register: u32) -> (u32, u32) {
    (thread / 32 * 16 + register % 2 * 8 + thread % 32 / 4, register / 2 * 16 + thread % 4 * 4)
}

/// A type that wgmma multiplies.
pub trait InputType: TypeTraits + Packed + sealed::Modelled<<Self as InputType>::Sum> {
    /// The type of its sums.
    type Sum: Pod;
    /// What it has in common with the types that it can be multiplied by.
    type Family;
}

mod sealed {
    pub trait Modelled<S> {
        #[cfg(not(target_arch = "nvptx64"))]
        const MODEL: super::model::Arithmetic<S>;
    }
}

macro_rules! operands {
    ($($($type:ty),+: $family:ty, $sum:ty, $model:ident;)*) => {$($(
        impl InputType for $type {
            type Sum = $sum;
            type Family = $family;
        }

        impl sealed::Modelled<$sum> for $type {
            #[cfg(not(target_arch = "nvptx64"))]
            const MODEL: model::Arithmetic<$sum> = model::Arithmetic::$model::<Self>();
        }
    )+)*};
}

operands! {
    half_t: half_t, f32, products;
    bf16: bf16, f32, products;
    tf32: tf32, f32, products;
    e4m3, e5m2: e4m3, f32, short_products;
    i8, u8: i8, i32, products;
    bin1: bin1, i32, common_bits;
}

/// The A of one instruction.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Left {
    /// In shared memory.
    Shared(Descriptor),
    /// In each thread's registers, at their [`a_position`].
    Registers([u32; 4]),
    /// In registers, with each warp holding its 16 rows.
    Sparse(sparse::Fragment),
}

impl Left {
    /// How many [slices](Descriptor::slice) of B it meets.
    #[inline(always)]
    const fn slices(self) -> u32 {
        if matches!(self, Self::Sparse(_)) { 2 } else { 1 }
    }
}

/// An accumulator's number of columns, as a type.
#[derive(Debug)]
pub struct Columns<const N: usize>;

/// The [`Columns`] that have an instruction.
#[diagnostic::on_unimplemented(message = "wgmma is wrapped for multiples of 32 up to 256 columns")]
pub trait Width: table::Instruction {}

/// One thread's part of 64 rows of sums.
#[repr(transparent)]
pub struct Accumulator<W: Width, S: Pod = f32>(W::Registers<S>);

impl<W: Width, S: Pod> Accumulator<W, S> {
    /// All zeros.
    #[inline(always)]
    pub fn zero() -> Self {
        Self(Zeroable::zeroed())
    }

    /// The thread's sums, each at its [`accumulator_position`].
    #[inline(always)]
    pub fn registers(&self) -> &[S] {
        self.0.as_ref()
    }

    /// The same, to change.
    #[inline(always)]
    pub fn registers_mut(&mut self) -> &mut [S] {
        self.0.as_mut()
    }

    /// Hands the sums to the tensor cores.
    #[inline(always)]
    #[track_caller]
    pub fn begin(&mut self) -> InFlight<'_, W, S> {
        // The compiler cannot see that the fence and the wait concern these registers.
        hint::pin(self.0.as_mut());
        InFlight {
            #[cfg(not(target_arch = "nvptx64"))]
            model: model::begin(self.registers()),
            sums: &mut self.0,
        }
    }
}

/// An [`Accumulator`] that the tensor cores may be writing. Dropping it waits for them.
pub struct InFlight<'a, W: Width, S: Pod = f32> {
    sums: &'a mut W::Registers<S>,
    #[cfg(not(target_arch = "nvptx64"))]
    model: model::Handle<S>,
}

impl<W: Width, S: Pod> InFlight<'_, W, S> {
    /// Starts one group of instructions, one for each of `a`. They meet consecutive slices of B from
    /// `b` on. Their sum replaces the accumulator unless `accumulate` is set.
    ///
    /// The majors and the kinds of [`Left`] must be known at compile time, or the assembler
    /// serialises the instructions.
    ///
    /// # Safety
    /// The operands in shared memory are written, and visible to every thread, and stay unchanged
    /// until a wait has covered this group. The guard is not leaked.
    ///
    /// If A is in registers, the next wait is for every group. Before CUDA 13.3 the assembler may
    /// reuse those registers too early after any other.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn multiply<A, B>(&mut self, a: &[Left], b: Descriptor, accumulate: bool)
    where
        A: InputType<Sum = S>,
        B: InputType<Sum = S, Family = A::Family>,
    {
        let operands = (0..).zip(a).map(|(index, &a)| (a, b.slice(index * a.slices())));
        by_target! {
            gpu: {
                ptx!("wgmma.fence.sync.aligned;");
                for (index, (a, b)) in operands.enumerate() {
                    W::issue::<A, B>(self.sums, a, b, accumulate || index > 0);
                }
                ptx!("wgmma.commit_group.sync.aligned;");
            },
            cpu: model::multiply::<A, B>(&self.model, operands.collect(), None, accumulate),
        }
    }

    /// As [`multiply`](Self::multiply) across a whole row of `a` and `b`, which have 8 or 16 bits, for
    /// only its first `columns`. The other sums stay as they are.
    ///
    /// # Safety
    /// As for `multiply`. The accumulator has the `columns`, which are a multiple of the type's
    /// [`column_step`].
    #[inline(always)]
    #[track_caller]
    pub unsafe fn multiply_first<A, B, const COLUMNS: u32>(
        &mut self,
        columns: FirstColumns<COLUMNS>,
        [a, b]: [Descriptor; 2],
        accumulate: bool,
    ) where
        A: InputType<Sum = S>,
        B: InputType<Sum = S, Family = A::Family>,
    {
        by_target! {
            gpu: {
                let _ = columns;
                let (sums, both) = (bytemuck::cast_slice_mut(self.sums.as_mut()), [a, b]);
                ptx!("wgmma.fence.sync.aligned;");
                match (a.major, b.major) {
                    (Major::K, Major::K) => narrow::issue::<A, B, COLUMNS, 0, 0>(sums, both, accumulate),
                    (Major::K, Major::Mn) => narrow::issue::<A, B, COLUMNS, 0, 1>(sums, both, accumulate),
                    (Major::Mn, Major::K) => narrow::issue::<A, B, COLUMNS, 1, 0>(sums, both, accumulate),
                    (Major::Mn, Major::Mn) => narrow::issue::<A, B, COLUMNS, 1, 1>(sums, both, accumulate),
                }
                ptx!("wgmma.commit_group.sync.aligned;");
            },
            cpu: {
                let operands = (0..).zip(a.slices()).map(|(index, a)| (a, b.slice(index)));
                model::multiply::<A, B>(&self.model, operands.collect(), Some(columns.count()), accumulate)
            },
        }
    }

    /// As [`multiply_first`](Self::multiply_first), for 16-bit operands with k contiguous, of which A is in
    /// [registers](Left::Registers).
    ///
    /// # Safety
    /// As for `multiply_first`.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn multiply_first_held<T: InputType<Sum = S>, const COLUMNS: u32>(
        &mut self,
        columns: FirstColumns<COLUMNS>,
        a: &[[u32; 4]; Descriptor::SLICES as usize],
        b: Descriptor,
        accumulate: bool,
    ) {
        by_target! {
            gpu: {
                let _ = columns;
                ptx!("wgmma.fence.sync.aligned;");
                narrow::issue_held::<T, COLUMNS>(bytemuck::cast_slice_mut(self.sums.as_mut()), a, b, accumulate);
                ptx!("wgmma.commit_group.sync.aligned;");
            },
            cpu: {
                let operands = (0..).zip(a).map(|(index, &a)| (Left::Registers(a), b.slice(index)));
                model::multiply::<T, T>(&self.model, operands.collect(), Some(columns.count()), accumulate)
            },
        }
    }

    /// Blocks until all but the latest `PENDING` groups are done with their operands.
    #[inline(always)]
    #[track_caller]
    pub fn wait<const PENDING: usize>(&mut self) {
        by_target! {
            gpu: ptx!("wgmma.wait_group.sync.aligned {};", const PENDING),
            cpu: model::wait(PENDING),
        }
    }

    /// Waits for every group, and gives the accumulator back.
    #[inline(always)]
    #[track_caller]
    pub fn finish(self) {
        by_target! {
            gpu: drop(self),
            cpu: {
                // Waiting here, not in the destructor, lets a fault name the caller's line.
                let mut guard = self;
                guard.wait::<0>();
                model::collect(&mut guard.model, guard.sums.as_mut());
            },
        }
    }
}

impl<W: Width, S: Pod> Drop for InFlight<'_, W, S> {
    #[inline(always)]
    fn drop(&mut self) {
        by_target! {
            gpu: {
                self.wait::<0>();
                hint::pin(self.sums.as_mut());
            },
            cpu: if self.model.is_some() && !std::thread::panicking() {
                self.wait::<0>();
                model::collect(&mut self.model, self.sums.as_mut());
            },
        }
    }
}
