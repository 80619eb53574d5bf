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
    pub(super) row: Factor<'a>,
    pub(super) column: Factor<'a>,
    pub(super) beta: Factor<'a>,
    pub(super) c: Factor<'a>,
}

impl Epilogue<'_> {
    pub(super) const IDENTITY: Self = Self {
        alpha: Factor::Value(1.0),
        row: Factor::Value(1.0),
        column: Factor::Value(1.0),
        beta: Factor::Value(0.0),
        c: Factor::Value(0.0),
    };

    pub(super) fn route(&self, arithmetic: Arithmetic, d: Format) -> Route {
        let terms = [self.alpha, self.row, self.column, self.beta, self.c];
        if arithmetic.is_integer() && d.is_integer && terms.iter().all(Factor::is_integer) {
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
            [self.alpha.get(at), self.row.get(at), self.column.get(at), sum]
        });
        let beta = self.beta.get(at);
        let c = if beta == 0.0 { 0.0 } else { self.c.get(at) };
        let terms = [alpha, row, column, sum, beta, c];
        match route {
            Route::Exact => {
                let [alpha, row, column, sum, beta, c] = terms.map(|term| i128::from(term as i64));
                // Whatever this changes is far beyond where D saturates.
                let limit = i128::from(i64::MAX);
                (alpha * row * column * sum + beta * c).clamp(-limit, limit) as i64 as f64
            }
            Route::Single => {
                let [alpha, row, column, sum, beta, c] = terms.map(|term| term as f32);
                (alpha * row * column).mul_add(sum, beta * c).into()
            }
            Route::Double => (alpha * row * column).mul_add(sum, beta * c),
        }
    }
}
