//! `falchion calibrate`: times many choices on many shapes, for the cost model to be fitted to.

use super::{
    case::{Addend, Case, OperandOrders},
    models::{self, log_uniform},
    suite,
};
use crate::{
    failure::{Failure, OrFailure, say},
    operation::{Activation, Options, Weights},
    report_file::ReportFile,
    workload::Problem,
};
use anyhow::Result;
use falchion::{Choice, ElementType};
use fastrand::Rng;
use itertools::Itertools;
use serde::Serialize;
use std::{collections::HashSet, iter, ops::RangeInclusive, path::PathBuf};

/// Of A, B, C and D together. Fewer would need too long a graph to rotate out of L2.
const BYTES: RangeInclusive<usize> = 400_000..=300_000_000;
/// About a millisecond of an H100. A longer GEMM shows nothing new.
const MOST_OPERATIONS: f64 = 7e11;
/// A choice whose estimate is more than this many times the best is not worth timing.
const PLAUSIBLE: f64 = 2.0;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Write the timings here
    #[arg(short, long, value_name = "FILE.csv", required_unless_present = "list")]
    output: Option<PathBuf>,
    /// How many shapes to draw
    #[arg(long, value_name = "N", default_value_t = 200)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    shapes: u16,
    /// The most choices to time on each
    #[arg(long, value_name = "N", default_value_t = 16)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    choices: u16,
    /// Draw them from this
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Draw types of 32 bits or more, and batches of tiny matrices, in place of models' layers
    #[arg(long)]
    scientific: bool,
    /// Print the shapes and time nothing, which needs no GPU
    #[arg(long, conflicts_with = "output")]
    list: bool,
}

/// A row of the file, which `falchion-fit-costs` reads.
#[derive(Serialize)]
struct Timing {
    sms: u32,
    operand: &'static str,
    weights: Option<Weights>,
    fast_f32: u8,
    output: &'static str,
    layout: String,
    batch: usize,
    m: usize,
    n: usize,
    k: usize,
    bias: u8,
    activation: Option<Activation>,
    residual: u8,
    kernel: &'static str,
    transposed: u8,
    tiling: Option<String>,
    schedule: String,
    microseconds: String,
}

pub(crate) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let case = if arguments.scientific { scientific_case } else { model_case };
    let cases = draw(case, arguments.shapes.into(), arguments.seed).or_fail()?;
    let Some(path) = &arguments.output else {
        let line = |case: &Case| say!("{}, {}, {}", case.label(), case.operation, case.layout);
        return cases.iter().try_for_each(line);
    };
    let file = ReportFile::new(path).or_refuse()?;
    let mut timings = Vec::new();
    let outcome = measure(&cases, arguments, &mut timings);
    // What was timed before a failure is kept, since time on a GPU is dear.
    if !timings.is_empty() {
        file.write(to_csv(&timings).or_fail()?).or_fail()?;
        say!("{} timings are in {}", timings.len(), path.display())?;
    }
    outcome
}

#[cfg(feature = "cuda")]
fn measure(cases: &[Case], arguments: &Arguments, into: &mut Vec<Timing>) -> Result<(), Failure> {
    use anyhow::Context;
    let device = crate::backend::open_gpu().map_err(needs_gpu)?;
    let mut stopwatch = super::gpu::Stopwatch::new(&device, cases).or_fail()?;
    let mut random = Rng::with_seed(arguments.seed);
    for case in cases {
        let pick = |all| plausible(all, arguments.choices.into(), &mut random);
        let op_class = (case.problem.class == "mma").then_some(falchion::OpClass::Mma);
        let times = stopwatch.time(case, op_class, pick).with_context(|| case.label()).or_fail()?;
        let sms = device.info().multiprocessors;
        into.extend(times.iter().map(|(choice, seconds)| Timing::new(sms, case, choice, *seconds)));
    }
    Ok(())
}

#[cfg(not(feature = "cuda"))]
fn measure(_: &[Case], _: &Arguments, _: &mut Vec<Timing>) -> Result<(), Failure> {
    Err(needs_gpu(crate::backend::not_built()))
}

fn needs_gpu(reason: anyhow::Error) -> Failure {
    Failure::Refused(reason.context("calibrate needs a GPU"))
}

fn to_csv(timings: &[Timing]) -> Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    timings.iter().try_for_each(|timing| table.serialize(timing))?;
    Ok(table.into_inner()?)
}

