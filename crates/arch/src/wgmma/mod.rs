//! Matrix multiplication by a whole warpgroup, from operands in shared memory. Needs sm_90a.
//!
//! One instruction adds the product of 64 rows of A and N columns of B, over 32 bytes of k,
//! to an [`Accumulator`]. It runs while
//! the threads go on, so an [`InFlight`] guard holds the accumulator until it has been waited for.
//! All 128 threads must reach each call together.

mod descriptor;
#[cfg(not(target_arch = "nvptx64"))]
mod model;

pub use descriptor::{Descriptor, Major};

use bytemuck::Zeroable;
use falchion_numeric::{Float, bf16, by_target, half_t, tf32};

/// The rows of an accumulator.
pub const ROWS: u32 = 64;

/// The row and column of the sum that a warpgroup's `thread` holds in this `register`.
#[inline(always)]
pub const fn accumulator_position(thread: u32, register: u32) -> (u32, u32) {
    let (row, column) = crate::matrix::fragment_position(thread % 32);
    (thread / 32 * 16 + register / 2 % 2 * 8 + row, register / 4 * 8 + register % 2 + column)
}

/// A type that wgmma multiplies. Only the 16-bit ones may be [`Major::Mn`].
pub trait Operand: Float {}

impl Operand for half_t {}
impl Operand for bf16 {}
impl Operand for tf32 {}

/// An accumulator's number of columns, as a type.
#[derive(Debug)]
pub struct Columns<const N: usize>;

/// The [`Columns`] that have an instruction.
#[diagnostic::on_unimplemented(message = "wgmma is wrapped for 64, 128, 192 and 256 columns")]
pub trait Width: sealed::Instruction {}

mod sealed {
    pub trait Instruction {
        type Registers: bytemuck::Pod + AsRef<[f32]> + AsMut<[f32]>;

        #[cfg(target_arch = "nvptx64")]
        unsafe fn issue<T: super::Operand>(
            sums: &mut Self::Registers,
            a: super::Descriptor,
            b: super::Descriptor,
            accumulate: bool,
        );
    }
}

#[cfg(target_arch = "nvptx64")]
macro_rules! wgmma {
    ($n:literal, $registers:literal, $form:literal, $majors:literal;
     $sums:ident, $a:ident, $b:ident, $accumulate:ident) => {
        seq_macro::seq!(I in 1..$registers {
            core::arch::asm!(
                concat!(
                    "{{ .reg .pred keep; setp.ne.b32 keep, {accumulate}, 0; ",
                    "wgmma.mma_async.sync.aligned.m64n", $n, $form,
                    " {{{0}", #(", {", I, "}",)* "}}, {a}, {b}, keep, 1, 1", $majors, "; }}"
                ),
                inout(reg32) $sums[0],
                #(inout(reg32) $sums[I],)*
                a = in(reg64) $a.bits,
                b = in(reg64) $b.bits,
                accumulate = in(reg32) u32::from($accumulate),
                options(nostack),
            )
        })
    };
    ($n:literal, $registers:literal, $form:literal; $sums:ident, $a:ident, $b:ident, $keep:ident) => {
        match ($a.major, $b.major) {
            (Major::K, Major::K) => wgmma!($n, $registers, $form, ", 0, 0"; $sums, $a, $b, $keep),
            (Major::K, Major::Mn) => wgmma!($n, $registers, $form, ", 0, 1"; $sums, $a, $b, $keep),
            (Major::Mn, Major::K) => wgmma!($n, $registers, $form, ", 1, 0"; $sums, $a, $b, $keep),
            (Major::Mn, Major::Mn) => wgmma!($n, $registers, $form, ", 1, 1"; $sums, $a, $b, $keep),
        }
    };
}

