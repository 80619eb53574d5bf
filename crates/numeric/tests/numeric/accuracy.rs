//! Holds each function of `math` to the error that its documentation states.
//!
//! `FALCHION_EFFORT=n` tries n times as many arguments, and 4099 tries every `f32`.

use crate::exact;
use falchion_numeric::{Rounding, math};
use num_bigint::BigInt;
use std::f64::consts::FRAC_PI_2;

const EDGES: [f64; 12] = [
    0.0,
    5e-324,
    1e-45,
    1.0,
    88.722_839,
    103.972,
    709.782_712_893_384,
    745.133,
    32768.0,
    f64::MAX,
    f64::INFINITY,
    f64::NAN,
];

/// The `f32` and the `f64` that come nearest to a multiple of π/2.
const NEAR_TURNS: [f64; 2] = [16_367_173.0 * (1u128 << 72) as f64, 5.319_372_648_326_541e255];

fn effort() -> usize {
    std::env::var("FALCHION_EFFORT").map_or(1, |text| text.parse().expect("a whole number"))
}

fn edges() -> impl Iterator<Item = f64> + Clone {
    EDGES.into_iter().chain(NEAR_TURNS).flat_map(|x| [x, -x])
}

fn singles() -> impl Iterator<Item = f32> {
    let spread = (0..=u32::MAX).step_by((4099 / effort()).max(1)).map(f32::from_bits);
    let turns = (1..50_000).map(|n| (f64::from(n) * FRAC_PI_2) as f32);
    edges()
        .map(|x| x as f32)
        .flat_map(|x| [x.next_down(), x, x.next_up()])
        .chain(spread)
        .chain(turns)
}

/// Any bits, subnormals, values at each scale where a function changes, and multiples of π/2.
fn doubles() -> impl Iterator<Item = f64> {
    let mut random = fastrand::Rng::with_seed(1);
    let drawn = (0..250 * effort()).flat_map(move |_| {
        let [a, b, c, d] = [0.5, 2.0, 8.0, 750.0].map(|reach| reach * (2.0 * random.f64() - 1.0));
        let [any, subnormal] = [0, 12].map(|zeros| f64::from_bits(random.u64(..) >> zeros));
        let turns = f64::from(random.u32(..30_000)) * FRAC_PI_2;
        [a, b, c, d, 1.0 + a * a * a, a * b * c, any, subnormal, turns]
    });
    edges().flat_map(|x| [x.next_down(), x, x.next_up()]).chain(drawn)
}

fn single_ulps(found: f32, exact: f64) -> f64 {
    if found.is_nan() || exact.is_nan() || found.is_sign_negative() != exact.is_sign_negative() {
        return if found.is_nan() && exact.is_nan() { 0.0 } else { f64::INFINITY };
    }
    let [found, exact] = [found.into(), exact].map(|x: f64| x.abs().min(2f64.powi(128)));
    libm::ldexp((found - exact).abs(), 23 - libm::ilogb(exact).max(-126))
}

/// Where C fixes the result, it must be `standard`, which is `libm`'s.
fn double_ulps(found: f64, standard: f64, is_fixed: bool, exact: impl Fn() -> BigInt) -> f64 {
    if is_fixed || standard == 0.0 || !standard.is_finite() || found.is_nan() {
        let is_same = found.to_bits() == standard.to_bits() || found.is_nan() && standard.is_nan();
        // At the edge of underflow, zero is one of two right answers.
        let is_near_zero = !is_fixed && standard == 0.0 && found == 5e-324;
        return if is_same || is_near_zero { 0.0 } else { f64::INFINITY };
    }
    exact::ulps(found, &exact())
}

fn hold<A: std::fmt::Debug>(name: &str, bound: f64, errors: impl Iterator<Item = (f64, A)>) {
    let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    println!("{name} is off by {worst:.3} ulp at {at:?}");
    assert!(worst <= bound, "{name} is off by {worst} ulp at {at:?}, and may be by {bound}");
}

