//! How each real type converts to the others.

use crate::{
    Float, Number, Rounding, bf16, bin1, by_target, e4m3, e5m2, half_t, math, number::Nearest, s4,
    tf32, u4,
};
use core::convert::identity;

macro_rules! floats {
    ($($type:ty: $fraction_bits:literal, $via:ident($widen:ident);)*) => {$(
        impl Number for $type {
            const EPSILON: f64 = 1.0 / (1u64 << $fraction_bits) as f64;

            #[inline(always)]
            fn convert<T: Number>(self) -> T {
                T::$via(self.$widen())
            }
        }

        impl Nearest for $type {
            #[inline(always)]
            fn nearest_to_f32(value: f32) -> Self {
                Self::round_from(value)
            }

            #[inline(always)]
            fn nearest_to_f64(value: f64) -> Self {
                Self::round_from_f64(value)
            }

            #[inline(always)]
            fn nearest_to_i64(value: i64) -> Self {
                match $fraction_bits {
                    52 => Self::round_from_f64(value as f64),
                    23 => Self::round_from(value as f32),
                    _ => Self::round_from(odd_f32(value.unsigned_abs()).copysign(value as f32)),
                }
            }

            #[inline(always)]
            fn nearest_to_u64(value: u64) -> Self {
                match $fraction_bits {
                    52 => Self::round_from_f64(value as f64),
                    23 => Self::round_from(value as f32),
                    _ => Self::round_from(odd_f32(value)),
                }
            }
        }
    )*};
}

floats! {
    e5m2: 2, nearest_to_f32(as_f32);
    e4m3: 3, nearest_to_f32(as_f32);
    bf16: 7, nearest_to_f32(as_f32);
    half_t: 10, nearest_to_f32(as_f32);
    tf32: 10, nearest_to_f32(as_f32);
    f32: 23, nearest_to_f32(as_f32);
    f64: 52, nearest_to_f64(as_f64);
}

/// Rounds to odd, which keeps in the last bit all that a second rounding needs to know.
#[inline(always)]
fn odd_f32(value: u64) -> f32 {
    let dropped = (u64::MAX >> f32::MANTISSA_DIGITS).unbounded_shr(value.leading_zeros());
    ((value | ((value & dropped) + dropped)) & !dropped) as f32
}

/// The one instruction saturates and takes NaN as zero, where `as` would spend six more on that.
#[inline(always)]
fn nearest_i32(value: f32) -> i32 {
    by_target! {
        gpu: crate::pure_ptx!(reg32 = "cvt.rni.s32.f32 {}, {};", in(reg32) value),
        cpu: math::round(value, Rounding::NearestEven) as i32,
    }
}

macro_rules! integers {
    ($($type:ty: $min:expr, $max:expr, $holder:ty, $new:expr, $via:ident($get:expr);)*) => {$(
        impl Number for $type {
            const EPSILON: f64 = 0.0;

            #[inline(always)]
            fn convert<T: Number>(self) -> T {
                T::$via($get(self).into())
            }
        }

        impl Nearest for $type {
            #[inline(always)]
            fn nearest_to_f32(value: f32) -> Self {
                if <$holder>::MAX as u64 <= i32::MAX as u64 {
                    return $new(nearest_i32(value).clamp($min as i32, $max as i32) as _);
                }
                $new((math::round(value, Rounding::NearestEven) as $holder).clamp($min, $max) as _)
            }

            #[inline(always)]
            fn nearest_to_f64(value: f64) -> Self {
                $new((math::round(value, Rounding::NearestEven) as $holder).clamp($min, $max) as _)
            }

            #[inline(always)]
            fn nearest_to_i64(value: i64) -> Self {
                $new(value.clamp($min as i64, i64::try_from($max).unwrap_or(i64::MAX)) as _)
            }

            #[inline(always)]
            fn nearest_to_u64(value: u64) -> Self {
                $new(value.min($max as u64) as _)
            }
        }
    )*};
}

integers! {
    bin1: 0, 1u8, u8, bin1::from_bits, nearest_to_i64(bin1::get);
    s4: -8, 7i8, i8, s4::from_bits, nearest_to_i64(s4::get);
    u4: 0, 15u8, u8, u4::from_bits, nearest_to_i64(u4::get);
    i8: i8::MIN, i8::MAX, i8, identity, nearest_to_i64(identity);
    u8: u8::MIN, u8::MAX, u8, identity, nearest_to_i64(identity);
    i32: i32::MIN, i32::MAX, i32, identity, nearest_to_i64(identity);
    u32: u32::MIN, u32::MAX, u32, identity, nearest_to_i64(identity);
    i64: i64::MIN, i64::MAX, i64, identity, nearest_to_i64(identity);
    u64: u64::MIN, u64::MAX, u64, identity, nearest_to_u64(identity);
}
