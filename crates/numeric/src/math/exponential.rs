//! The exponential, its inverse, and the sigmoids that are built on it. None of them branches.

use super::{Real, abs, constant, fma, nearest_multiple, polynomial};
use core::{f64::consts::LOG2_E, hint::select_unpredictable as select};

/// e to the power `x`, within 1 ulp.
#[inline(always)]
pub fn exp<T: Real>(x: T) -> T {
    let limit = T::CONSTANTS.exp_limit;
    let (r, n) = reduce(at_most(abs(x), limit).with_sign_of(x));
    let near_one = fma(fma(polynomial(T::CONSTANTS.exp, r), r, T::ONE), r, T::ONE);
    // 2ⁿ itself may be out of range. In two factors, only the last product rounds.
    near_one * T::power_of_two(n >> 1) * T::power_of_two(n - (n >> 1))
}

/// The natural logarithm, within 1 ulp.
#[inline(always)]
pub fn log<T: Real>(x: T) -> T {
    let boost = if x < T::MIN_POSITIVE { T::FRACTION_BITS } else { 0 };
    let (mantissa, exponent) = (x * T::power_of_two(boost)).mantissa_and_exponent();
    let (f, exponent) = (mantissa - T::ONE, T::round_from((exponent - boost) as f32));
    let [ln_2, ln_2_rest] = T::CONSTANTS.ln_2;
    let rest = fma(f * polynomial(T::CONSTANTS.log, f), f, exponent * ln_2_rest);
    let finite = fma(exponent, ln_2, f + rest);
    let at_the_ends = select(x == T::ZERO, -T::INFINITY, x);
    let not_negative = select((x > T::ZERO) & (x < T::INFINITY), finite, at_the_ends);
    select(x < T::ZERO, constant(f64::NAN), not_negative)
}

/// The logistic function, 1 / (1 + e⁻ˣ), within 3 ulp.
#[inline(always)]
pub fn sigmoid<T: Real>(x: T) -> T {
    let small = exp(-abs(x));
    divide(select(x < T::ZERO, small, T::ONE), T::ONE + small)
}

/// The hyperbolic tangent, within 3 ulp, and never beyond ±1.
#[inline(always)]
pub fn tanh<T: Real>(x: T) -> T {
    // The result has rounded to one long before 20.
    let rise = one_minus_exp(constant::<T>(-2.0) * at_most(abs(x), constant(20.0)));
    divide(rise, constant::<T>(2.0) - rise).with_sign_of(x)
}

/// The error function, within 2.5 ulp, and never beyond ±1.
#[inline(always)]
pub fn erf<T: Real>(x: T) -> T {
    // The logarithm of 1 - erf is so smooth that one polynomial serves the whole range.
    let minus_x = -at_most(abs(x), T::CONSTANTS.erf_limit);
    one_minus_exp(fma(polynomial(T::CONSTANTS.erf, -minus_x), minus_x, minus_x)).with_sign_of(x)
}

/// Unlike `min`, this keeps a NaN.
#[inline(always)]
pub(super) fn at_most<T: Real>(x: T, limit: T) -> T {
    if x > limit { limit } else { x }
}

/// `x` as `r + n·ln 2`, with `r` as small as it can be.
#[inline(always)]
fn reduce<T: Real>(x: T) -> (T, i32) {
    let (multiple, n) = nearest_multiple(x, LOG2_E);
    let [ln_2, ln_2_rest] = T::CONSTANTS.ln_2;
    (fma(multiple, -ln_2_rest, fma(multiple, -ln_2, x)), n)
}

/// `1 - exp(x)` for `x` from -80 to 0, with no cancellation near zero.
#[inline(always)]
fn one_minus_exp<T: Real>(x: T) -> T {
    let (r, n) = reduce(x);
    let scale = T::power_of_two(n);
    fma(-scale, fma(r * polynomial(T::CONSTANTS.exp, r), r, r), T::ONE - scale)
}

/// The quotient for a divisor from 1 to 2. The GPU's own division would branch on rare operands.
#[inline(always)]
fn divide<T: Real>(dividend: T, divisor: T) -> T {
    // The quadratic that is nearest to 1/d there, by Chebyshev: it is off by one part in 99.
    let seed = [constant(32.0 / 99.0), constant(-144.0 / 99.0), constant(210.0 / 99.0)];
    let mut reciprocal = polynomial(&seed, divisor);
    for _ in 0..T::CONSTANTS.reciprocal_steps {
        reciprocal = fma(fma(-divisor, reciprocal, T::ONE), reciprocal, reciprocal);
    }
    let quotient = dividend * reciprocal;
    fma(fma(-divisor, quotient, dividend), reciprocal, quotient)
}