impl Timing {
    fn new(sms: u32, case: &Case, choice: &Choice, seconds: f64) -> Self {
        let (job, Problem { m, n, k, batch, .. }) = (case.job(), &case.problem);
        Self {
            sms,
            operand: job.operation.a.name(),
            weights: job.operation.weights,
            fast_f32: job.operation.fast_f32.into(),
            output: job.output.name(),
            layout: case.layout.to_string(),
            batch: *batch,
            m: *m,
            n: *n,
            k: *k,
            bias: job.has_bias.into(),
            activation: job.operation.activation,
            residual: (job.beta != 0.0).into(),
            kernel: choice.kernel().name(),
            transposed: choice.is_transposed().into(),
            tiling: choice.tiling().map(|it| it.to_string()),
            schedule: choice.schedule().to_string(),
            microseconds: format!("{:.2}", seconds * 1e6),
        }
    }
}

/// At `most` so many of `choices`, which has the best first. Half are the model's favourites, and
/// half are drawn, so that it also learns of what it underrates.
fn plausible(mut choices: Vec<Choice>, most: usize, random: &mut Rng) -> Vec<Choice> {
    let favourites = most.div_ceil(2).min(choices.len());
    let limit = choices.first().map(|best| best.estimate().mul_f64(PLAUSIBLE));
    let mut others = choices.split_off(favourites);
    others.retain(|it| Some(it.estimate()) <= limit);
    choices.extend(random.choose_multiple(others, most - favourites));
    choices
}

/// None has the weights of a shape that `bench` is judged on, either way round.
fn draw(case: fn(&mut Rng) -> Case, count: usize, seed: u64) -> Result<Vec<Case>> {
    let layers = models::load(None)?.into_iter().map(|it| [it.n, it.k]);
    let judged = layers.chain(suite::load(None)?.into_iter().map(|it| [it.n, it.k]));
    let judged: HashSet<_> = judged.flat_map(|[n, k]| [[n, k], [k, n]]).collect();
    let is_useful = |case: &Case| {
        let Problem { m, n, k, .. } = case.problem;
        !judged.contains(&[n, k])
            && !judged.contains(&[m, n])
            && BYTES.contains(&case.bytes())
            && case.operations() * slowness(case.operation.a) <= MOST_OPERATIONS
    };
    let mut random = Rng::with_seed(seed);
    Ok(iter::repeat_with(|| case(&mut random)).filter(is_useful).take(count).collect_vec())
}

/// About how many times as long an operation takes as on 16 bits.
fn slowness(operand: ElementType) -> f64 {
    match operand {
        ElementType::Tf32 => 2.0,
        _ if operand.bits() >= 32 => 16.0,
        _ => 1.0,
    }
}

fn scientific_case(random: &mut Rng) -> Case {
    use {ElementType::*, OperandOrders::*};
    let (class, multiple) = (random.u8(..12), [1, 1, 4, 32][random.usize(..4)]);
    let mut extent = |range| log_uniform(&range, random).next_multiple_of(multiple);
    let (class, [batch, m, n, k]) = match class {
        0 => ("tiny", [extent(256..=1 << 19), extent(2..=32), extent(2..=32), extent(2..=32)]),
        1 => ("batched", [extent(2..=1024), extent(16..=256), extent(16..=256), extent(16..=256)]),
        2 => ("deep", [1, extent(8..=256), extent(8..=256), extent(2048..=65536)]),
        3 => {
            let [length, depth] = [extent(64..=16384), extent(64..=16384)];
            let few = [1, 1, 2, 4][random.usize(..4)];
            (
                "vector",
                if random.bool() { [1, few, length, depth] } else { [1, length, few, depth] },
            )
        }
        4 => ("large", [1, extent(1024..=4096), extent(1024..=4096), extent(256..=4096)]),
        _ => ("general", [1, extent(16..=8192), extent(16..=8192), extent(16..=4096)]),
    };
    let operand =
        match [F32, F32, F32, F64, F64, F64, Tf32, Tf32, Tf32, C32, C64][random.usize(..11)] {
            _ if class == "tiny" && random.u8(..4) == 0 => Bf16,
            drawn => drawn,
        };
    let fast_f32 = operand == F32 && random.u8(..4) == 0;
    Case {
        problem: Problem { class: class.into(), m, n, k, batch, is_ragged: false },
        operation: Options { fast_f32, ..Options::default() }.operation([operand; 2]),
        layout: [Rc, Rr, Cr, Cc][random.usize(..4)],
        has_scales: false,
        has_bias: false,
        c: (random.u8(..6) == 0).then_some(Addend::Residual),
        layer: Some(class.into()),
    }
}

