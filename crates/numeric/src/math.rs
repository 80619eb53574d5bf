//! Floating-point functions that `core` lacks.

use crate::{Float, by_target};
use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

/// A type that arithmetic is done in: `f32` or `f64`.
pub trait Real:
    Float
    + PartialOrd
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;

    #[doc(hidden)]
    fn fused(self, b: Self, c: Self) -> Self;
}

macro_rules! real {
    ($type:ty, $class:ident, $fma:literal, $cpu_fma:path) => {
        impl Real for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            #[inline(always)]
            fn fused(self, b: Self, c: Self) -> Self {
                by_target! {
                    gpu: crate::pure_ptx!($class = $fma, in($class) self, in($class) b, in($class) c),
                    cpu: $cpu_fma(self, b, c),
                }
            }
        }
    };
}

real!(f32, reg32, "fma.rn.f32 {}, {}, {}, {};", libm::fmaf);
real!(f64, reg64, "fma.rn.f64 {}, {}, {}, {};", libm::fma);

/// `a * b + c`, rounded once. Rust never fuses the two operations by itself.
#[inline(always)]
pub fn fma<T: Real>(a: T, b: T, c: T) -> T {
    a.fused(b, c)
}