macro_rules! widths {
    ($($n:literal columns in $registers:literal registers;)*) => {$(
        impl Width for Columns<$n> {}

        impl sealed::Instruction for Columns<$n> {
            type Registers = [f32; $registers];

            #[cfg(target_arch = "nvptx64")]
            #[inline(always)]
            unsafe fn issue<T: Operand>(
                sums: &mut Self::Registers,
                a: Descriptor,
                b: Descriptor,
                accumulate: bool,
            ) {
                // SAFETY: the promise of `InFlight::multiply`.
                unsafe {
                    use falchion_numeric::ElementType::{Bf16, F16};
                    match T::TYPE {
                        F16 => wgmma!($n, $registers, "k16.f32.f16.f16"; sums, a, b, accumulate),
                        Bf16 => wgmma!($n, $registers, "k16.f32.bf16.bf16"; sums, a, b, accumulate),
                        _ => wgmma!($n, $registers, "k8.f32.tf32.tf32", ""; sums, a, b, accumulate),
                    }
                }
            }
        }
    )*};
}

widths! {
    64 columns in 32 registers;
    128 columns in 64 registers;
    192 columns in 96 registers;
    256 columns in 128 registers;
}

/// One thread's part of 64 rows of sums.
pub struct Accumulator<W: Width>(W::Registers);

impl<W: Width> Accumulator<W> {
    /// All zeros.
    #[inline(always)]
    pub fn zero() -> Self {
        Self(Zeroable::zeroed())
    }

    /// The thread's sums, each at its [`accumulator_position`].
    #[inline(always)]
    pub fn registers(&self) -> &[f32] {
        self.0.as_ref()
    }

    /// Hands the sums to the tensor cores.
    #[inline(always)]
    #[track_caller]
    pub fn begin(&mut self) -> InFlight<'_, W> {
        #[cfg(target_arch = "nvptx64")]
        pin_here(self.0.as_mut());
        InFlight {
            #[cfg(not(target_arch = "nvptx64"))]
            model: model::begin(self.registers()),
            sums: &mut self.0,
        }
    }
}

/// An [`Accumulator`] that the tensor cores may be writing. Dropping it waits for them.
pub struct InFlight<'a, W: Width> {
    sums: &'a mut W::Registers,
    #[cfg(not(target_arch = "nvptx64"))]
    model: model::Handle,
}

impl<W: Width> InFlight<'_, W> {
    /// Starts one group of instructions: for each `slice` below `slices`, the product of
    /// `a.slice(slice)` and `b.slice(slice)`. Their sum replaces the accumulator unless
    /// `accumulate` is set.
    ///
    /// The majors must be known at compile time, or the assembler serialises the instructions.
    ///
    /// # Safety
    /// The operands are written, and visible to every thread, and stay unchanged until a wait has
    /// covered this group. The guard is not leaked.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn multiply<T: Operand>(
        &mut self,
        a: Descriptor,
        b: Descriptor,
        slices: u32,
        accumulate: bool,
    ) {
        by_target! {
            gpu: {
                ptx!("wgmma.fence.sync.aligned;");
                for slice in 0..slices {
                    W::issue::<T>(self.sums, a.slice(slice), b.slice(slice), accumulate || slice > 0);
                }
                ptx!("wgmma.commit_group.sync.aligned;");
            },
            cpu: model::multiply::<T>(&self.model, a, b, slices, accumulate),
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

impl<W: Width> Drop for InFlight<'_, W> {
    #[inline(always)]
    fn drop(&mut self) {
        by_target! {
            gpu: {
                self.wait::<0>();
                pin_here(self.sums.as_mut());
            },
            cpu: if self.model.is_some() && !std::thread::panicking() {
                self.wait::<0>();
                model::collect(&mut self.model, self.sums.as_mut());
            },
        }
    }
}

/// Keeps the compiler from moving a write or a read of a sum across this point, which it otherwise
/// would: it cannot see that the fence and the wait concern those registers.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
fn pin_here(sums: &mut [f32]) {
    for sum in sums {
        // SAFETY: the instruction is a comment.
        unsafe { ptx!("/* {} */", inout(reg32) * sum) };
    }
}
