//! The 19-bit float that tensor cores multiply in place of `f32`.

use crate::{Float, Overflow, Rounding, by_target, rounding::Format};
use bytemuck::{Pod, Zeroable};

/// The bits of an `f32` that a [`tf32`] keeps.
const KEPT: u32 = !0 << 13;

/// An `f32` with only 10 fraction bits. Like the tensor cores, it ignores the 13 bits below them.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
#[allow(non_camel_case_types)]
pub struct tf32(u32);

impl tf32 {
    /// The value with these bits.
    #[inline(always)]
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// Its bits, laid out as an `f32`'s.
    #[inline(always)]
    pub const fn to_bits(self) -> u32 {
        self.0
    }

    /// The nearest value, ties away from zero: the one rounding that sm_80 has an instruction for.
    ///
    /// That instruction does not round a NaN but cuts it, so a signalling NaN whose payload lies
    /// wholly in the low 13 bits becomes an infinity. [`Float::round_from`] keeps every NaN.
    #[inline(always)]
    pub fn round_ties_away(value: f32) -> Self {
        by_target! {
            gpu: Self(crate::pure_ptx!(reg32 = "cvt.rna.tf32.f32 {}, {};", in(reg32) value)),
            cpu: Self((value.to_bits() + (u32::from(value.is_finite()) << 12)) & KEPT),
        }
    }
}

impl Float for tf32 {
    #[inline(always)]
    fn round_from(value: f32) -> Self {
        let carry = (1 << 12) - 1 + (value.to_bits() >> 13 & 1);
        Self(if value.is_nan() { f32::NAN.to_bits() } else { (value.to_bits() + carry) & KEPT })
    }

    #[inline(always)]
    fn round_with(value: f64, rounding: Rounding, overflow: Overflow) -> Self {
        Self(Format::TF32.encode(value, rounding, overflow) << 13)
    }

    #[inline(always)]
    fn as_f32(self) -> f32 {
        f32::from_bits(self.0 & KEPT)
    }
}
