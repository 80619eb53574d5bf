//! Macros that put an instruction's PTX beside its CPU form.

/// Evaluates `gpu` when compiling for the GPU and `cpu` elsewhere.
///
/// `gpu` is evaluated in an `unsafe` block, so the function round it must be `unsafe` if the
/// instruction has preconditions.
#[doc(hidden)]
#[macro_export]
macro_rules! by_target {
    (gpu: $gpu:expr, cpu: $cpu:expr $(,)?) => {
        ::core::cfg_select! {
            // SAFETY: `gpu` is the instruction that the enclosing function wraps, and that
            // function is `unsafe` whenever the instruction has preconditions.
            target_arch = "nvptx64" => { unsafe { $gpu } }
            _ => { $cpu }
        }
    };
}

/// `count`, hidden from the GPU's compiler, which then leaves a loop of so many turns rolled.
#[inline(always)]
pub fn rolled(count: u32) -> u32 {
    by_target! { gpu: crate::pure_ptx!(reg32 = "mov.b32 {}, {};", in(reg32) count), cpu: count }
}

/// An instruction whose one result, operand 0, depends on its other operands alone.
///
/// It is for the `gpu` arm of `by_target!`. It takes the result's register class, and then the
/// template and the other operands as `asm!` does: `reg32 = "mov.b32 {}, {};", in(reg32) count`.
#[macro_export]
macro_rules! pure_ptx {
    ($class:ident = $template:expr $(, $($operands:tt)+)?) => {{
        let result;
        ::core::arch::asm!(
            $template, out($class) result, $($($operands)+,)? options(pure, nomem, nostack)
        );
        result
    }};
}
