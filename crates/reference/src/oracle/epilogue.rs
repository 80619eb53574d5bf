//! From a sum to an element of D.

use super::sum::Arithmetic;
use crate::{Operand, format::Format};

/// What scales A·B or C.
#[derive(Clone, Copy, Debug)]
pub(super) enum Factor<'a> {
    Value(f64),
    Memory(Operand<'a>),
}

impl Factor<'_> {
    fn get(&self, at: [usize; 3]) -> f64 {
        match self {
            Self::Value(value) => *value,
            Self::Memory(operand) => operand.get(at),
        }
    }

    fn is_integer(&self) -> bool {
        match self {
            Self::Value(value) => f64::from(*value as i32) == *value,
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

/// alpha·row·column·sum + beta·C.
#[derive(Clone, Copy, Debug)]
pub(super) struct Epilogue<'a> {
    pub(super) alpha: Factor<'a>,
    /// For rows, and for columns.
    pub(super) scales: [Option<Factor<'a>>; 2],
    pub(super) beta: Factor<'a>,
    pub(super) c: Factor<'a>,
}

impl Epilogue<'_> {
    pub(super) const IDENTITY: Self = Self {
        alpha: Factor::Value(1.0),
        scales: [None; 2],
        beta: Factor::Value(0.0),
        c: Factor::Value(0.0),
    };

    pub(super) fn route(&self, arithmetic: Arithmetic, d: Format) -> Route {
        let is_whole = self.scales.iter().all(Option::is_none)
            && [self.alpha, self.beta, self.c].iter().all(Factor::is_integer);
        if arithmetic.is_integer() && d.is_integer && is_whole {
            Route::Exact
        } else if arithmetic == Arithmetic::Double {
            Route::Double
        } else {
            Route::Single
        }
    }

    /// The element `at`, before it is rounded to D's type. With no `sum` it is beta·C alone.
    pub(super) fn apply(&self, route: Route, sum: Option<f64>, at: [usize; 3]) -> f64 {
        let [alpha, row, column, sum] = sum.map_or([0.0; 4], |sum| {
            let [row, column] =
                self.scales.each_ref().map(|it| it.as_ref().map_or(1.0, |it| it.get(at)));
            [self.alpha.get(at), row, column, sum]
        });
        let beta = self.beta.get(at);
        let c = if beta == 0.0 { 0.0 } else { self.c.get(at) };
        match route {
            // Whatever this rounds or saturates is far beyond where D saturates.
            Route::Exact => {
                (alpha as i64 * sum as i64).saturating_add(beta as i64 * c as i64) as f64
            }
            Route::Single => {
                let factor = alpha as f32 * row as f32 * column as f32;
                factor.mul_add(sum as f32, beta as f32 * c as f32).into()
            }
            Route::Double => (alpha * row * column).mul_add(sum, beta * c),
        }
    }
}
