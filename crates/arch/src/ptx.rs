//! Shorthand for the `asm!` forms that wrappers use.

/// An instruction with effects, which the compiler keeps in order with all others like it.
#[cfg(target_arch = "nvptx64")]
macro_rules! ptx {
    ($class:ident = $template:expr $(, $($operands:tt)+)?) => {{
        let result;
        ptx!($template, out($class) result $(, $($operands)+)?);
        result
    }};
    ($($arguments:tt)+) => {
        core::arch::asm!($($arguments)+, options(nostack))
    };
}

/// Defines functions that each read a special register.
macro_rules! special_registers {
    ($($(#[$doc:meta])* $name:ident: $register:literal, |$cx:ident| $model:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        #[track_caller]
        pub fn $name() -> u32 {
            falchion_numeric::by_target! {
                gpu: falchion_numeric::pure_ptx!(reg32 = concat!("mov.u32 {}, ", $register, ";")),
                cpu: falchion_emulator::execute(|$cx| Ok($model)),
            }
        }
    )*};
}
