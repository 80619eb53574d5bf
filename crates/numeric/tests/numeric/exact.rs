//! The functions of `math` to over 100 bits, from their series, in fixed point.

use num_bigint::BigInt;
use std::sync::LazyLock;

/// Bits after the point: 200 are left below the least `f64`, and after reducing the greatest.
const POINT: i32 = 1280;

static ONE: LazyLock<BigInt> = LazyLock::new(|| fixed(1.0));

/// π/6 is the arctangent of 1/√3.
static PI: LazyLock<BigInt> = LazyLock::new(|| {
    let first = fixed(12.0) << POINT;
    let powers = std::iter::successors(Some(first.sqrt()), |power| Some(power / -3));
    powers.zip(0..POINT).map(|(power, k)| power / (2 * k + 1)).sum()
});

pub(crate) fn fixed(x: f64) -> BigInt {
    let (fraction, exponent) = libm::frexp(x);
    BigInt::from(libm::ldexp(fraction, 53) as i64) << (POINT + exponent - 53)
}

/// How far `found` is from `exact`, in gaps between the `f64`s on either side of `exact`.
pub(crate) fn ulps(found: f64, exact: &BigInt) -> f64 {
    let gap = (exact.bits() as i32 - 53).max(POINT - 1074);
    let found = if found.is_infinite() { fixed(found.signum()) << 1024 } else { fixed(found) };
    let error = ((found - exact.min(&(&*ONE << 1024))) << 16i32) >> gap;
    i64::try_from(error).map_or(f64::INFINITY, |error| error.abs() as f64 / 65536.0)
}

fn times(a: &BigInt, b: &BigInt) -> BigInt {
    (a * b) >> POINT
}

fn over(a: BigInt, b: BigInt) -> BigInt {
    (a << POINT) / b
}

/// Term k is the one before it times `x` times the fraction `ratio(k)`.
fn series(mut term: BigInt, x: &BigInt, ratio: fn(i64) -> (i64, i64)) -> BigInt {
    let mut sum = BigInt::ZERO;
    for (numerator, denominator) in (1..).map(ratio) {
        sum += &term;
        if term.bits() <= sum.bits().saturating_sub(140).max(1) {
            break;
        }
        term = times(&term, x) * numerator / denominator;
    }
    sum
}

pub(crate) fn exp(x: f64) -> BigInt {
    let root = series(ONE.clone(), &(fixed(x) >> 12), |k| (1, k));
    (0..12).fold(root, |power, _| times(&power, &power))
}

/// One Newton step doubles the digits of the standard library's result.
pub(crate) fn log(x: f64) -> BigInt {
    fixed(x.ln()) + times(&fixed(x), &exp(-x.ln())) - &*ONE
}

fn sine(x: BigInt) -> BigInt {
    let x = x % (&*PI * 2);
    series(BigInt::clone(&x), &times(&x, &x), |k| (-1, 2 * k * (2 * k + 1)))
}

pub(crate) fn sin(x: f64) -> BigInt {
    sine(fixed(x))
}

pub(crate) fn cos(x: f64) -> BigInt {
    sine(fixed(x) + &*PI / 2)
}

/// One Newton step, as for `log`.
pub(crate) fn atan2(y: f64, x: f64) -> BigInt {
    let guess = y.atan2(x);
    let (sin, cos, y, x) = (sin(guess), cos(guess), fixed(y), fixed(x));
    fixed(guess) + over(&y * &cos - &x * &sin, x * cos + y * sin)
}

pub(crate) fn tanh(x: f64) -> BigInt {
    // Beyond 50, as beyond 9 for `erf`, the result is one to over 100 bits.
    let power = exp(2.0 * x.clamp(-50.0, 50.0));
    over(&power - &*ONE, power + &*ONE)
}

pub(crate) fn erf(x: f64) -> BigInt {
    let x = fixed(x.clamp(-9.0, 9.0));
    let sum = series(&x * 2, &times(&x, &x), |k| (1 - 2 * k, k * (2 * k + 1)));
    over(sum, (&*PI << POINT).sqrt())
}
