//! From a sum to an element of D.

use super::{activation, sum::Arithmetic};
use crate::{HostMatrix, format::Format};
use falchion_gemm_device::Activation;
use falchion_numeric::Complex;

/// What scales A·B or C.
#[derive(Clone, Copy, Debug)]
pub(super) enum Factor<'a> {
    Value(Complex<f64>),
    Memory(HostMatrix<'a>),
}

impl Factor<'_> {
    pub(super) const ZERO: Self = Self::Value(Complex::ZERO);

    fn get(&self, at: [usize; 3]) -> f64 {
        self.get_complex(at).re
    }

    pub(super) fn get_complex(&self, at: [usize; 3]) -> Complex<f64> {
        match self {
            Self::Value(value) => *value,
            Self::Memory(operand) => operand.get_complex(at),
        }
    }

    fn is_integer(&self) -> bool {
        match self {
            Self::Value(value) => f64::from(value.re as i32) == value.re,
            Self::Memory(operand) => operand.format.is_integer,
        }
    }
}

/// What the epilogue computes in.
#[derive(Clone, Copy, Debug)]
pub(super) enum Route {
    Exact,
    Single,
    Double,
}

/// clamp(activation(alpha·row·column·sum + beta·C + bias)).
#[derive(Clone, Copy, Debug)]
pub(super) struct Epilogue<'a> {
    pub(super) alpha: Factor<'a>,
    /// For rows, and for columns.
    pub(super) scales: [Option<Factor<'a>>; 2],
    pub(super) beta: Factor<'a>,
    pub(super) c: Factor<'a>,
    pub(super) bias: Factor<'a>,
    pub(super) activation: Option<Activation>,
    pub(super) limits: [f64; 2],
}

impl Epilogue<'_> {
    pub(super) const IDENTITY: Self = Self {
        alpha: Factor::Value(Complex::ONE),
        scales: [None; 2],
        beta: Factor::ZERO,
        c: Factor::ZERO,
        bias: Factor::ZERO,
        activation: None,
        limits: [f64::NEG_INFINITY, f64::INFINITY],
    };

    pub(super) fn route(&self, arithmetic: Arithmetic, d: Format) -> Route {
        let is_whole = self.scales.iter().all(Option::is_none)
            && [self.alpha, self.beta, self.c, self.bias].iter().all(Factor::is_integer)
            && matches!(self.activation, None | Some(Activation::Relu))
            && self.limits.iter().all(|limit| limit.floor() == *limit);
        if arithmetic.is_integer() && d.is_integer && is_whole {
            Route::Exact
        } else if arithmetic == Arithmetic::Double {
            Route::Double
        } else {
            Route::Single
        }
    }

    /// The least and the most that the element `at` may be before it is rounded to D's type, for a
    /// sum between these `ends`. With none, A·B is left out.
    pub(super) fn range(&self, route: Route, ends: Option<[f64; 2]>, at: [usize; 3]) -> [f64; 2] {
        let (round, epsilon): (fn(f64) -> f64, f64) = match route {
            Route::Single => (|x| (x as f32).into(), f32::EPSILON.into()),
            Route::Exact | Route::Double => (|x| x, f64::EPSILON),
        };
        let combine = |end: usize| self.combine(route, ends.map(|ends| ends[end]), at);
        let one = combine(0);
        let other = if ends.is_some_and(|[low, high]| low != high) { combine(1) } else { one };
        let range = [one.min(other), one.max(other)];
        let range =
            self.activation.map_or(range, |it| activation::range(it, range, round, epsilon));
        range.map(|end| end.clamp(round(self.limits[0]), round(self.limits[1])))
    }

    /// What the activation is applied to. It is monotonic in the sum.
    fn combine(&self, route: Route, sum: Option<f64>, at: [usize; 3]) -> f64 {
        let [alpha, row, column, sum] = sum.map_or([0.0; 4], |sum| {
            let [row, column] =
                self.scales.each_ref().map(|it| it.as_ref().map_or(1.0, |it| it.get(at)));
            [self.alpha.get(at), row, column, sum]
        });
        let (beta, bias) = (self.beta.get(at), self.bias.get(at));
        let c = if beta == 0.0 { 0.0 } else { self.c.get(at) };
        match route {
            Route::Exact => {
                (alpha as i128 * sum as i128 + beta as i128 * c as i128 + bias as i128) as f64
            }
            Route::Single => {
                let factor = alpha as f32 * row as f32 * column as f32;
                factor.mul_add(sum as f32, beta as f32 * c as f32 + bias as f32).into()
            }
            Route::Double => (alpha * row * column).mul_add(sum, beta * c + bias),
        }
    }
}
