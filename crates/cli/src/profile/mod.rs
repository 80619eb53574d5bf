//! `falchion profile`: verifies and times each kernel on a sweep, as cutlass_profiler does.

mod agenda;
mod flags;
mod record;
mod report;

use crate::{
    backend,
    catalogue::describe_choice,
    element,
    failure::{Failure, OrFailure, remark, say},
    gemm::factor,
    operation::Triangle,
    report_file::ReportFile,
    statistics::median,
    workload::{Pool, Workload},
};
use anyhow::Result;
use clap::{ArgAction, builder::BoolishValueParser};
use falchion::{Backend, KernelInfo, Plan, Stream, Workspace};
use flags::{Class, Kind, Sweep, Tensor};
use record::{Disposition, Outcome, Record};
use report::Report;
use std::{path::PathBuf, time::Duration};

/// Verification launches every set, so there are no more than this.
const MOST_SETS: usize = 256;
/// The iterations are timed in batches of up to this many, which the host can queue ahead of the GPU.
const BATCH: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The kind of kernel
    #[arg(long, value_enum, ignore_case = true, default_value = "gemm")]
    operation: Kind,
    /// The triangle that rank_k writes [default: lower]
    #[arg(long = "fill_mode", alias = "fill-mode", value_enum, ignore_case = true)]
    fill_mode: Option<Triangle>,
    /// The rows of D: numbers, or ranges such as 128:4096:128, with commas between them
    #[arg(long, value_name = "SWEEP", value_delimiter = ',', default_value = "1024", value_parser = Sweep::parse)]
    m: Vec<Sweep>,
    /// The columns of D
    #[arg(long, value_name = "SWEEP", value_delimiter = ',', default_value = "1024", value_parser = Sweep::parse)]
    n: Vec<Sweep>,
    /// The inner extent
    #[arg(long, value_name = "SWEEP", value_delimiter = ',', default_value = "1024", value_parser = Sweep::parse)]
    k: Vec<Sweep>,
    /// As in f16:row; either part may be * [default: B's type or each kernel's own, row-major]
    #[arg(long = "A", value_name = "TYPE:LAYOUT", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| Tensor::parse(text, &element::OPERANDS))]
    a: Vec<Tensor>,
    /// The same for B [default: A's type, column-major]
    #[arg(long = "B", value_name = "TYPE:LAYOUT", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| Tensor::parse(text, &element::OPERANDS))]
    b: Vec<Tensor>,
    /// The same for C and D [default: as for `falchion bench`, column-major]
    #[arg(long = "C", value_name = "TYPE:LAYOUT", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| Tensor::parse(text, &element::OUTPUTS))]
    c: Vec<Tensor>,
    /// The factors of A·B
    #[arg(
        long,
        value_name = "X",
        value_delimiter = ',',
        default_value = "1",
        alias = "epilogue::alpha"
    )]
    #[arg(allow_hyphen_values = true, value_parser = factor)]
    alpha: Vec<f64>,
    /// The factors of C
    #[arg(
        long,
        value_name = "X",
        value_delimiter = ',',
        default_value = "0",
        alias = "epilogue::beta"
    )]
    #[arg(allow_hyphen_values = true, value_parser = factor)]
    beta: Vec<f64>,
    /// The matrices of a batch
    #[arg(
        long = "batch_count",
        alias = "batch-count",
        value_name = "SWEEP",
        value_delimiter = ','
    )]
    #[arg(default_value = "1", value_parser = Sweep::parse)]
    batch_count: Vec<Sweep>,
    /// The parts that k is cut into [default: the library chooses a schedule for each kernel]
    #[arg(long = "split_k_slices", alias = "split-k-slices", value_name = "SWEEP")]
    #[arg(value_delimiter = ',', value_parser = Sweep::parse)]
    split_k_slices: Vec<Sweep>,
    /// Only kernels of these classes [default: all]
    #[arg(long = "op_class", aliases = ["op-class", "opcode-class"], value_name = "CLASS")]
    #[arg(value_enum, value_delimiter = ',', ignore_case = true)]
    op_class: Vec<Class>,
    /// Only kernels of these names, or whose names hold one of these, where * stands for anything
    #[arg(long, value_name = "PATTERN", value_delimiter = ',', default_value = "*")]
    kernels: Vec<String>,
    /// The launches that are timed; 0 times none
    #[arg(long, value_name = "N", default_value_t = 100)]
    profiling_iterations: usize,
    /// The launches before those
    #[arg(long, value_name = "N", default_value_t = 10)]
    warmup_iterations: usize,
    /// Whether each result is checked against the CPU's
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    #[arg(default_value_t = true, num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    verification_enabled: bool,
    /// Also write the results to NAME.gemm.csv
    #[arg(long, value_name = "NAME")]
    output: Option<PathBuf>,
    /// Where to compute; the emulator verifies, and times nothing
    #[arg(long, value_enum, default_value_t = backend::Choice::Auto)]
    backend: backend::Choice,
}

