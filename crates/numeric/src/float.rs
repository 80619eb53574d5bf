//! Rounding to the float types, and widening from them.
//!
//! One source is compiled for every GPU, so `round_from` uses only what the oldest has. A kernel
//! that knows its target rounds pairs, in one instruction.

use crate::{Element, Number, Overflow, Rounding, bf16, by_target, half_t, rounding::Format};

/// A real float type.
pub trait Float: Element + Number {
    /// The nearest value, ties to even. What is too large becomes an infinity, except in the 8-bit
    /// types, which [saturate](Overflow::Saturate) as the GPU's one instruction for them does.
    ///
    /// It runs on every target.
    fn round_from(value: f32) -> Self;

    /// Rounds once, in any mode. It runs on every target, as a few dozen integer instructions.
    fn round_with(value: f64, rounding: Rounding, overflow: Overflow) -> Self;

    /// As [`round_from`](Self::round_from), rounding only once.
    #[inline(always)]
    fn round_from_f64(value: f64) -> Self {
        // Rounding to odd keeps, in the last bit, all that the second rounding needs to know.
        let near = value as f32;
        let is_inexact = f64::from(near) != value && !value.is_nan();
        let toward_zero = near.to_bits() - u32::from(f64::from(near).abs() > value.abs());
        Self::round_from(f32::from_bits(toward_zero | u32::from(is_inexact)))
    }

    /// The nearest `f32`, which is the same value for every type but `f64`.
    fn as_f32(self) -> f32;

    /// The same value as an `f64`.
    #[inline(always)]
    fn as_f64(self) -> f64 {
        self.as_f32().into()
    }
}

/// A 16-bit float type, two of which share a register.
pub trait Float16: Float {
    /// Rounds both values as [`Float::round_from`] does, with `low` in the low half of the word.
    ///
    /// In a kernel, `bf16` needs sm_80.
    fn round_pair(low: f32, high: f32) -> u32;

    /// `a`·`b` + `c` in each half of such words, rounded once.
    ///
    /// In a kernel, `bf16` needs sm_80.
    fn fma_pair(a: u32, b: u32, c: u32) -> u32;

    /// The two values of such a word.
    #[inline(always)]
    fn widen_pair(pair: u32) -> [f32; 2] {
        match Self::TYPE {
            // One instruction for each, where unpacking the halves first would take two.
            crate::ElementType::Bf16 => [pair << 16, pair & 0xFFFF_0000].map(f32::from_bits),
            _ => bytemuck::cast::<u32, [half_t; 2]>(pair).map(Float::as_f32),
        }
    }
}

macro_rules! native {
    ($($type:ty: $round_with:expr;)*) => {$(
        impl Float for $type {
            #[inline(always)]
            fn round_with(value: f64, rounding: Rounding, overflow: Overflow) -> Self {
                $round_with(value, rounding, overflow)
            }

            #[inline(always)]
            fn round_from(value: f32) -> Self {
                value as Self
            }

            #[inline(always)]
            fn round_from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn as_f32(self) -> f32 {
                self as f32
            }

            #[inline(always)]
            fn as_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

native! {
    f32: |value, rounding, overflow| f32::from_bits(Format::F32.encode(value, rounding, overflow));
    f64: |value: f64, _, overflow| match overflow {
        Overflow::Infinite => value,
        Overflow::Saturate => value.clamp(f64::MIN, f64::MAX),
    };
}

macro_rules! float16 {
    ($type:ty, $format:expr, $round:expr, $widen:literal, $pair:literal, $fma:literal) => {
        impl Float for $type {
            #[inline(always)]
            fn round_from(value: f32) -> Self {
                $round(value)
            }

            #[inline(always)]
            fn round_with(value: f64, rounding: Rounding, overflow: Overflow) -> Self {
                Self::from_bits($format.encode(value, rounding, overflow) as u16)
            }

            #[inline(always)]
            fn as_f32(self) -> f32 {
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
                    gpu: crate::pure_ptx!(reg32 = $pair, in(reg32) low, in(reg32) high),
                    cpu: bytemuck::cast([low, high].map(Self::round_from)),
                }
            }

            #[inline(always)]
            fn fma_pair(a: u32, b: u32, c: u32) -> u32 {
                by_target! {
                    gpu: crate::pure_ptx!(reg32 = $fma, in(reg32) a, in(reg32) b, in(reg32) c),
                    cpu: {
                        let [a, b, c] = [a, b, c].map(Self::widen_pair);
                        bytemuck::cast([0, 1].map(|it| Self::round_from_f64(fused(a[it], b[it], c[it]))))
                    },
                }
            }
        }
    };
}

/// `a`·`b` + `c` for 16-bit floats, rounded to odd, so that it can be rounded again.
#[cfg(not(target_arch = "nvptx64"))]
fn fused(a: f32, b: f32, c: f32) -> f64 {
    let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + c;
    let lost = if product.abs() > c.abs() { product - sum + c } else { c - sum + product };
    match lost {
        _ if sum.to_bits() % 2 == 1 => sum,
        _ if lost > 0.0 => sum.next_up(),
        _ if lost < 0.0 => sum.next_down(),
        _ => sum,
    }
}

/// `half`'s routine would be dozens of branches.
#[inline(always)]
fn round_to_half(value: f32) -> half_t {
    by_target! {
        gpu: half_t::from_bits(crate::pure_ptx!(reg16 = "cvt.rn.f16.f32 {}, {};", in(reg32) value)),
        cpu: half_t::from_f32(value),
    }
}

// sm_75 lacks `cvt.f16x2`, and ptxas makes the same one instruction of this spelling.
float16!(
    half_t,
    Format::F16,
    round_to_half,
    "cvt.f32.f16 {}, {};",
    "{{ .reg .b16 l, h; cvt.rn.f16.f32 l, {1}; cvt.rn.f16.f32 h, {2}; mov.b32 {0}, {{l, h}}; }}",
    "fma.rn.f16x2 {}, {}, {}, {};"
);
float16!(
    bf16,
    Format::BF16,
    bf16::from_f32,
    "mov.b32 {}, {{0, {}}};",
    "cvt.rn.bf16x2.f32 {0}, {2}, {1};",
    "fma.rn.bf16x2 {}, {}, {}, {};"
);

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
    fn a_tiny_addend_breaks_the_tie_of_a_pair_of_products() {
        let (a, tiny) = (bf16::round_pair(17.0, 17.0), bf16::round_pair(1e-30, -1e-30));
        assert_eq!(bf16::widen_pair(bf16::fma_pair(a, a, tiny)), [290.0, 288.0]);
    }

    #[test]
    fn a_pair_has_its_first_value_in_the_low_half() {
        assert_eq!(half_t::round_pair(1.0, -2.0), 0xC000_3C00);
        assert_eq!(bf16::round_pair(1.0, -2.0), 0xC000_3F80);
    }
}
