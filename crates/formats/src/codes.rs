//! The numbers of the microscaling formats, which no element type holds.

/// The 4-bit float in the low half of `code`.
pub(crate) fn e2m1(code: u8) -> f32 {
    let magnitude = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][usize::from(code & 7)];
    if code & 8 == 0 { magnitude } else { -magnitude }
}

/// A power of two from 2⁻¹²⁷ to 2¹²⁷, or NaN.
pub(crate) fn e8m0(code: u8) -> f32 {
    match code {
        0 => f32::MIN_POSITIVE / 2.0,
        u8::MAX => f32::NAN,
        _ => f32::from_bits(u32::from(code) << (f32::MANTISSA_DIGITS - 1)),
    }
}