impl Arguments {
    fn triangle(&self) -> Option<Triangle> {
        (self.operation == Kind::RankK).then(|| self.fill_mode.unwrap_or(Triangle::Lower))
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let path = arguments.output.as_ref().map(|name| {
        let ending = format!("{}.csv", arguments.operation.name());
        let has_csv = name.extension().is_some_and(|it| it == "csv");
        if has_csv { name.with_extension(ending) } else { name.with_added_extension(ending) }
    });
    let file = path.as_deref().map(ReportFile::new).transpose().or_refuse()?;
    let (device, why_no_gpu) = arguments.backend.open().or_refuse()?;
    let items = agenda::agenda(arguments, device.info()).or_refuse()?;
    if let Some(reason) = why_no_gpu {
        remark!("note: emulating a GPU on the CPU, so nothing is timed: {reason:#}");
    }
    say!("backend  {} ({})", device.info().backend, device.info().name)?;

    let mut report = Report::new(file, items.iter().map(|item| item.runs.len()).sum());
    let (stream, mut pool) = (device.stream().or_fail()?, Pool::default());
    for item in &items {
        let mut workload =
            Workload::new(&device, &item.job, (device.info().l2_bytes, MOST_SETS), &mut pool);
        for &run in &item.runs {
            let outcome = match &mut workload {
                Ok(workload) => measure(arguments, workload, run, &stream),
                Err(error) => Err(anyhow::anyhow!("{error:#}")),
            };
            let outcome = outcome.unwrap_or_else(|error| Outcome {
                disposition: Disposition::Failed,
                schedule: None,
                runtime: None,
                error: Some(error),
            });
            let record = Record::new((item.number, &item.job), run, &outcome);
            report.add(&item.job, &record, outcome.error.as_ref())?;
        }
    }
    let verdict = report.finish();
    path.iter().try_for_each(|path| say!("\nwrote    {}", path.display())).and(verdict)
}

fn measure(
    arguments: &Arguments,
    workload: &mut Workload,
    (kernel, splits): (&'static KernelInfo, Option<u32>),
    stream: &Stream,
) -> Result<Outcome> {
    let plan = workload.plan(|gemm| {
        let gemm = gemm.kernel(kernel.name());
        splits.map_or(gemm, |parts| gemm.split_k(parts))
    })?;
    let mut workspace = plan.workspace(stream)?;
    let every_set = |workload: &mut Workload| {
        (0..workload.sets()).try_for_each(|set| workload.launch(&plan, set, &mut workspace))
    };
    let (disposition, error) =
        match arguments.verification_enabled.then(|| workload.check(every_set)) {
            Some(verdict) => match verdict? {
                Ok(()) => (Disposition::Passed, None),
                Err(error) => (Disposition::Incorrect, Some(error)),
            },
            None => (Disposition::NotVerified, None),
        };
    let is_timed = stream.device().info().backend == Backend::Cuda && error.is_none();
    let runtime = if is_timed { time(arguments, workload, &plan, &mut workspace)? } else { None };
    Ok(Outcome { disposition, schedule: plan.choice().map(describe_choice), runtime, error })
}

/// The median, over the batches, of a launch's time.
fn time(
    arguments: &Arguments,
    workload: &mut Workload,
    plan: &Plan,
    workspace: &mut Workspace,
) -> Result<Option<Duration>> {
    let (stream, mut turns, mut seconds) = (workspace.stream(), 0.., Vec::new());
    let mut queue = |launches| {
        turns.by_ref().take(launches).try_for_each(|turn| workload.launch(plan, turn, workspace))
    };
    queue(arguments.warmup_iterations)?;
    // The batches are alike, since a short one would mostly time its own start.
    let (all, batches) =
        (arguments.profiling_iterations, arguments.profiling_iterations.div_ceil(BATCH));
    for launches in (0..batches).map(|batch| all / batches + usize::from(batch < all % batches)) {
        seconds
            .extend(stream.time(|| queue(launches))?.map(|it| it.as_secs_f64() / launches as f64));
    }
    Ok((!seconds.is_empty()).then(|| Duration::from_secs_f64(median(seconds))))
}
