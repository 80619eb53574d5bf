//! The two 8-bit floats of the Open Compute Project's standard.

use crate::{Float, Overflow, Rounding, by_target, half_t, rounding::Format};
use bytemuck::{Pod, Zeroable};

/// An 8-bit float type. The GPU converts these two at a time, from sm_89 on.
pub trait Float8: Float {
    /// Rounds both values as [`Float::round_from`] does, with `low` in the low byte.
    fn round_pair(low: f32, high: f32) -> u16;

    /// The same two values as `half_t`, with the low byte's in the low half of the word.
    fn widen_pair(pair: u16) -> u32;
}

macro_rules! float8 {
    ($($(#[$doc:meta])* $name:ident: $format:expr, $widen:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(transparent)]
        #[allow(non_camel_case_types)]
        pub struct $name(u8);

        impl $name {
            /// The value with these bits.
            #[inline(always)]
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// Its bits.
            #[inline(always)]
            pub const fn to_bits(self) -> u8 {
                self.0
            }
        }

        impl Float for $name {
            #[inline(always)]
            fn round_from(value: f32) -> Self {
                Self($format.saturate_to_byte(value))
            }

            #[inline(always)]
            fn round_with(value: f64, rounding: Rounding, overflow: Overflow) -> Self {
                Self($format.encode(value, rounding, overflow) as u8)
            }

            #[inline(always)]
            fn as_f32(self) -> f32 {
                $widen(self.0.into())
            }
        }

        impl Float8 for $name {
            #[inline(always)]
            fn round_pair(low: f32, high: f32) -> u16 {
                by_target! {
                    gpu: crate::pure_ptx!(
                        reg16 = concat!(
                            "cvt.rn.satfinite.", stringify!($name), "x2.f32 {}, {}, {};"
                        ),
                        in(reg32) high, in(reg32) low
                    ),
                    cpu: u16::from_le_bytes([low, high].map(|value| {
                        Self::round_with(value.into(), Rounding::NearestEven, Overflow::Saturate).0
                    })),
                }
            }

            #[inline(always)]
            fn widen_pair(pair: u16) -> u32 {
                by_target! {
                    gpu: crate::pure_ptx!(
                        reg32 = concat!("cvt.rn.f16x2.", stringify!($name), "x2 {}, {};"),
                        in(reg16) pair
                    ),
                    cpu: {
                        let [low, high] = pair.to_le_bytes().map(|bits| Self(bits).as_f32());
                        <half_t as crate::Float16>::round_pair(low, high)
                    },
                }
            }
        }
    )*};
}

float8! {
    /// A float with 4 exponent bits and 3 fraction bits. It reaches ±448, and has no infinities.
    e4m3: Format::E4M3, widen_e4m3;
    /// A float with 5 exponent bits and 2 fraction bits. It reaches ±57344.
    e5m2: Format::E5M2, |bits: u16| half_t::from_bits(bits << 8).as_f32();
}

#[inline(always)]
fn widen_e4m3(bits: u16) -> f32 {
    // With the points lined up, a `half_t` differs only in its bias, which is greater by 8.
    let (sign, magnitude) = (bits & 0x80, bits & 0x7F);
    let scaled = half_t::from_bits(sign << 8 | magnitude << 7).as_f32();
    if magnitude == 0x7F { f32::NAN } else { 256.0 * scaled }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every tie has zeros in its low half, so this meets each one and both its neighbours.
    fn agrees_with_the_general_rounding<T: Float>() {
        for bits in (0..=u32::MAX).step_by(1 << 16).flat_map(|high| [high, high | 1, high | 0xFFFF])
        {
            let value = f32::from_bits(bits);
            let expected = T::round_with(value.into(), Rounding::NearestEven, Overflow::Saturate);
            let [found, expected] = [T::round_from(value), expected].map(T::as_f32);
            let is_same = found.to_bits() == expected.to_bits() || found.is_nan() && value.is_nan();
            assert!(is_same, "{value:e} gave {found:e}, and not {expected:e}");
        }
    }

    #[test]
    fn the_short_rounding_agrees_with_the_general_one() {
        agrees_with_the_general_rounding::<e4m3>();
        agrees_with_the_general_rounding::<e5m2>();
    }
}
