//! One thing to time: a problem, a type and a layout.

use falchion::{ElementType, Layout, Shape};
use serde::{Serialize, Serializer};
use std::fmt;

/// A row of a shapes file. No extent is zero.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(super) struct Problem {
    pub(super) class: String,
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) k: usize,
    pub(super) batch: usize,
}

impl Problem {
    /// The shapes of A, B and D.
    pub(super) fn shapes(&self) -> [Shape; 3] {
        let Self { m, n, k, batch, .. } = *self;
        [(batch, m, k), (batch, k, n), (batch, m, n)].map(Shape::from)
    }

    /// Counts a multiply-add as two.
    pub(super) fn operations(&self) -> f64 {
        [2, self.m, self.n, self.k, self.batch].iter().map(|&factor| factor as f64).product()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { m, n, k, batch, .. } = self;
        match batch {
            1 => f.pad(&format!("{m}x{n}x{k}")),
            _ => f.pad(&format!("{batch} of {m}x{n}x{k}")),
        }
    }
}

/// Whether a matrix's rows or its columns are contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    RowMajor,
    ColumnMajor,
}

impl Order {
    fn layout(self, shape: Shape) -> Layout {
        match self {
            Self::RowMajor => Layout::row_major(shape),
            Self::ColumnMajor => Layout::column_major(shape),
        }
    }
}

/// The value of `--layout`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub(super) enum OperandOrders {
    /// A row-major, B column-major
    Rc,
    /// Both row-major
    Rr,
    /// A column-major, B row-major
    Cr,
    /// Both column-major
    Cc,
}

impl fmt::Display for OperandOrders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Case {
    #[serde(flatten)]
    pub(super) problem: Problem,
    #[serde(rename = "type", serialize_with = "as_text")]
    pub(super) element: ElementType,
    #[serde(serialize_with = "as_text")]
    pub(super) layout: OperandOrders,
}

impl Case {
    /// The orders of A, B and D.
    pub(super) fn orders(&self) -> [Order; 3] {
        use Order::{ColumnMajor, RowMajor};
        match self.layout {
            OperandOrders::Rc => [RowMajor, ColumnMajor, RowMajor],
            OperandOrders::Rr => [RowMajor, RowMajor, RowMajor],
            OperandOrders::Cr => [ColumnMajor, RowMajor, RowMajor],
            OperandOrders::Cc => [ColumnMajor, ColumnMajor, RowMajor],
        }
    }

    /// The layouts of A, B and D.
    pub(super) fn layouts(&self) -> [Layout; 3] {
        let (orders, shapes) = (self.orders(), self.problem.shapes());
        std::array::from_fn(|matrix| orders[matrix].layout(shapes[matrix]))
    }
}

pub(super) fn as_text<S: Serializer>(value: &impl fmt::Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}
