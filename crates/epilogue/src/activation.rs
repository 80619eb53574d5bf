//! The activation functions of neural networks.

use core::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E, SQRT_2};
use falchion_numeric::{
    Real,
    math::{self, fast, fma},
};

/// A function of one value. Each keeps a NaN, and gives its limit at either infinity.
///
/// The two ReLUs are correctly rounded. The others are within 4ε·|x| of the exact result, and the
/// sigmoid within 4ε, where ε is 2⁻²³ for `f32` and 2⁻⁵² for `f64`.
///
/// ```
/// use falchion_epilogue::Activation;
///
/// assert_eq!(Activation::LeakyRelu(0.25).apply(-2.0f32), -0.5);
/// assert_eq!(Activation::Sigmoid.apply(0.0f64), 0.5);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// x, or zero where that is negative.
    Relu,
    /// x, times this slope where that is negative.
    LeakyRelu(f64),
    /// x/2·(1 + erf(x/√2)).
    Gelu,
    /// x/2·(1 + tanh(√(2/π)·(x + 0.044715·x³))).
    GeluTanh,
    /// 1/(1 + e⁻ˣ).
    Sigmoid,
    /// x times its sigmoid.
    Silu,
    /// The hyperbolic tangent.
    Tanh,
}

impl Activation {
    /// Its value at `x`. In a kernel, name the variant in place, so that only its code is compiled.
    #[inline(always)]
    pub fn apply<T: Real>(self, x: T) -> T {
        /// 1 + tanh u is twice the sigmoid of 2u, which has no cancellation.
        const TWICE_ROOT: f64 = SQRT_2 * FRAC_2_SQRT_PI;
        match self {
            Self::Relu => Self::relu(x),
            Self::LeakyRelu(slope) => match T::round_from_f64(slope) {
                flat if flat == T::ZERO => Self::relu(x),
                slope => leaky(x, slope),
            },
            Self::Gelu => {
                let half = T::round_from_f64(0.5) * finite_below(x);
                fma(half, erf(T::round_from_f64(FRAC_1_SQRT_2) * x), half)
            }
            Self::GeluTanh => {
                finite_below(x) * sigmoid_of_cubic(x, TWICE_ROOT, 0.044715 * TWICE_ROOT)
            }
            Self::Sigmoid => sigmoid_of_cubic(x, 1.0, 0.0),
            Self::Silu => finite_below(x) * sigmoid_of_cubic(x, 1.0, 0.0),
            Self::Tanh => math::tanh(x),
        }
    }

    #[inline(always)]
    fn relu<T: Real>(x: T) -> T {
        if x < T::ZERO { T::ZERO } else { x }
    }
}

/// The activation of a gated linear unit's gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
#[non_exhaustive]
pub enum Gating {
    /// [`Activation::Silu`], as in SwiGLU.
    Silu,
    /// [`Activation::Gelu`], as in GeGLU.
    Gelu,
    /// [`Activation::GeluTanh`].
    GeluTanh,
}

impl From<Gating> for Activation {
    #[inline(always)]
    fn from(gating: Gating) -> Self {
        match gating {
            Gating::Silu => Self::Silu,
            Gating::Gelu => Self::Gelu,
            Gating::GeluTanh => Self::GeluTanh,
        }
    }
}

/// `x` as the factor of a gate, which is zero long before the floor: -∞ times that would be a NaN.
/// In `f32` it is one `max`, which drops a NaN that the gate keeps. In `f64` a `max` takes several
/// instructions, and registers that the largest tile does not have.
#[inline(always)]
fn finite_below<T: Real>(x: T) -> T {
    let floor = T::round_from(f32::MIN);
    let is_kept = if size_of::<T>() == 4 { x > floor } else { x != -T::INFINITY };
    if is_kept { x } else { floor }
}

/// For a `slope` that is not zero.
#[inline(always)]
pub(crate) fn leaky<T: Real>(x: T, slope: T) -> T {
    if x < T::ZERO { slope * x } else { x }
}

