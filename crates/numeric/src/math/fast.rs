//! `f32` functions on the GPU's special-function unit, at one instruction where the exact ones take
//! ten or more.
//!
//! The CPU computes them within the same bounds, but not to the same bits. A subnormal argument or
//! result counts as zero.

use super::{abs, exponential::at_most, fma, polynomial, real::Native};
use crate::by_target;
use core::f32::consts::LOG2_E;

/// 2 to the power `x`, within 2.5 ulp.
#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    by_target! {
        gpu: crate::pure_ptx!(reg32 = "ex2.approx.ftz.f32 {}, {};", in(reg32) x),
        cpu: flushed(libm::exp2f(x)),
    }
}

/// `1 / x`, within 1 ulp.
#[inline(always)]
pub fn reciprocal(x: f32) -> f32 {
    by_target! {
        gpu: crate::pure_ptx!(reg32 = "rcp.approx.ftz.f32 {}, {};", in(reg32) x),
        cpu: flushed(1.0 / flushed(x)),
    }
}

/// The sine, within 2⁻²⁰ for an `x` from -π to π. Further out the error grows with `x`.
#[inline(always)]
pub fn sin(x: f32) -> f32 {
    by_target! {
        gpu: crate::pure_ptx!(reg32 = "sin.approx.ftz.f32 {}, {};", in(reg32) x),
        cpu: flushed(libm::sinf(x)),
    }
}

/// The cosine, likewise.
#[inline(always)]
pub fn cos(x: f32) -> f32 {
    by_target! {
        gpu: crate::pure_ptx!(reg32 = "cos.approx.ftz.f32 {}, {};", in(reg32) x),
        cpu: libm::cosf(x),
    }
}

/// The error function, within 2⁻²¹, and never beyond ±1. Near zero that is far more than an ulp.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    let magnitude = at_most(abs(x), f32::CONSTANTS.erf_limit);
    let slope = fma(polynomial(f32::CONSTANTS.erf, magnitude), -LOG2_E, -LOG2_E);
    (1.0 - exp2(slope * magnitude)).copysign(x)
}

#[cfg(not(target_arch = "nvptx64"))]
fn flushed(x: f32) -> f32 {
    if x.is_subnormal() { 0f32.copysign(x) } else { x }
}
