//! `falchion bench`: times the library beside NVIDIA's, and checks what it times.
#![cfg_attr(
    not(feature = "cuda"),
    allow(dead_code, reason = "all but the GPU's own part is built and tested without a GPU")
)]

mod agenda;
pub(crate) mod calibrate;
mod case;
mod chart;
#[cfg(feature = "cuda")]
mod gpu;
mod models;
mod report;
mod suite;
mod table;

use crate::{
    catalogue, element,
    failure::{Failure, OrFailure, say},
    operation::{Activation, BitOp},
    report_file::ReportFile,
};
use agenda::Agenda;
use case::{Case, OperandOrders};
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
    /// Time models' layers in decode, prefill and training, from a table with the columns model, layer, n, k, bias, activation and residual [default: six models]
    #[arg(long, value_name = "FILE.csv", conflicts_with_all = ["shapes", "layout", "activation", "sparse", "burst"])]
    models: Option<Option<PathBuf>>,
    /// Draw the models' token counts from this [default: a new one]
    #[arg(long, value_name = "N", requires = "models")]
    seed: Option<u64>,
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
    /// Print the cases and time nothing, which needs no GPU
    #[arg(long, conflicts_with_all = ["json", "chart"])]
    list: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let agenda = Agenda::new(arguments).or_refuse()?;
    let [json, chart] = report_files(arguments).or_refuse()?;
    if arguments.list {
        agenda.seed.iter().try_for_each(|seed| say!("seed {seed}"))?;
        return agenda.cases.iter().try_for_each(
            |case @ Case { problem, operation, layout, .. }| {
                say!("{}: {}, {operation}, {layout}", problem.class, case.label())
            },
        );
    }
    let report = measure(&agenda, arguments)?;
    if let Some(json) = json {
        json.write(report.to_json().or_fail()?).or_fail()?;
    }
    if let Some(chart) = chart {
        chart.write(report.chart().to_svg()).or_fail()?;
    }
    report.finish()
}

/// Those of `--json` and `--chart`, which may replace neither the shapes nor each other.
fn report_files(arguments: &Arguments) -> anyhow::Result<[Option<ReportFile>; 2]> {
    let Arguments { shapes, models, json, chart, .. } = arguments;
    let open = |path: &Option<PathBuf>, others: &[(&str, &Option<PathBuf>)]| {
        let Some(path) = path else { return anyhow::Ok(None) };
        let file = ReportFile::new(path)?;
        for (flag, other) in others {
            other.iter().try_for_each(|other| file.check_spares(other, flag))?;
        }
        Ok(Some(file))
    };
    let shapes = models.as_ref().map_or(("--shapes", shapes), |models| ("--models", models));
    Ok([open(json, &[shapes])?, open(chart, &[shapes, ("--json", json)])?])
}

#[cfg(feature = "cuda")]
fn measure(agenda: &Agenda, arguments: &Arguments) -> Result<report::Report, Failure> {
    let device = crate::backend::open_gpu().map_err(needs_gpu)?;
    let gpu = gpu::Gpu::new(device, &agenda.cases, arguments).or_fail()?;
    let mut report = report::Report::start(gpu.setting(agenda.seed), &agenda.cases)?;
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
