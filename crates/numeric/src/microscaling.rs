//! The numbers of the microscaling formats, which no element type holds.

/// The 4-bit float in the low half of `code`: 0, 0.5, 1, 1.5, 2, 3, 4 or 6, and a sign.
#[inline]
pub fn e2m1_value(code: u8) -> f32 {
    let index = f32::from(code & 7);
    let magnitude = (0.5 * index).max(index - 2.0).max(2.0 * index - 8.0);
    if code & 8 == 0 { magnitude } else { -magnitude }
}

/// The scale that this `code` is the exponent of: a power of two from 2⁻¹²⁷ to 2¹²⁷, or NaN.
#[inline]
pub fn e8m0_value(code: u8) -> f32 {
    match code {
        0 => f32::MIN_POSITIVE / 2.0,
        u8::MAX => f32::NAN,
        _ => f32::from_bits(u32::from(code) << (f32::MANTISSA_DIGITS - 1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_codes_of_e2m1_are_in_order() {
        let values = [0, 1, 2, 3, 4, 5, 6, 7, 15].map(e2m1_value);
        assert_eq!(values, [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -6.0]);
    }
}
