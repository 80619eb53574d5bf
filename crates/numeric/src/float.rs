//! Conversions between `f32` and the narrower float types.
//!
//! On the GPU each is one `cvt`; `half`'s software routines would be dozens of branches there.

use crate::{Element, bf16, by_target, half_t};

/// A float type whose every value is an `f32`.
pub trait Float: Element {
    /// The nearest value, ties to even. What is too large becomes an infinity.
    fn round_from(value: f32) -> Self;

    /// The same value as an `f32`.
    fn widen(self) -> f32;
}

/// A 16-bit float type, two of which share a register.
pub trait Float16: Float {
    /// Rounds both values as [`Float::round_from`] does, with `low` in the low half of the word.
    fn round_pair(low: f32, high: f32) -> u32;
}

impl Float for f32 {
    #[inline(always)]
    fn round_from(value: f32) -> Self {
        value
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self
    }
}

macro_rules! float16 {
    ($type:ty, $ptx:literal, $widen:literal) => {
        impl Float for $type {
            #[inline(always)]
            fn round_from(value: f32) -> Self {
                by_target! {
                    gpu: Self::from_bits(crate::pure_ptx!(
                        reg16 = concat!("cvt.rn.", $ptx, ".f32 {}, {};"), in(reg32) value
                    )),
                    cpu: Self::from_f32(value),
                }
            }

            #[inline(always)]
            fn widen(self) -> f32 {
                by_target! {
                    gpu: crate::pure_ptx!(reg32 = $widen, in(reg16) self.to_bits()),
                    cpu: self.to_f32(),
                }
            }
        }

        impl Float16 for $type {
            #[inline(always)]
            fn round_pair(low: f32, high: f32) -> u32 {
                by_target! {
                    gpu: crate::pure_ptx!(
                        reg32 = concat!("cvt.rn.", $ptx, "x2.f32 {}, {}, {};"),
                        in(reg32) high, in(reg32) low
                    ),
                    cpu: bytemuck::cast([low, high].map(Self::round_from)),
                }
            }
        }
    };
}

float16!(half_t, "f16", "cvt.f32.f16 {}, {};");
float16!(bf16, "bf16", "mov.b32 {}, {{0, {}}};");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_round_to_even() {
        assert_eq!(bf16::round_from(1.0 + 1.0 / 256.0), bf16::ONE);
        assert_eq!(bf16::round_from(1.0 + 3.0 / 256.0).to_bits(), 0x3F82);
        assert_eq!(half_t::round_from(1.0 + 1.0 / 2048.0), half_t::ONE);
    }

    #[test]
    fn half_overflows_to_infinity_and_keeps_subnormals() {
        assert_eq!(half_t::round_from(65520.0), half_t::INFINITY);
        assert_eq!(half_t::round_from(1.0 / (1 << 24) as f32).to_bits(), 1);
    }

    #[test]
    fn a_pair_has_its_first_value_in_the_low_half() {
        assert_eq!(half_t::round_pair(1.0, -2.0), 0xC000_3C00);
        assert_eq!(bf16::round_pair(1.0, -2.0), 0xC000_3F80);
    }
}
