//! One GEMM to time, in all but its values.

use crate::{element, operation::Operation};
use anyhow::{Result, ensure};
use falchion::{ElementType, Layout, Shape};
use serde::Serialize;
use std::fmt;

/// No extent is zero.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Problem {
    /// Of a row of a shapes file.
    pub(crate) class: String,
    pub(crate) m: usize,
    pub(crate) n: usize,
    pub(crate) k: usize,
    pub(crate) batch: usize,
    /// Whether the batch is of groups of rows, which then have `m` on average.
    #[serde(rename = "ragged", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_ragged: bool,
}

impl Problem {
    /// The shapes of A, B and D.
    pub(crate) fn shapes(&self) -> [Shape; 3] {
        let Self { m, n, k, batch, .. } = *self;
        [(batch, m, k), (batch, k, n), (batch, m, n)].map(Shape::from)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { m, n, k, batch, .. } = self;
        match batch {
            _ if self.is_ragged => f.pad(&format!("{batch} groups of ~{m}x{n}x{k}")),
            1 => f.pad(&format!("{m}x{n}x{k}")),
            _ => f.pad(&format!("{batch} of {m}x{n}x{k}")),
        }
    }
}

/// Whether a matrix's rows or its columns are contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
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

/// D = activation(alpha·scales·A·B + beta·C + bias). C is like D.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Job {
    pub(crate) problem: Problem,
    pub(crate) operation: Operation,
    /// Of A, B and D.
    pub(crate) orders: [Order; 3],
    pub(crate) output: ElementType,
    pub(crate) alpha: f64,
    pub(crate) beta: f64,
    /// In f32, for each row and for each column.
    pub(crate) has_scales: bool,
    pub(crate) has_bias: bool,
    /// Whether C is D itself.
    pub(crate) accumulates: bool,
}

impl Job {
    /// A·B in the operands' natural output, with a bias only before an activation.
    pub(crate) fn plain(problem: Problem, operation: Operation, orders: [Order; 3]) -> Self {
        let output = element::natural_output(operation.a);
        let has_bias = operation.activation.is_some();
        Self {
            problem,
            operation,
            orders,
            output,
            alpha: 1.0,
            beta: 0.0,
            has_scales: false,
            has_bias,
            accumulates: false,
        }
    }

    /// As much as a launch reads, at least, of a B whose dense form has this `size`.
    pub(crate) fn read_of_b(&self, size: usize) -> usize {
        if self.operation.is_quantised { size / 4 } else { size }
    }

    /// The layouts of A, B and D in memory, where k counts words if the operand is packed.
    pub(crate) fn layouts(&self) -> [Layout; 3] {
        let mut shapes = self.problem.shapes();
        let words = |of| {
            if element::is_packed(of) { element::words(of, self.problem.k) } else { self.problem.k }
        };
        (shapes[0].columns, shapes[1].rows) = (words(self.operation.a), words(self.operation.b));
        std::array::from_fn(|matrix| self.orders[matrix].layout(shapes[matrix]))
    }
}

/// Refuses orders of A and B that the operands of `operation` cannot have.
pub(crate) fn check_orders(operation: Operation, [a, b]: [Order; 2]) -> Result<()> {
    for (operand, is_along_k) in
        [(operation.a, a == Order::RowMajor), (operation.b, b == Order::ColumnMajor)]
    {
        ensure!(
            is_along_k || !element::is_packed(operand),
            "{operand} is packed along k, so an A of it is row-major, and a B column-major"
        );
    }
    ensure!(
        a != b || operation.triangle.is_none(),
        "the B of a triangle is A's transpose, so one is row-major and the other column-major"
    );
    ensure!(
        a == Order::RowMajor || !operation.sparse,
        "a sparse A is compressed row by row, so it is row-major"
    );
    ensure!(
        b == Order::ColumnMajor || operation.weights.is_none(),
        "a quantised B has its groups along k, so it is column-major"
    );
    Ok(())
}