fn model_case(random: &mut Rng) -> Case {
    use OperandOrders::{Cr, Rc, Rr};
    let (class, [batch, m, n, k]) = shape(random);
    let operand = match random.u8(..10) {
        _ if matches!(class, "mma" | "quantised") => ElementType::Bf16,
        _ if class == "block fp8" => ElementType::E4m3,
        0 => ElementType::S8,
        1 => ElementType::E4m3,
        _ => ElementType::Bf16,
    };
    let layout = match class {
        _ if operand != ElementType::Bf16 => Rc,
        "layer" | "mma" | "quantised" => Rc,
        "dx" => Rr,
        "dW" => Cr,
        _ => [Rc, Rc, Rr, Cr][random.usize(..4)],
    };
    let (has_bias, activation, c) = match random.u8(..7) {
        _ if class == "dW" => (false, None, Some(Addend::Residual)),
        _ if class == "dx" || operand.is_integer() => (false, None, None),
        0 => (true, None, None),
        1 => (true, Some(Activation::GeluTanh), None),
        2 | 3 => (random.u8(..4) == 0, None, Some(Addend::Residual)),
        4 => (true, Some(Activation::Silu), None),
        _ => (false, None, None),
    };
    let weights = match class {
        "quantised" => Some(Weights::Int4),
        "block fp8" => Some(Weights::BlockFp8),
        _ => None,
    };
    Case {
        problem: Problem { class: class.into(), m, n, k, batch, is_ragged: false },
        operation: Options { weights, activation, ..Options::default() }.operation([operand; 2]),
        layout,
        has_scales: false,
        has_bias,
        c,
        layer: Some(class.into()),
    }
}

/// A class, and a batch, m, n and k.
fn shape(random: &mut Rng) -> (&'static str, [usize; 4]) {
    let (class, kind) = (random.u8(..39), random.usize(..6));
    let mut extent = |range, multiple| log_uniform(&range, random).next_multiple_of(multiple);
    match class {
        0 | 28 => (
            "batched",
            [
                extent(2..=512, 1),
                extent(32..=1024, 8),
                extent(32..=1024, 16),
                extent(64..=1024, 16),
            ],
        ),
        1 | 29 => {
            ("deep", [1, extent(16..=1024, 8), extent(64..=1024, 16), extent(8192..=65536, 64)])
        }
        2 => ("unaligned", [1, extent(16..=8192, 1), extent(64..=8192, 1), extent(64..=8192, 1)]),
        3..6 => {
            ("general", [1, extent(16..=8192, 8), extent(64..=8192, 16), extent(64..=8192, 16)])
        }
        // Many tiles of few steps, where the writing of each must hide behind the next.
        24..28 => (
            "shallow",
            [1, extent(2048..=16384, 1), extent(1024..=8192, 64), extent(128..=2048, 64)],
        ),
        _ => {
            let width = extent(384..=8192, 128);
            let hidden = extent(5 * width / 2..=11 * width / 2, 64);
            let n = [3 * width, 3 * width / 2, width, hidden, 2 * hidden, width][kind];
            let k = if kind == 5 { hidden } else { width };
            match class {
                6..9 => ("dx", [1, extent(1024..=16384, 64), k, n]),
                9..12 => ("dW", [1, n, k, extent(1024..=16384, 64)]),
                12 => ("mma", [1, extent(8..=128, 1), n, k]),
                36.. => ("block fp8", [1, extent(1..=8192, 1), n, k]),
                30..36 => ("quantised", [1, extent(1..=2048, 1), n, k]),
                _ => ("layer", [1, extent(1..=8192, 1), n, k]),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use falchion::{Device, EmulatorOptions, Gemm, bf16};

    #[test]
    fn the_seed_decides_the_shapes_and_they_have_every_kind() {
        let labels =
            |seed| draw(model_case, 200, seed).unwrap().iter().map(Case::label).collect_vec();
        assert_eq!(labels(1), labels(1));
        assert_ne!(labels(1), labels(2));
        let cases = draw(model_case, 200, 1).unwrap();
        assert_eq!(cases.iter().map(|it| &it.problem.class).unique().count(), 11);
        assert_eq!(cases.iter().map(|it| it.operation.a).unique().count(), 3);
        assert!(cases.iter().all(|it| [it.problem.n, it.problem.k] != [4096, 4096]));
    }

    #[test]
    fn scientific_shapes_have_every_kind_and_type() {
        let cases = draw(scientific_case, 400, 1).unwrap();
        assert_eq!(cases.iter().map(|it| &it.problem.class).unique().count(), 6);
        assert_eq!(cases.iter().map(|it| it.operation.a).unique().count(), 6);
    }

    #[test]
    fn the_favourites_are_timed_and_some_others() {
        let device = Device::emulator_with(EmulatorOptions::default().multiprocessors(132));
        let [a, d] = [(); 2].map(|()| device.zeros::<bf16>((640, 640)).unwrap());
        let all = Gemm::new(&a, a.t()).choices(&d).unwrap();
        let picked = plausible(all.clone(), 8, &mut Rng::with_seed(1));
        let [all, picked] = [all, picked].map(|it| it.iter().map(Choice::to_string).collect_vec());
        assert_eq!((picked.iter().unique().count(), &picked[..4]), (8, &all[..4]));
    }
}
