//! Pointers that say which memory they point to.
//!
//! A plain Rust pointer would compile to a slower generic access, and the emulator could not
//! check it.

/// One `ld` as wide as `T`, to registers as wide as its parts.
#[cfg(target_arch = "nvptx64")]
macro_rules! load {
    ($op:literal, $class:ident, $address:expr) => {{
        let (mut half, mut words, mut wide) = (0u16, [0u32; 4], [0u64; 2]);
        match size_of::<T>() {
            8 if align_of::<T>() == 8 => {
                wide[0] = ptx!(reg64 = concat!($op, ".b64 {}, [{}];"), in($class) $address)
            }
            16 if align_of::<T>() == 8 => ptx!(
                concat!($op, ".v2.b64 {{{}, {}}}, [{}];"),
                out(reg64) wide[0], out(reg64) wide[1], in($class) $address
            ),
            1 => half = ptx!(reg16 = concat!($op, ".u8 {}, [{}];"), in($class) $address),
            2 => half = ptx!(reg16 = concat!($op, ".b16 {}, [{}];"), in($class) $address),
            4 => words[0] = ptx!(reg32 = concat!($op, ".b32 {}, [{}];"), in($class) $address),
            8 => ptx!(
                concat!($op, ".v2.b32 {{{}, {}}}, [{}];"),
                out(reg32) words[0], out(reg32) words[1], in($class) $address
            ),
            _ => ptx!(
                concat!($op, ".v4.b32 {{{}, {}, {}, {}}}, [{}];"),
                out(reg32) words[0], out(reg32) words[1], out(reg32) words[2], out(reg32) words[3],
                in($class) $address
            ),
        }
        if size_of::<T>() < 4 {
            core::mem::transmute_copy(&half)
        } else if align_of::<T>() == 8 {
            core::mem::transmute_copy(&wide)
        } else {
            core::mem::transmute_copy(&words)
        }
    }};
}

/// One `st` as wide as `T`.
#[cfg(target_arch = "nvptx64")]
macro_rules! store {
    ($op:literal, $class:ident, $address:expr, $value:expr) => {{
        let (mut half, mut words, mut wide) = (0u16, [0u32; 4], [0u64; 2]);
        if size_of::<T>() < 4 {
            (&raw mut half).cast::<T>().write_unaligned($value);
        } else if align_of::<T>() == 8 {
            (&raw mut wide).cast::<T>().write_unaligned($value);
        } else {
            (&raw mut words).cast::<T>().write_unaligned($value);
        }
        match size_of::<T>() {
            8 if align_of::<T>() == 8 => {
                ptx!(concat!($op, ".b64 [{}], {};"), in($class) $address, in(reg64) wide[0])
            }
            16 if align_of::<T>() == 8 => ptx!(
                concat!($op, ".v2.b64 [{}], {{{}, {}}};"),
                in($class) $address, in(reg64) wide[0], in(reg64) wide[1]
            ),
            1 => ptx!(concat!($op, ".u8 [{}], {};"), in($class) $address, in(reg16) half),
            2 => ptx!(concat!($op, ".b16 [{}], {};"), in($class) $address, in(reg16) half),
            4 => ptx!(concat!($op, ".b32 [{}], {};"), in($class) $address, in(reg32) words[0]),
            8 => ptx!(
                concat!($op, ".v2.b32 [{}], {{{}, {}}};"),
                in($class) $address, in(reg32) words[0], in(reg32) words[1]
            ),
            _ => ptx!(
                concat!($op, ".v4.b32 [{}], {{{}, {}, {}, {}}};"), in($class) $address,
                in(reg32) words[0], in(reg32) words[1], in(reg32) words[2], in(reg32) words[3]
            ),
        }
    }};
}

/// What every pointer has whatever it points to, which `derive` would make depend on `T`.
macro_rules! pointer_traits {
    ($pointer:ident) => {
        impl<T> Clone for $pointer<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $pointer<T> {}

        impl<T> core::fmt::Debug for $pointer<T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                write!(f, "{}({:#x})", stringify!($pointer), self.address)
            }
        }
    };
}

mod global;
mod param;
mod shared;

pub use global::{CACHE_LINE_BYTES, GlobalPtr};
pub use param::Param;
#[cfg(not(target_arch = "nvptx64"))]
pub use param::bytes_of_params;
pub use shared::SharedPtr;

const fn check_width<T>() {
    assert!(
        matches!(size_of::<T>(), 1 | 2 | 4 | 8 | 16),
        "one access moves 1, 2, 4, 8 or 16 bytes"
    );
}

/// `field!(pointer, Type, name)` narrows a [`SharedPtr`] or [`Param`] to one field of its struct.
#[macro_export]
macro_rules! field {
    ($pointer:expr, $type:ty, $name:ident) => {
        $pointer.project(::core::mem::offset_of!($type, $name), |whole: &$type| &whole.$name)
    };
}
