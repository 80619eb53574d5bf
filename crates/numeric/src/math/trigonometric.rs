//! Sine, cosine and arctangent.

use super::{Real, abs, coefficients::TWO_OVER_PI, constant, fma, nearest_multiple, polynomial};
use core::{f64::consts::FRAC_2_PI, hint::select_unpredictable as select};

/// The sine of an angle in radians, within 2 ulp however large the angle is.
#[inline(always)]
pub fn sin<T: Real>(x: T) -> T {
    shifted_sine(abs(x), 0) * T::ONE.with_sign_of(x)
}

/// The cosine of an angle in radians, within 2 ulp however large the angle is.
#[inline(always)]
pub fn cos<T: Real>(x: T) -> T {
    shifted_sine(abs(x), 1)
}

/// The angle of the point (`x`, `y`) from the positive x axis, from -π to π, within 2 ulp.
#[inline(always)]
pub fn atan2<T: Real>(y: T, x: T) -> T {
    let is_steep = abs(y) > abs(x);
    let (short, long) = if is_steep { (abs(x), abs(y)) } else { (abs(y), abs(x)) };
    // Two zeros count as a slope of zero, and two infinities as a slope of one.
    let slope = match short == long {
        true if long == T::ZERO => T::ZERO,
        true => T::ONE,
        false => short / long,
    };
    let square = slope * slope;
    let angle = fma(square * polynomial(T::CONSTANTS.atan, square), slope, slope);
    let is_left = T::ONE.with_sign_of(x) < T::ZERO;
    let quarter_turns = constant(if is_steep { 1.0 } else { 2.0 * f64::from(is_left) });
    let angle = if is_steep == is_left { angle } else { -angle };
    let [half_pi, half_pi_rest, _] = T::CONSTANTS.half_pi;
    fma(quarter_turns, half_pi, fma(quarter_turns, half_pi_rest, angle)).with_sign_of(y)
}

/// `sin(x + quarter_turns·π/2)`, for an `x` that is not negative.
#[inline(always)]
fn shifted_sine<T: Real>(x: T, quarter_turns: i32) -> T {
    // An infinity takes the short way, where it turns into a NaN.
    let (r, n) = if x > constant(32768.0) && x < T::INFINITY {
        let (r, n) = reduce_huge(x.as_f64());
        (T::round_from_f64(r), n)
    } else {
        let (multiple, n) = nearest_multiple(x, FRAC_2_PI);
        (T::CONSTANTS.half_pi.iter().fold(x, |rest, &part| fma(multiple, -part, rest)), n)
    };
    let (quadrant, square) = (n.wrapping_add(quarter_turns), r * r);
    let sine = fma(square * polynomial(T::CONSTANTS.sin, square), r, r);
    let cosine = fma(polynomial(T::CONSTANTS.cos, square), square, T::ONE);
    let value = select(quadrant & 1 == 0, sine, cosine);
    if quadrant & 2 == 0 { value } else { -value }
}

/// `x` as `r + n·π/2` with `n` modulo 4, by Payne and Hanek's method.
///
/// Of the bits of 2/π, the early ones add only whole turns to `x·2/π` and the late ones add next to
/// nothing. The 192 between them are enough, as no `f64` is within 2⁻⁶² of a multiple of π/2.
#[inline(always)]
fn reduce_huge(x: f64) -> (f64, i32) {
    /// π/2 in units of 2⁻⁶³.
    const HALF_PI: u128 = 0xC90F_DAA2_2168_C235;

    // x = significand·2^(field - 1075), so this bit of the table is the first that counts.
    let significand = u128::from(x.to_bits() & ((1 << 52) - 1) | 1 << 52);
    let first = (x.to_bits() >> 52) as usize - (1075 - 62);
    let word = |i: usize| u128::from(TWO_OVER_PI[first / 64 + i]);
    let product = |i: usize| significand * ((word(i) << 64 | word(i + 1)) << (first % 64) >> 64);
    // Quarter turns, with 2 bits before the point and 126 after it.
    let turns = (product(0) << 64).wrapping_add(product(1)).wrapping_add(product(2) >> 64);

    let (n, fraction) = (turns.wrapping_add(1 << 125) >> 126, (turns << 2).cast_signed());
    let zeros = fraction.unsigned_abs().leading_zeros();
    let radians = ((fraction.unsigned_abs() << zeros >> 64) * HALF_PI) >> 64;
    let r = radians as u64 as f64 * f64::from_bits(u64::from(1023 - 63 - zeros) << 52);
    (if fraction < 0 { -r } else { r }, n as i32)
}
