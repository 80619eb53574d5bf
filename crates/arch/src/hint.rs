//! Steering the compiler.

use falchion_numeric::by_target;

/// `value`, hidden from the compiler, so that what is computed from it is computed here.
///
/// LLVM lifts whatever does not change out of every loop, however many registers that holds. Around
/// a main loop there are none to spare.
#[inline(always)]
pub fn computed_here(value: u64) -> u64 {
    by_target! { gpu: ptx!(reg64 = "mov.b64 {}, {};", in(reg64) value), cpu: value }
}
