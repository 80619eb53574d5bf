//! One run's row, with cutlass_profiler's columns.

use super::flags::Kind;
use crate::workload::{Job, Order};
use falchion::{ElementType, KernelInfo};
use serde::Serialize;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Disposition {
    Passed,
    Incorrect,
    NotVerified,
    /// The library refused it, or the device failed.
    Failed,
}

impl Disposition {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Incorrect => "incorrect",
            Self::NotVerified => "not_verified",
            Self::Failed => "failed",
        }
    }
}

/// What came of one run.
pub(super) struct Outcome {
    pub(super) disposition: Disposition,
    pub(super) schedule: Option<String>,
    pub(super) runtime: Option<Duration>,
    /// Why it is incorrect, or failed.
    pub(super) error: Option<anyhow::Error>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Record {
    problem: usize,
    provider: &'static str,
    operation_kind: &'static str,
    pub(super) operation: &'static str,
    pub(super) disposition: Disposition,
    status: &'static str,
    #[serde(rename = "m")]
    m: usize,
    #[serde(rename = "n")]
    n: usize,
    #[serde(rename = "k")]
    k: usize,
    pub(super) a: String,
    pub(super) b: String,
    pub(super) c: String,
    #[serde(rename = "alpha")]
    alpha: f64,
    #[serde(rename = "beta")]
    beta: f64,
    /// As asked for.
    #[serde(rename = "split_k_slices")]
    split_k_slices: Option<u32>,
    #[serde(rename = "batch_count")]
    batch_count: usize,
    #[serde(rename = "op_class")]
    op_class: &'static str,
    #[serde(rename = "schedule")]
    pub(super) schedule: Option<String>,
    bytes: u128,
    flops: u128,
    /// In milliseconds.
    pub(super) runtime: Option<f64>,
    #[serde(rename = "GB/s")]
    pub(super) bandwidth: Option<f64>,
    #[serde(rename = "GFLOPs")]
    pub(super) gflops: Option<f64>,
}

impl Record {
    pub(super) fn new(
        (number, job): (usize, &Job),
        (kernel, split_k_slices): (&KernelInfo, Option<u32>),
        outcome: &Outcome,
    ) -> Self {
        let Job { problem, operation, orders, output, alpha, beta, .. } = job;
        let tensor = |element: ElementType, order| {
            format!("{element}:{}", if order == Order::RowMajor { "row" } else { "column" })
        };
        let [m, n, k, batch] =
            [problem.m, problem.n, problem.k, problem.batch].map(|it| it as u128);
        let bytes =
            |elements: u128, of| (elements * crate::element::stored(of).bits() as u128).div_ceil(8);
        let stored_of_a = if operation.sparse { m * k.div_ceil(2) } else { m * k };
        let (of_b, of_d) =
            if operation.triangle.is_some() { (0, n * (n + 1) / 2) } else { (k * n, m * n) };
        let outputs = bytes(of_d, *output) * if *beta == 0.0 { 1 } else { 2 };
        let bytes = batch * (bytes(stored_of_a, operation.a) + bytes(of_b, operation.b) + outputs);
        // The second term is the epilogue's, which cutlass_profiler counts too.
        let flops =
            (u128::from(operation.operations_per_product()) * of_d * (k + 1)).saturating_mul(batch);
        let seconds = outcome.runtime.map(|runtime| runtime.as_secs_f64());
        let rounded = |value: f64| (value * 1e6).round() / 1e6;
        Self {
            problem: number,
            provider: "Falchion",
            operation_kind: Kind::of(*operation).name(),
            operation: kernel.name(),
            disposition: outcome.disposition,
            status: if outcome.disposition == Disposition::Failed { "error" } else { "success" },
            m: problem.m,
            n: problem.n,
            k: problem.k,
            a: tensor(operation.a, orders[0]),
            b: tensor(operation.b, orders[1]),
            c: tensor(*output, orders[2]),
            alpha: *alpha,
            beta: *beta,
            split_k_slices,
            batch_count: problem.batch,
            op_class: kernel.op_class().name(),
            schedule: outcome.schedule.clone(),
            bytes,
            flops,
            runtime: seconds.map(|seconds| rounded(seconds * 1e3)),
            bandwidth: seconds.map(|seconds| rounded(bytes as f64 / f64::from(1 << 30) / seconds)),
            gflops: seconds.map(|seconds| rounded(flops as f64 / 1e9 / seconds)),
        }
    }
}
