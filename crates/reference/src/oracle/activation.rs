//! What an activation may make of a value that is only known to lie in a range.

use falchion_gemm_device::Activation;
use std::f64::consts::{PI, SQRT_2};

/// The least and the most that `activation` may give from `low` to `high`, when it is computed in a
/// type that `round` rounds to and that has this `epsilon`.
pub(super) fn range(
    activation: Activation,
    [low, high]: [f64; 2],
    round: fn(f64) -> f64,
    epsilon: f64,
) -> [f64; 2] {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let exact = |x: f64| match activation {
        Activation::Relu | Activation::LeakyRelu(0.0) if x < 0.0 => 0.0,
        Activation::Gelu | Activation::GeluTanh | Activation::Silu if x == f64::NEG_INFINITY => 0.0,
        Activation::LeakyRelu(slope) if x < 0.0 => round(round(slope) * x),
        Activation::Relu | Activation::LeakyRelu(_) => x,
        Activation::Gelu => x / 2.0 * libm::erfc(-x / SQRT_2),
        Activation::GeluTanh => {
            x / 2.0 * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        Activation::Sigmoid => sigmoid(x),
        Activation::Silu => x * sigmoid(x),
        Activation::Tanh => x.tanh(),
        other => panic!("the oracle does not know {other:?}"),
    };
    // The stated 4ε, and one of `f64`'s own for the formulas above.
    let error = |x: f64| {
        (4.0 * epsilon + f64::EPSILON)
            * match activation {
                Activation::Relu | Activation::LeakyRelu(_) => 0.0,
                _ if !x.is_finite() => 0.0,
                Activation::Sigmoid => 1.0,
                Activation::Tanh => x.abs().min(1.0),
                _ => x.abs(),
            }
    };
    // Each falls to one lowest point at most, and rises from there.
    let lowest: f64 = match activation {
        Activation::Gelu => -0.751_791_524_693_564_5,
        Activation::GeluTanh => -0.752_461_422_071_016_3,
        Activation::Silu => -1.278_464_542_761_074,
        _ => 0.0,
    };
    let places = [low, high, lowest.max(low).min(high)];
    let [least, most] = [-1.0, 1.0].map(|side| places.map(|x| exact(x) + side * error(x)));
    if low.is_nan() {
        return [f64::NAN; 2];
    }
    [least.into_iter().fold(f64::NAN, f64::min), most.into_iter().fold(f64::NAN, f64::max)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn single(activation: Activation, ends: [f64; 2]) -> [f64; 2] {
        range(activation, ends, |x| (x as f32).into(), f32::EPSILON.into())
    }

    #[test]
    fn a_range_takes_in_the_dip_between_its_ends() {
        let [least, most] = single(Activation::Gelu, [-3.0, 1.0]);
        assert!((least + 0.169_971).abs() < 2e-6 && (most - 0.841_345).abs() < 2e-6);
        assert_eq!(single(Activation::LeakyRelu(-0.5), [-8.0, 1.0]), [0.0, 4.0]);
    }

    #[test]
    fn the_two_gelus_are_told_apart() {
        let [erf, tanh] = [Activation::Gelu, Activation::GeluTanh].map(|it| single(it, [2.0; 2]));
        assert!(erf[1] < tanh[0]);
    }
}
