//! Rounding to any float format in any mode, in integer arithmetic.

/// Which neighbour stands in for a value that lies between two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rounding {
    /// The nearer one, or at a tie the one whose last bit is zero.
    NearestEven,
    /// The nearer one, or at a tie the one further from zero.
    NearestAway,
    /// The one nearer to zero.
    TowardZero,
    /// The greater one.
    Up,
    /// The lesser one.
    Down,
}

/// What becomes of a value beyond a float type's largest. A NaN stays a NaN either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Overflow {
    /// An infinity, or a NaN in [`e4m3`](crate::e4m3), which has none. As in IEEE 754, a finite
    /// value that is rounded in the direction of zero stops at the largest instead.
    Infinite,
    /// The largest finite value of the same sign, for an infinity too.
    Saturate,
}

/// A sign bit, a biased exponent and a fraction, with subnormals.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    exponent_bits: u64,
    fraction_bits: u64,
    /// The code of the largest finite value. The next code is what overflow gives.
    largest: u64,
}

impl Format {
    pub(crate) const F32: Self = Self::ieee(8, 23);
    pub(crate) const TF32: Self = Self::ieee(8, 10);
    pub(crate) const F16: Self = Self::ieee(5, 10);
    pub(crate) const BF16: Self = Self::ieee(8, 7);
    pub(crate) const E5M2: Self = Self::ieee(5, 2);
    pub(crate) const E4M3: Self = Self { largest: 0x7E, ..Self::ieee(4, 3) };

    /// For a format of 8 bits: the code of the nearest finite value, ties to even, or of a NaN.
    #[inline(always)]
    pub(crate) fn saturate_to_byte(self, value: f32) -> u8 {
        let (dropped, bias) = (23 - self.fraction_bits as u32, (1 << (self.exponent_bits - 1)) - 1);
        let (sign, magnitude) = (value.to_bits() >> 31, value.to_bits() & (u32::MAX >> 1));
        let rebased = magnitude.wrapping_sub((127 - bias) << 23);
        let code = if magnitude >> 23 > 127 - bias {
            (rebased + (1 << (dropped - 1)) - 1 + (rebased >> dropped & 1)) >> dropped
        } else {
            // The last place of this is worth the least subnormal, so the addition rounds to that.
            let offset = (128 - bias + dropped) << 23;
            (f32::from_bits(magnitude) + f32::from_bits(offset)).to_bits() - offset
        };
        (sign << 7 | if value.is_nan() { 0x7F } else { code.min(self.largest as u32) }) as u8
    }

    const fn ieee(exponent_bits: u64, fraction_bits: u64) -> Self {
        let infinity = ((1 << exponent_bits) - 1) << fraction_bits;
        Self { exponent_bits, fraction_bits, largest: infinity - 1 }
    }

    /// The code that `value` rounds to.
    #[inline(always)]
    pub(crate) fn encode(self, value: f64, rounding: Rounding, overflow: Overflow) -> u32 {
        let sign_bit = 1 << (self.exponent_bits + self.fraction_bits);
        if value.is_nan() {
            return sign_bit - 1;
        }
        let (bits, is_negative) = (value.abs().to_bits(), value.is_sign_negative());
        let exponent = (bits >> 52).max(1);
        let significand = bits - ((exponent - 1) << 52);

        // Below this exponent the result is subnormal. Dropping 54 bits leaves under half a step.
        let least_normal = 1025 - (1 << (self.exponent_bits - 1));
        let dropped =
            (52 - self.fraction_bits + u64::saturating_sub(least_normal, exponent)).min(54);
        let half = 1 << (dropped - 1);
        let carry = match (rounding, is_negative) {
            (Rounding::NearestEven, _) => half - 1 + (significand >> dropped & 1),
            (Rounding::NearestAway, _) => half,
            (Rounding::Up, false) | (Rounding::Down, true) => 2 * half - 1,
            _ => 0,
        };
        // The significand's leading bit adds one to the exponent, and so does a carry out of it.
        let code = (exponent.saturating_sub(least_normal) << self.fraction_bits)
            + ((significand + carry) >> dropped);

        let stays_finite = overflow == Overflow::Saturate || carry == 0 && value.is_finite();
        let code = code.min(self.largest + u64::from(!stays_finite)) as u32;
        if is_negative { sign_bit | code } else { code }
    }
}
