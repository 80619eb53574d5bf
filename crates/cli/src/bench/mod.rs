//! `falchion bench`: times the library beside NVIDIA's, and checks what it times.
#![cfg_attr(
    not(feature = "cuda"),
    allow(dead_code, reason = "all but the GPU's own part is built and tested without a GPU")
)]

mod agenda;
mod case;
mod chart;
#[cfg(feature = "cuda")]
mod gpu;
mod report;
mod suite;

use crate::{
    catalogue, element,
    failure::{Failure, OrFailure},
    files::Destination,
    operation::{Activation, BitOp},
};
use agenda::Agenda;
use case::OperandOrders;
use falchion::{ElementType, OpClass};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Only the shapes of these classes [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    class: Vec<String>,
    /// The types of the operands; D is s32 for integers and b1, bf16 for fp8, or else the same
    #[arg(long = "type", value_name = "T", value_delimiter = ',', default_value = "bf16")]
    #[arg(value_parser = element::operand_parser())]
    types: Vec<ElementType>,
    /// What b1 operands count [default: xor]
    #[arg(long, value_name = "OP", value_enum, value_delimiter = ',')]
    bit_op: Vec<BitOp>,
    /// A is 2:4 sparse, and is compressed before the timing; the peer is cuSPARSELt
    #[arg(long)]
    sparse: bool,
    /// Let fp8 sums stay in the tensor core, for the peer too
    #[arg(long)]
    fast_accumulation: bool,
    /// Add a bias to each row, and apply this; the peer fuses relu and gelu-tanh
    #[arg(long, value_name = "NAME", value_enum)]
    activation: Option<Activation>,
    /// Whether A and B are row-major or column-major; D is row-major
    #[arg(long, value_enum, value_delimiter = ',', default_value = "rc")]
    layout: Vec<OperandOrders>,
    /// A table with the columns class, m, n, k and batch [default: the built-in suite]
    #[arg(long, value_name = "FILE.csv")]
    shapes: Option<PathBuf>,
    /// Multiply with these instructions [default: the fastest that the GPU has]
    #[arg(long, value_name = "CLASS", value_parser = catalogue::op_class_parser())]
    op_class: Option<OpClass>,
    /// Time each of these kernels, from `falchion kernels`, on the cases that it can do
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    kernel: Vec<String>,
    /// Time Falchion alone
    #[arg(long)]
    no_peer: bool,
    /// Time bursts of 20 launches, each after an idle second, which shows peak rates
    #[arg(long)]
    burst: bool,
    /// Also time every kernel and schedule that the library weighs, to see how well it chose
    #[arg(long, conflicts_with = "burst")]
    all_choices: bool,
    /// Also draw the ratio to the peer, shape by shape
    #[arg(long, value_name = "FILE.svg", conflicts_with = "no_peer")]
    chart: Option<PathBuf>,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let agenda = Agenda::new(arguments).or_refuse()?;
    let destination = |path: &Option<PathBuf>| path.as_deref().map(Destination::new).transpose();
    let (json, chart) =
        (destination(&arguments.json).or_refuse()?, destination(&arguments.chart).or_refuse()?);
    let report = measure(&agenda, arguments)?;
    if let Some(json) = json {
        json.write(&[report.to_json().or_fail()?.as_bytes()]).or_fail()?;
    }
    if let Some(chart) = chart {
        chart.write(&[report.chart().to_svg().as_bytes()]).or_fail()?;
    }
    report.finish()
}

#[cfg(feature = "cuda")]
fn measure(agenda: &Agenda, arguments: &Arguments) -> Result<report::Report, Failure> {
    let device = crate::backend::open_gpu().map_err(needs_gpu)?;
    let gpu = gpu::Gpu::new(device, &agenda.cases, arguments).or_fail()?;
    let mut report = report::Report::start(gpu.setting(), &agenda.cases)?;
    let mut pool = crate::workload::Pool::default();
    for case in &agenda.cases {
        gpu.measure(case, &agenda.preferences(case.operation), &mut pool, &mut report)?;
    }
    Ok(report)
}

#[cfg(not(feature = "cuda"))]
fn measure(_: &Agenda, _: &Arguments) -> Result<report::Report, Failure> {
    Err(needs_gpu(crate::backend::not_built()))
}

fn needs_gpu(reason: anyhow::Error) -> Failure {
    Failure::Refused(reason.context("bench needs a GPU"))
}
