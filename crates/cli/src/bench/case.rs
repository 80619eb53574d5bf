//! One thing to time: a problem, an operation and a layout.

use crate::{
    operation::Operation,
    workload::{Job, Order, Problem},
};
use serde::{Serialize, Serializer, ser::SerializeStruct};
use std::fmt;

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
    pub(super) fn orders(self) -> [Order; 2] {
        use Order::{ColumnMajor, RowMajor};
        match self {
            Self::Rc => [RowMajor, ColumnMajor],
            Self::Rr => [RowMajor, RowMajor],
            Self::Cr => [ColumnMajor, RowMajor],
            Self::Cc => [ColumnMajor, ColumnMajor],
        }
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
    /// For each row and for each column.
    #[serde(rename = "scales")]
    pub(super) has_scales: bool,
    #[serde(rename = "bias")]
    pub(super) has_bias: bool,
    pub(super) c: Option<Addend>,
    /// What it is called, if it is a model's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) layer: Option<String>,
}

/// What C is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Addend {
    Residual,
    /// D, which is accumulated into.
    Itself,
}

impl Case {
    /// The orders of A, B and D.
    pub(super) fn orders(&self) -> [Order; 3] {
        let [a, b] = self.layout.orders();
        [a, b, Order::RowMajor]
    }

    pub(super) fn job(&self) -> Job {
        let plain = Job::plain(self.problem.clone(), self.operation, self.orders());
        let Self { has_scales, has_bias, c, .. } = *self;
        let beta = c.map_or(0.0, |_| 1.0);
        Job { has_scales, has_bias, beta, accumulates: c == Some(Addend::Itself), ..plain }
    }

    /// Counts a real multiply-add as two.
    pub(super) fn operations(&self) -> f64 {
        let Problem { m, n, k, batch, .. } = self.problem;
        let row = if self.operation.triangle.is_some() { (n + 1) as f64 / 2.0 } else { n as f64 };
        let rest: f64 = [m, k, batch].map(|it| it as f64).iter().product();
        row * rest * f64::from(self.operation.operations_per_product())
    }

    /// Whether it is always timed with a kernel between launches.
    pub(super) fn stands_alone(&self) -> bool {
        self.layer.is_some() || self.problem.class == "everyday"
    }

    /// The size of one set of A, B, C and D.
    pub(super) fn bytes(&self) -> usize {
        let job = self.job();
        let [a, b, d] = job.problem.shapes().map(|it| it.batch * it.rows * it.columns);
        let outputs = if job.beta == 0.0 { 1 } else { 2 };
        ((a + job.read_of_b(b)) * job.operation.a.bits() + outputs * d * job.output.bits()) / 8
    }

    /// What it shares with the cases whose mean it is a part of. A model's layers differ in their
    /// activations and layouts.
    pub(super) fn kind(&self) -> (Operation, Option<OperandOrders>) {
        match self.layer {
            Some(_) => (Operation { activation: None, ..self.operation }, None),
            None => (self.operation, Some(self.layout)),
        }
    }

    /// As in "520x576x1536 smollm2-135m down + residual".
    pub(super) fn label(&self) -> String {
        let name = self.layer.as_deref().unwrap_or_default();
        let bias = if self.has_bias && self.layer.is_some() { " + bias" } else { "" };
        let residual = if self.c == Some(Addend::Residual) { " + residual" } else { "" };
        format!("{} {name}", self.problem).trim_end().to_owned() + bias + residual
    }
}

pub(super) fn as_text<S: Serializer>(value: &impl fmt::Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}

/// A and B have one type here.
pub(super) fn as_fields<S: Serializer>(operation: &Operation, to: S) -> Result<S::Ok, S::Error> {
    let mut fields = to.serialize_struct("Operation", 8)?;
    fields.serialize_field("type", operation.a.name())?;
    fields.serialize_field("sparse", &operation.sparse)?;
    fields.serialize_field("weights", &operation.weights)?;
    fields.serialize_field("bit_op", &operation.bit_op)?;
    fields.serialize_field("fast_accumulation", &operation.fast_accumulation)?;
    fields.serialize_field("fast_f32", &operation.fast_f32)?;
    fields.serialize_field("triangle", &operation.triangle)?;
    fields.serialize_field("activation", &operation.activation)?;
    fields.end()
}
