//! Measures one case on the GPU.

mod cublaslt;
mod graph;
mod operands;

use super::{
    Arguments,
    case::Case,
    report::{Measurement, Peer, Setting, Speed},
    statistics::{Quartiles, median},
};
use anyhow::{Context, Result};
use cublaslt::CublasLt;
use cudarc::driver::CudaContext;
use falchion::{Device, Float, Gemm, MatrixRef, Plan, Stream, Workspace};
use graph::Graph;
use itertools::Itertools;
use operands::Operands;
pub(super) use operands::Pool;
use std::{sync::Arc, time::Instant};

/// Even, so that each side goes first equally often.
const ROUNDS: usize = 12;
const BURSTS: usize = 3;
/// The rounds that choose among cuBLASLt's suggestions.
const HEATS: usize = 4;
/// A round ends at whichever comes first, but not before it has been through every operand set.
const ROUND_LAUNCHES: usize = 20;
const ROUND_SECONDS: f64 = 0.01;
/// Few enough that the driver's queue never fills and makes the host wait.
const HOST_BURST: usize = 21;

/// A GPU and all that is set up once for it.
pub(super) struct Gpu {
    cublaslt: Option<CublasLt>,
    stream: Stream<'static>,
    device: Device,
    /// The primary context, which `device` uses too but does not leave current for cudarc's calls.
    _context: Arc<CudaContext>,
}

impl Gpu {
    /// Takes the first GPU.
    pub(super) fn new(device: Device) -> Result<Self> {
        let _context = CudaContext::new(0)?;
        let cublaslt = CublasLt::load(&device)
            .inspect_err(|error| eprintln!("warning: cannot load cuBLASLt: {error:#}"))
            .ok();
        Ok(Self { cublaslt, stream: device.stream()?, device, _context })
    }

    pub(super) fn setting(&self) -> Setting {
        let info = self.device.info();
        Setting {
            card: info.name.clone(),
            driver: info.driver.to_string(),
            cublaslt: self.cublaslt.as_ref().map(CublasLt::version),
        }
    }

    pub(super) fn measure<T: Float>(
        &mut self,
        case: &Case,
        arguments: &Arguments,
        pool: &mut Pool<T>,
    ) -> Result<Measurement> {
        let (stream, recipe) = (&self.stream, Recipe { arguments, case });
        let mut operands = Operands::new(&self.device, case, pool)?;
        let sets = operands.sets();
        let addresses: Vec<_> = (0..sets).map(|set| operands.addresses(set)).try_collect()?;

        let (a, b, d) = operands.views(0)?;
        let plan = recipe.gemm(a, b).plan(d.view())?;
        let mut workspace = plan.workspace(stream)?;
        let host_seconds = host_cost(&plan, &mut workspace, &mut operands, recipe)?;

        let peer = self.cublaslt.as_ref().and_then(|library| {
            // SAFETY: the addresses are those of `operands`, which has the case's layouts, outlives
            // `peer`, and is only ever touched in the order of `stream`.
            unsafe { library.prepare(case, &addresses, stream) }
                .inspect_err(|error| {
                    eprintln!("warning: no cuBLASLt for {}: {error:#}", case.problem)
                })
                .ok()
        });

        let mut capture_ours = |launches| {
            let launch = |index| {
                let (a, b, d) = operands.views(index % sets)?;
                Ok(plan.launch(&recipe.gemm(a, b), d, &mut workspace)?)
            };
            // SAFETY: the plan, the workspace and the operands outlive every graph.
            unsafe { Graph::capture(stream, launches, launch) }
        };
        let capture_theirs = |launches| -> Result<Vec<_>> {
            let Some(peer) = &peer else { return Ok(Vec::new()) };
            let capture = |algorithm| {
                // SAFETY: cuBLASLt's workspace and the operands outlive every graph.
                unsafe { Graph::capture(stream, launches, |i| peer.launch(algorithm, i % sets)) }
            };
            peer.algorithms().iter().map(capture).collect()
        };

        let launches = if arguments.burst {
            ROUND_LAUNCHES.next_multiple_of(sets)
        } else {
            round_launches(&capture_ours(sets)?, &capture_theirs(sets)?, sets)?
        };
        let ours = capture_ours(launches)?;
        let candidates = capture_theirs(launches)?;
        let fastest = fastest(&candidates)?;
        let theirs = fastest.map(|index| &candidates[index]);
        let sides = [&ours].into_iter().chain(theirs).collect_vec();
        let times = if arguments.burst {
            graph::bursts(&sides, BURSTS)
        } else {
            graph::race(&sides, ROUNDS)
        }?;

        operands.check(&ours)?.context("wrong result")?;
        let cublaslt = match peer.as_ref().zip(fastest) {
            Some((peer, index)) => Some(Peer {
                speed: Speed::of(&case.problem, &times[1]),
                heuristic: peer.algorithms()[index].rank,
                ratio: Quartiles::of(times[1].iter().zip(&times[0]).map(|(a, b)| a / b)),
                // It may sum in the output's type. That is to its advantage, so the ratio stands.
                mismatch: operands.check(&candidates[index])?.err().map(|why| format!("{why:#}")),
            }),
            None => None,
        };
        Ok(Measurement {
            kernel: plan.kernel().context("the problem is empty")?.name(),
            speed: Speed::of(&case.problem, &times[0]),
            host_microseconds: host_seconds * 1e6,
            operand_sets: sets,
            launches_per_round: launches,
            cublaslt,
        })
    }
}

/// How to ask the library for a case.
#[derive(Clone, Copy)]
struct Recipe<'a> {
    arguments: &'a Arguments,
    case: &'a Case,
}

impl<'a> Recipe<'a> {
    fn gemm<T: Float>(self, a: MatrixRef<'a, T>, b: MatrixRef<'a, T>) -> Gemm<'a> {
        self.arguments.preference.apply(Gemm::new(a, b), self.case.element)
    }
}

/// The median seconds that the host spends in a launch. It also leaves the kernel loaded.
fn host_cost<T: Float>(
    plan: &Plan,
    workspace: &mut Workspace<'_>,
    operands: &mut Operands<'_, T>,
    recipe: Recipe<'_>,
) -> Result<f64> {
    let sets = operands.sets();
    let launch = |index| -> Result<f64> {
        let (a, b, d) = operands.views(index % sets)?;
        let gemm = recipe.gemm(a, b);
        let start = Instant::now();
        plan.launch(&gemm, d, workspace)?;
        Ok(start.elapsed().as_secs_f64())
    };
    Ok(median((0..HOST_BURST).map(launch).collect::<Result<Vec<_>>>()?))
}

/// How many launches make a round, judged by the slower of us and cuBLASLt's first suggestion.
fn round_launches(ours: &Graph<'_>, theirs: &[Graph<'_>], sets: usize) -> Result<usize> {
    let times = graph::race(&[ours].into_iter().chain(theirs.first()).collect_vec(), 1)?;
    let slower = times.into_iter().flatten().fold(0.0, f64::max);
    // Whole turns, so that the rotation carries on unbroken from one replay to the next.
    Ok(((ROUND_SECONDS / slower) as usize).clamp(1, ROUND_LAUNCHES).next_multiple_of(sets))
}

/// The index of the graph with the least median time.
fn fastest(candidates: &[Graph<'_>]) -> Result<Option<usize>> {
    let times = graph::race(&candidates.iter().collect_vec(), HEATS)?;
    Ok(times.into_iter().map(median).position_min_by(f64::total_cmp))
}
