//! Floating-point functions that `core` lacks, in `f32` and `f64`.
//!
//! Outside [`fast`], each is built from correctly rounded instructions and bit operations alone, so
//! the CPU and every GPU from sm_75 on give the same bits, NaN payloads aside. None uses local
//! memory. Zeros, infinities, NaNs and subnormals are treated as in C.
//!
//! Each states one error bound, for both types and the whole range. An ulp is the gap between the
//! two floats on either side of the exact result.

mod coefficients;
mod constants;
mod exponential;
pub mod fast;
mod real;
mod trigonometric;

pub use exponential::{erf, exp, log, sigmoid, tanh};
pub use real::Real;
pub use trigonometric::{atan2, cos, sin};

use crate::Rounding;

/// `a * b + c`, rounded once. Rust never fuses the two operations by itself.
#[inline(always)]
pub fn fma<T: Real>(a: T, b: T, c: T) -> T {
    a.fused(b, c)
}

/// The square root, correctly rounded.
#[inline(always)]
pub fn sqrt<T: Real>(x: T) -> T {
    x.root()
}

/// The magnitude.
#[inline(always)]
pub fn abs<T: Real>(x: T) -> T {
    x.with_sign_of(T::ONE)
}

/// The whole number that `x` rounds to.
#[inline(always)]
pub fn round<T: Real>(x: T, rounding: Rounding) -> T {
    x.integral(rounding)
}

#[inline(always)]
fn constant<T: Real>(value: f64) -> T {
    T::round_from_f64(value)
}

/// Horner's rule, from the highest power down.
#[inline(always)]
fn polynomial<T: Real>(coefficients: &[T], x: T) -> T {
    coefficients[1..].iter().fold(coefficients[0], |sum, &next| fma(sum, x, next))
}

/// The whole number nearest to `x * factor`, which must be below 2²², as a float and an integer.
#[inline(always)]
fn nearest_multiple<T: Real>(x: T, factor: f64) -> (T, i32) {
    // Floats of this size are one apart, so the sum is rounded to an integer, held in its low bits.
    let shifter = constant::<T>(1.5) * T::power_of_two(T::FRACTION_BITS);
    let shifted = fma(x, constant(factor), shifter);
    (shifted - shifter, shifted.low_word().wrapping_sub(shifter.low_word()))
}