macro_rules! bounds {
    ($($function:ident: $bound:literal),*) => {$(
        mod $function {
            use super::*;

            #[test]
            fn in_f32() {
                let error = |x: f32| single_ulps(math::$function(x), libm::$function(x.into()));
                hold(module_path!(), $bound, singles().map(|x| (error(x), x)));
            }

            #[test]
            fn in_f64() {
                let error = |x: f64| {
                    let (found, standard) = (math::$function(x), libm::$function(x));
                    double_ulps(found, standard, !x.is_finite(), || exact::$function(x))
                };
                hold(module_path!(), $bound, doubles().map(|x| (error(x), x)));
            }
        }
    )*};
}

bounds!(exp: 1.0, log: 1.0, sin: 2.0, cos: 2.0, tanh: 3.0, erf: 2.5);

fn points() -> impl Iterator<Item = (f64, f64)> {
    let corners = edges().flat_map(|y| edges().map(move |x| (y, x)));
    corners.chain(doubles().zip(doubles().skip(1)))
}

#[test]
fn atan2_in_f32() {
    let slopes = singles().flat_map(|y| [(y, 1.3), (y, -0.9)]);
    let points = points().map(|(y, x)| (y as f32, x as f32)).chain(slopes);
    let error = |y: f32, x: f32| single_ulps(math::atan2(y, x), libm::atan2(y.into(), x.into()));
    hold("atan2", 2.0, points.map(|(y, x)| (error(y, x), (y, x))));
}

#[test]
fn atan2_in_f64() {
    let error = |y: f64, x: f64| {
        let is_fixed = [y, x].iter().any(|it| *it == 0.0 || !it.is_finite());
        double_ulps(math::atan2(y, x), libm::atan2(y, x), is_fixed, || exact::atan2(y, x))
    };
    hold("atan2", 2.0, points().map(|(y, x)| (error(y, x), (y, x))));
}

#[test]
fn sigmoid_in_f32() {
    let error = |x: f32| single_ulps(math::sigmoid(x), 1.0 / (1.0 + libm::exp(-f64::from(x))));
    hold("sigmoid", 3.0, singles().map(|x| (error(x), x)));
}

#[test]
fn sqrt_and_fma_round_once() {
    hold("sqrt", 0.5, singles().map(|x| (single_ulps(math::sqrt(x), f64::from(x).sqrt()), x)));
    for x in doubles().filter(|x| x.is_finite()) {
        assert_eq!(math::sqrt(math::abs(x)), x.abs().sqrt());
    }
    assert_eq!(math::fma(1.0 + f32::EPSILON, 1.0 - f32::EPSILON, -1.0), -f32::EPSILON.powi(2));
    assert_eq!(math::fma(1.0 + f64::EPSILON, 1.0 - f64::EPSILON, -1.0), -f64::EPSILON.powi(2));
}

#[test]
fn the_sigmoids_reach_one_and_never_pass_it() {
    for x in (0..400_000).map(|i| f64::from(i) / 16384.0) {
        assert!(math::tanh(x) <= 1.0 && math::tanh(x as f32) <= 1.0, "tanh {x}");
        assert!(math::erf(x) <= 1.0 && math::erf(x as f32) <= 1.0, "erf {x}");
    }
    assert_eq!([math::tanh(10f32), math::erf(4f32)], [1.0; 2]);
    assert_eq!([math::tanh(20f64), math::erf(6f64)], [1.0; 2]);
}

#[test]
fn round_agrees_with_the_standard_library() {
    use Rounding::*;
    let halves = (-9..9).map(|i| i as f32 / 2.0).flat_map(|x| [x.next_down(), x, x.next_up()]);
    for x in halves.chain(singles()).filter(|x| !x.is_nan()) {
        let found = [NearestEven, NearestAway, TowardZero, Up, Down].map(|it| math::round(x, it));
        let expected = [x.round_ties_even(), x.round(), x.trunc(), x.ceil(), x.floor()];
        assert_eq!(found.map(f32::to_bits), expected.map(f32::to_bits), "{x:?}");
    }
}
