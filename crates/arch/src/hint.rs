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

/// Keeps the compiler from moving a write or a read of these 32-bit `values` across this point. The
/// assembler sees nothing of it.
#[inline(always)]
pub fn pin<T: bytemuck::Pod>(values: &mut [T]) {
    const { assert!(size_of::<T>() == 4, "only values of 32 bits can be pinned") };
    by_target! {
        gpu: for value in values {
            ptx!("/* {} */", inout(reg32) * bytemuck::cast_mut::<T, f32>(value));
        },
        cpu: _ = values,
    }
}
