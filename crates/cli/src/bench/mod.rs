//! `falchion bench`: times the library beside NVIDIA's, and checks what it times.
#![cfg_attr(
    not(feature = "cuda"),
    allow(dead_code, reason = "all but the GPU's own part is built and tested without a GPU")
)]

mod agenda;
mod arguments;
pub(crate) mod calibrate;
mod case;
mod chart;
#[cfg(feature = "cuda")]
mod gpu;
mod models;
mod report;
mod suite;
mod table;

pub(crate) use arguments::Arguments;

use crate::{
    failure::{Failure, OrFailure, say},
    report_file::ReportFile,
};
use agenda::Agenda;
use case::Case;
use std::path::PathBuf;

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
        chart.write(report.chart().to_string() + "\n").or_fail()?;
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
