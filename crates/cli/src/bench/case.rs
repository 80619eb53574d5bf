//! One thing to time: a problem, an operation and a layout.

use crate::{element, operation::Operation};
use anyhow::{Result, ensure};
use falchion::{Layout, Shape};
use serde::{Serialize, Serializer, ser::SerializeStruct};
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

impl OperandOrders {
    /// Refuses an order that the operands of `operation` cannot have.
    pub(super) fn check(self, operation: Operation) -> Result<()> {
        ensure!(
            self == Self::Rc || !element::is_packed(operation.a),
            "{} is packed along k, so its only layout is rc",
            operation.a
        );
        ensure!(
            matches!(self, Self::Rc | Self::Rr) || !operation.sparse,
            "a sparse A is compressed row by row, so the only layouts are rc and rr"
        );
        Ok(())
    }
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
    #[serde(flatten, serialize_with = "as_fields")]
    pub(super) operation: Operation,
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

    /// The layouts of A, B and D in memory, where k counts words if the operands are packed.
    pub(super) fn layouts(&self) -> [Layout; 3] {
        let (orders, mut shapes) = (self.orders(), self.problem.shapes());
        if element::is_packed(self.operation.a) {
            let words = element::words(self.operation.a, self.problem.k);
            (shapes[0].columns, shapes[1].rows) = (words, words);
        }
        std::array::from_fn(|matrix| orders[matrix].layout(shapes[matrix]))
    }
}

pub(super) fn as_text<S: Serializer>(value: &impl fmt::Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}

/// A and B have one type here.
pub(super) fn as_fields<S: Serializer>(operation: &Operation, to: S) -> Result<S::Ok, S::Error> {
    let mut fields = to.serialize_struct("Operation", 5)?;
    fields.serialize_field("type", operation.a.name())?;
    fields.serialize_field("sparse", &operation.sparse)?;
    fields.serialize_field("bit_op", &operation.bit_op)?;
    fields.serialize_field("fast_accumulation", &operation.fast_accumulation)?;
    fields.serialize_field("activation", &operation.activation)?;
    fields.end()
}
