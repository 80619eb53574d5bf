//! `falchion bench`: times the library beside cuBLASLt, and checks what it times.
#![cfg_attr(
    not(feature = "cuda"),
    allow(dead_code, reason = "all but the GPU's own part is built and tested without a GPU")
)]

mod case;
#[cfg(feature = "cuda")]
mod gpu;
mod report;
mod statistics;
mod suite;

use crate::{
    catalogue, element,
    failure::{Failure, OrFailure},
    files::Destination,
};
use case::{Case, OperandOrders};
use falchion::ElementType;
use itertools::{Itertools, iproduct};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Only the shapes of these classes [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    class: Vec<String>,
    /// The types of the operands and of D
    #[arg(long = "type", value_name = "T", value_delimiter = ',', default_value = "bf16")]
    #[arg(value_parser = element::parser())]
    types: Vec<ElementType>,
    /// Whether A and B are row-major or column-major; D is row-major
    #[arg(long, value_enum, value_delimiter = ',', default_value = "rc")]
    layout: Vec<OperandOrders>,
    /// A table with the columns class, m, n, k and batch [default: the built-in suite]
    #[arg(long, value_name = "FILE.csv")]
    shapes: Option<PathBuf>,
    #[command(flatten)]
    preference: catalogue::Preference,
    /// Time bursts of 20 launches, each after an idle second, which shows peak rates
    #[arg(long)]
    burst: bool,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl Arguments {
    fn cases(&self) -> anyhow::Result<Vec<Case>> {
        for &element in &self.types {
            self.preference.check(element)?;
        }
        let problems = suite::select(suite::load(self.shapes.as_deref())?, &self.class)?;
        let cases = iproduct!(self.types.iter().unique(), self.layout.iter().unique(), problems);
        Ok(cases.map(|(&element, &layout, problem)| Case { problem, element, layout }).collect())
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let cases = arguments.cases().or_refuse()?;
    let json = arguments.json.as_deref().map(Destination::new).transpose().or_refuse()?;
    let report = measure(&cases, arguments)?;
    if let Some(json) = json {
        json.write(&[report.to_json().or_fail()?.as_bytes()]).or_fail()?;
    }
    report.finish()
}

#[cfg(feature = "cuda")]
fn measure(cases: &[Case], arguments: &Arguments) -> Result<report::Report, Failure> {
    use element::with_element;

    let device = crate::backend::open_gpu().map_err(needs_gpu)?;
    let mut gpu = gpu::Gpu::new(device).or_fail()?;
    let mut report = report::Report::start(gpu.setting(), cases)?;
    for cases in cases.chunk_by(|one, next| one.element == next.element) {
        with_element!(cases[0].element, |T| {
            let mut pool = gpu::Pool::<T>::default();
            for case in cases {
                report.add(case, gpu.measure(case, arguments, &mut pool))?;
            }
        });
    }
    Ok(report)
}

#[cfg(not(feature = "cuda"))]
fn measure(_: &[Case], _: &Arguments) -> Result<report::Report, Failure> {
    Err(needs_gpu(crate::backend::not_built()))
}

fn needs_gpu(reason: anyhow::Error) -> Failure {
    Failure::Refused(reason.context("bench needs a GPU"))
}
