//! Floating-point functions that `core` lacks.

use crate::by_target;

/// `a * b + c`, rounded once. Rust never fuses the two operations by itself.
#[inline(always)]
pub fn fma(a: f32, b: f32, c: f32) -> f32 {
    by_target! {
        gpu: crate::pure_ptx!(
            reg32 = "fma.rn.f32 {}, {}, {}, {};", in(reg32) a, in(reg32) b, in(reg32) c
        ),
        cpu: libm::fmaf(a, b, c),
    }
}
