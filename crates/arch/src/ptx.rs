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
    ($($(#[$doc:meta])* $name:ident: $register:expr, |$cx:ident| $model:expr;)*) => {$(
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

/// The template of a vector operand of this many registers.
#[cfg(target_arch = "nvptx64")]
#[rustfmt::skip]
macro_rules! vector {
    (1) => { "{{{}}}" };
    (2) => { "{{{}, {}}}" };
    (4) => { "{{{}, {}, {}, {}}}" };
    (8) => { "{{{}, {}, {}, {}, {}, {}, {}, {}}}" };
}

/// As `ptx!`, where the operand `in(class) array[..4]` stands for the elements of a `vector!(4)`.
#[cfg(target_arch = "nvptx64")]
macro_rules! vector_ptx {
    (@ [$($done:tt)*]) => { ptx!($($done)*) };
    (@ $done:tt $way:tt $class:tt $array:ident[..1], $($rest:tt)*) => {
        vector_ptx!(@ $done $way $class $array @ [0], $($rest)*)
    };
    (@ $done:tt $way:tt $class:tt $array:ident[..2], $($rest:tt)*) => {
        vector_ptx!(@ $done $way $class $array @ [0 1], $($rest)*)
    };
    (@ $done:tt $way:tt $class:tt $array:ident[..4], $($rest:tt)*) => {
        vector_ptx!(@ $done $way $class $array @ [0 1 2 3], $($rest)*)
    };
    (@ $done:tt $way:tt $class:tt $array:ident[..8], $($rest:tt)*) => {
        vector_ptx!(@ $done $way $class $array @ [0 1 2 3 4 5 6 7], $($rest)*)
    };
    (@ [$($done:tt)*] $way:tt $class:tt $array:ident @ [$($index:tt)*], $($rest:tt)*) => {
        vector_ptx!(@ [$($done)* $(, $way $class $array[$index])*] $($rest)*)
    };
    (@ [$($done:tt)*] $way:tt $class:tt $scalar:expr, $($rest:tt)*) => {
        vector_ptx!(@ [$($done)*, $way $class $scalar] $($rest)*)
    };
    ($template:expr, $($operands:tt)+) => { vector_ptx!(@ [$template] $($operands)+) };
}

/// The suffix by which a matrix instruction names an element type.
#[cfg(target_arch = "nvptx64")]
#[rustfmt::skip]
macro_rules! type_suffix {
    (half_t) => { ".f16" };
    (i32) => { ".s32" };
    (i8) => { ".s8" };
    (bin1) => { ".b1" };
    ($same:ident) => { concat!(".", stringify!($same)) };
}

/// The model of an operation on bits, which takes them a word at a time.
#[cfg(not(target_arch = "nvptx64"))]
#[rustfmt::skip]
macro_rules! on_words {
    (And) => { crate::tensor_core::model::CommonBits };
    (Xor) => { crate::tensor_core::model::DifferingBits };
}