/// The GPU has special-function units for `f32` alone.
const fn is_single<T>() -> bool {
    size_of::<T>() == size_of::<f32>()
}

#[inline(always)]
fn erf<T: Real>(x: T) -> T {
    if const { is_single::<T>() } { T::round_from(fast::erf(x.as_f32())) } else { math::erf(x) }
}

/// The sigmoid of `linear`·x + `cubic`·x³.
#[inline(always)]
fn sigmoid_of_cubic<T: Real>(x: T, linear: f64, cubic: f64) -> T {
    let times = |factor: f64| {
        let [first, third] = [linear, cubic].map(|it| T::round_from_f64(factor * it));
        x * if cubic == 0.0 { first } else { fma(x * x, third, first) }
    };
    if const { is_single::<T>() } {
        T::round_from(fast::reciprocal(1.0 + fast::exp2(times(-LOG2_E).as_f32())))
    } else {
        math::sigmoid(times(1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::{Activation::*, *};

    const CURVES: [Activation; 5] = [Gelu, GeluTanh, Sigmoid, Silu, Tanh];

    fn by_definition(activation: Activation, x: f64) -> f64 {
        let root = (2.0 / core::f64::consts::PI).sqrt();
        match activation {
            Gelu => x / 2.0 * libm::erfc(-x / SQRT_2),
            GeluTanh => x / 2.0 * (1.0 + (root * (x + 0.044715 * x.powi(3))).tanh()),
            Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Silu => x / (1.0 + (-x).exp()),
            _ => x.tanh(),
        }
    }

    #[test]
    fn each_curve_is_within_its_bound_in_both_types() {
        let near = (-40_000..40_000).map(|step| step as f32 / 3001.0);
        let far = (-100..127).flat_map(|power| [-1.3, 1.3].map(|it| it * 2f32.powi(power)));
        for (activation, x) in near.chain(far).flat_map(|x| CURVES.map(|it| (it, x))) {
            let exact = by_definition(activation, x.into());
            let scale = if activation == Sigmoid { 4.0 } else { 4.0 * f64::from(x.abs()) };
            let single = f64::from(activation.apply(x)) - exact;
            let double = activation.apply(f64::from(x)) - exact;
            assert!(single.abs() <= scale * f64::from(f32::EPSILON), "{activation:?} of {x}");
            assert!(double.abs() <= scale * f64::EPSILON, "{activation:?} of {x} in f64");
        }
    }

    #[test]
    fn the_tails_of_the_sigmoids_keep_their_digits() {
        let ratio = |activation: Activation, x: f32, exact| f64::from(activation.apply(x)) / exact;
        assert!((ratio(Sigmoid, -60.0, (-60f64).exp()) - 1.0).abs() < 1e-5);
        assert!((ratio(GeluTanh, -5.0, by_definition(GeluTanh, -5.0)) - 1.0).abs() < 1e-5);
    }

    #[test]
    fn a_nan_stays_and_infinity_gives_the_limit() {
        for activation in CURVES.into_iter().chain([Relu, LeakyRelu(0.5)]) {
            let limit = if matches!(activation, Sigmoid | Tanh) { 1.0 } else { f32::INFINITY };
            assert!(activation.apply(f32::NAN).is_nan() && activation.apply(f64::NAN).is_nan());
            assert_eq!(activation.apply(f32::INFINITY), limit, "{activation:?}");
            assert_eq!(activation.apply(f64::INFINITY), limit.into(), "{activation:?}");
        }
        for activation in CURVES.into_iter().chain([Relu, LeakyRelu(0.0)]) {
            let limit = if activation == Tanh { -1.0 } else { 0.0 };
            assert_eq!(activation.apply(f32::NEG_INFINITY), limit, "{activation:?}");
            assert_eq!(activation.apply(f64::NEG_INFINITY), limit.into(), "{activation:?}");
        }
    }
}
