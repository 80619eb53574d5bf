//! The [`TypeTraits`] of each type.

use crate::{
    Complex, Element, ElementType, Float, TypeTraits, bf16, bin1, e4m3, e5m2,
    element::sealed::Sealed, half_t, s4, tf32, u4,
};
use core::convert::identity;

macro_rules! types {
    ($(
        $type:ty $(as $element:ident)?: $tag:ident,
        $signed:ty, $unsigned:ty, $print:expr => $printed:ty, $unsign_zero:expr;
    )*) => {$(
        impl Sealed for $type {}
        $(impl $element for $type {})?

        impl TypeTraits for $type {
            const TYPE: ElementType = ElementType::$tag;

            type Host = Self;
            type Device = Self;
            type Signed = $signed;
            type Unsigned = $unsigned;
            type Printed = $printed;

            #[inline(always)]
            fn remove_negative_zero(self) -> Self {
                $unsign_zero(self)
            }

            fn to_print(self) -> $printed {
                $print(self)
            }
        }
    )*};
}

// Type: tag, signed, unsigned, how it prints, how it loses -0.
types! {
    half_t as Element: F16, i16, u16, Float::as_f32 => f32, unsign_zero;
    bf16 as Element: Bf16, i16, u16, Float::as_f32 => f32, unsign_zero;
    tf32 as Element: Tf32, i32, u32, Float::as_f32 => f32, unsign_zero;
    f32 as Element: F32, i32, u32, identity => f32, unsign_zero;
    f64 as Element: F64, i64, u64, identity => f64, unsign_zero;
    e4m3 as Element: E4m3, i8, u8, Float::as_f32 => f32, unsign_zero;
    e5m2 as Element: E5m2, i8, u8, Float::as_f32 => f32, unsign_zero;
    i8 as Element: S8, i8, u8, i32::from => i32, identity;
    u8 as Element: U8, i8, u8, u32::from => u32, identity;
    s4: S4, s4, u4, s4::get => i8, identity;
    u4: U4, s4, u4, u4::get => u8, identity;
    bin1: B1, bin1, bin1, bin1::get => u8, identity;
    i32 as Element: S32, i32, u32, identity => i32, identity;
    u32 as Element: U32, i32, u32, identity => u32, identity;
    i64 as Element: S64, i64, u64, identity => i64, identity;
    u64 as Element: U64, i64, u64, identity => u64, identity;
    Complex<f32> as Element: C32, i64, u64, identity => Self, unsign_zeros;
    Complex<f64> as Element: C64, i128, u128, identity => Self, unsign_zeros;
}

#[inline(always)]
fn unsign_zero<T: Float>(value: T) -> T {
    if value == T::zeroed() { T::zeroed() } else { value }
}

#[inline(always)]
fn unsign_zeros<T: Float>(value: Complex<T>) -> Complex<T> {
    Complex::new(unsign_zero(value.re), unsign_zero(value.im))
}
