//! What differs between `f32` and `f64`, so that each function is written once.

use super::{coefficients, constants::Constants};
use crate::{Float, Rounding, by_target};
use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

/// A type that arithmetic is done in: `f32` or `f64`.
pub trait Real:
    Float
    + Native
    + PartialOrd
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// The smallest positive value that is not subnormal.
    const MIN_POSITIVE: Self;
    /// Positive infinity.
    const INFINITY: Self;
}

/// The instructions and the encoding of a type. No other crate can name this trait.
pub trait Native: Sized + 'static {
    const CONSTANTS: Constants<Self>;
    const FRACTION_BITS: i32;

    fn fused(self, b: Self, c: Self) -> Self;
    fn root(self) -> Self;
    fn integral(self, rounding: Rounding) -> Self;
    fn with_sign_of(self, sign: Self) -> Self;
    fn low_word(self) -> i32;
    /// `exponent` must be that of a normal value.
    fn power_of_two(exponent: i32) -> Self;
    /// A positive normal value as `m·2^e`, with `m` from √½ to √2.
    fn mantissa_and_exponent(self) -> (Self, i32);
}

/// A float instruction on registers of one class, or the `libm` function that models it.
macro_rules! instruction {
    ($class:ident, $template:expr, $model:ident($($operand:expr),*)) => {
        by_target! {
            gpu: crate::pure_ptx!($class = $template, $(in($class) $operand),*),
            cpu: libm::Libm::<Self>::$model($($operand),*),
        }
    };
}

macro_rules! real {
    ($type:ident, $bits:ty, $class:ident, $constants:expr) => {
        impl Real for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const MIN_POSITIVE: Self = Self::MIN_POSITIVE;
            const INFINITY: Self = Self::INFINITY;
        }

        impl Native for $type {
            const CONSTANTS: Constants<Self> = $constants;
            const FRACTION_BITS: i32 = Self::MANTISSA_DIGITS as i32 - 1;

            #[inline(always)]
            fn fused(self, b: Self, c: Self) -> Self {
                instruction!(
                    $class,
                    concat!("fma.rn.", stringify!($type), " {}, {}, {}, {};"),
                    fma(self, b, c)
                )
            }

            #[inline(always)]
            fn root(self) -> Self {
                instruction!($class, concat!("sqrt.rn.", stringify!($type), " {}, {};"), sqrt(self))
            }

            #[inline(always)]
            fn integral(self, rounding: Rounding) -> Self {
                macro_rules! cvt {
                    ($mode:literal, $model:ident, $value:expr) => {
                        instruction!(
                            $class,
                            concat!($mode, stringify!($type), ".", stringify!($type), " {}, {};"),
                            $model($value)
                        )
                    };
                }
                // Adding a whole half would carry the value just below 0.5 up to 1.
                let nearly_half = Self::next_down(0.5).copysign(self);
                match rounding {
                    Rounding::NearestEven => cvt!("cvt.rni.", rint, self),
                    Rounding::NearestAway => cvt!("cvt.rzi.", trunc, self + nearly_half),
                    Rounding::TowardZero => cvt!("cvt.rzi.", trunc, self),
                    Rounding::Up => cvt!("cvt.rpi.", ceil, self),
                    Rounding::Down => cvt!("cvt.rmi.", floor, self),
                }
            }

            #[inline(always)]
            fn with_sign_of(self, sign: Self) -> Self {
                self.copysign(sign)
            }

            #[inline(always)]
            fn low_word(self) -> i32 {
                self.to_bits() as i32
            }

            #[inline(always)]
            fn power_of_two(exponent: i32) -> Self {
                let biased = exponent.wrapping_add(Self::MAX_EXP - 1);
                Self::from_bits((biased as $bits) << Self::FRACTION_BITS)
            }

            #[inline(always)]
            fn mantissa_and_exponent(self) -> (Self, i32) {
                let above =
                    self.to_bits().wrapping_sub(core::$type::consts::FRAC_1_SQRT_2.to_bits());
                let exponent = above.cast_signed() >> Self::FRACTION_BITS;
                let field = exponent.cast_unsigned() << Self::FRACTION_BITS;
                (Self::from_bits(self.to_bits().wrapping_sub(field)), exponent as i32)
            }
        }
    };
}

real!(f32, u32, reg32, coefficients::F32);
real!(f64, u64, reg64, coefficients::F64);
