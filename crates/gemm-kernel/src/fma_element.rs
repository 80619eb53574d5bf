//! The types that the CUDA cores multiply, one product at a time.

use crate::{operand_type::OperandType, preparation::Preparation, value::Sum};
use bytemuck::{Pod, Zeroable};
use falchion_numeric::{Complex, Float, bf16, half_t, math::fma, tf32};

/// What is flipped of the sign of an imaginary part.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Conjugation(u32);

impl Conjugation {
    /// Those of a launch's operands.
    pub(crate) fn of(launch: &Preparation) -> [Self; 2] {
        launch.conjugates.map(|it| Self(u32::from(it) << 31))
    }
}

/// A type whose products are summed by fused multiply-adds.
pub trait FmaElement: OperandType {
    /// The type of those.
    type Sum: Sum;

    /// What is multiplied for it, as it lies in memory.
    fn widened(self, conjugation: Conjugation) -> Self::Sum;

    /// `sum + a·b`.
    fn mul_add(a: Self::Sum, b: Self::Sum, sum: Self::Sum) -> Self::Sum;
}

macro_rules! reals {
    ($($type:ty: $sum:ty, $widen:expr;)*) => {$(
        impl FmaElement for $type {
            type Sum = $sum;

            #[inline(always)]
            fn widened(self, _: Conjugation) -> $sum {
                $widen(self)
            }

            #[inline(always)]
            fn mul_add(a: $sum, b: $sum, sum: $sum) -> $sum {
                fma(a, b, sum)
            }
        }
    )*};
}

reals! {
    half_t: f32, Float::as_f32;
    bf16: f32, Float::as_f32;
    // Memory holds an `f32`.
    tf32: f32, |it| tf32::round_from(bytemuck::cast(it)).as_f32();
    f32: f32, Float::as_f32;
    f64: f64, Float::as_f64;
}

macro_rules! complex {
    ($($part:ident: $bits:ident)*) => {$(
        impl FmaElement for Complex<$part> {
            type Sum = Self;

            #[inline(always)]
            fn widened(self, Conjugation(sign): Conjugation) -> Self {
                let sign = $bits::from(sign) << ($bits::BITS - u32::BITS);
                Self::new(self.re, $part::from_bits(self.im.to_bits() ^ sign))
            }

            #[inline(always)]
            fn mul_add(a: Self, b: Self, sum: Self) -> Self {
                let [re, im] = [fma(a.re, b.re, sum.re), fma(a.re, b.im, sum.im)];
                Self::new(fma(-a.im, b.im, re), fma(a.im, b.re, im))
            }
        }
    )*};
}

complex!(f32: u32 f64: u64);
