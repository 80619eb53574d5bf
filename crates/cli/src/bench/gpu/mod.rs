//! Measures one case on the GPU.

mod between;
mod cublas;
mod cublaslt;
mod cusparselt;
mod matmul;
mod peer;
mod round;
mod stopwatch;
mod toolkit;

pub(super) use stopwatch::Stopwatch;

use super::{
    case::Case,
    report::{Best, ByPeer, Comparison, Measurement, Report, Setting, Speed},
};
use crate::{
    catalogue::{Preference, describe_choice},
    failure::Failure,
    statistics::{Quartiles, median},
    workload::{Pool, Workload},
};
use anyhow::{Context, Result};
use between::Between;
use falchion::{Device, Plan, Stream, Workspace};
use itertools::Itertools;
use matmul::Matmul;
use peer::Peer;
use round::Round;
use std::time::{Duration, Instant};

/// Only a job of a few kilobytes needs more sets to fill L2 twice.
const MAX_SETS: usize = 4096;
/// Even, so that each side goes first equally often.
const ROUNDS: usize = 12;
const BURSTS: usize = 3;
/// The rounds that choose among a peer's algorithms.
const HEATS: usize = 4;
/// A round ends at whichever comes first, but not before it has been through every operand set.
const ROUND_LAUNCHES: usize = 20;
const ROUND_SECONDS: f64 = 0.01;
/// With `--all-choices`, each is launched for about this long, and so many of them go on to a race.
const HEAT_SECONDS: f64 = 200e-6;
const FINALISTS: usize = 4;
/// Few enough that the driver's queue never fills and makes the host wait.
const HOST_BURST: usize = 21;

/// A GPU and all that is set up once for it.
pub(super) struct Gpu {
    /// Or why there is none.
    peer: Result<Peer, String>,
    between: Between,
    /// Whether that runs in every case.
    is_always_between: bool,
    burst: bool,
    all_choices: bool,
    stream: Stream<'static>,
    device: Device,
}

/// The peer's best on one case, which each of our kernels meets in turn.
struct Rival<'a> {
    peer: &'a Peer,
    graph: Round<'a>,
    algorithm: usize,
    mismatch: Option<String>,
    /// Bursts start from an idle GPU, so one set of them serves every comparison.
    bursts: Option<Vec<f64>>,
    /// What `graph` launches, and so dropped after it.
    _matmul: Box<dyn Matmul + 'a>,
}

impl Gpu {
    /// Takes the first GPU, and loads the peer for `cases` unless told not to.
    pub(super) fn new(
        device: Device,
        cases: &[Case],
        arguments: &super::Arguments,
    ) -> Result<Self> {
        let peer = if arguments.no_peer {
            Err("--no-peer is given".into())
        } else {
            Peer::load(&device, cases).map_err(describe)
        };
        let super::Arguments { burst, all_choices, .. } = *arguments;
        let stream = device.stream()?;
        let between = Between::new(&stream)?;
        Ok(Self {
            peer,
            between,
            is_always_between: arguments.between,
            burst,
            all_choices,
            stream,
            device,
        })
    }

    pub(super) fn setting(&self, seed: Option<u64>) -> Setting {
        let info = self.device.info();
        let peer = match &self.peer {
            Ok(peer) => peer.label(peer.version()),
            Err(reason) => ByPeer::NoPeer(reason.clone()),
        };
        Setting { card: info.name.clone(), driver: info.driver.to_string(), seed, peer }
    }

    /// Times a kernel for each preference on the same operands, and reports each at once.
    pub(super) fn measure(
        &self,
        case: &Case,
        preferences: &[Preference],
        pool: &mut Pool,
        report: &mut Report,
    ) -> Result<(), Failure> {
        let room = (self.device.info().l2_bytes, MAX_SETS);
        let mut operands = match Workload::new(&self.device, &case.job(), room, pool) {
            Ok(operands) => operands,
            Err(error) => return report.add(case, None, Err(error)),
        };
        let mut rival = None;
        preferences.iter().try_for_each(|&preference| {
            let result = self.measure_kernel(case, preference, &mut operands, &mut rival);
            report.add(case, preference.kernel, result)
        })
    }

    /// `rival` is made on first need, and must be dropped before `operands`.
    fn measure_kernel<'a>(
        &'a self,
        case: &Case,
        preference: Preference,
        operands: &mut Workload,
        rival: &mut Option<Result<Rival<'a>, String>>,
    ) -> Result<Measurement> {
        let plan = operands.plan(|gemm| preference.apply(gemm))?;
        let choice = plan.choice().context("the problem is empty")?;
        let kernel = choice.kernel().name();
        let mut workspace = plan.workspace(&self.stream)?;
        let host_seconds = host_cost(&plan, &mut workspace, operands)?;
        let sets = operands.sets();
        let launch = |set| operands.launch(&plan, set, &mut workspace);
        let ours = self.capture(case, sets, launch)?;

        // Our figure is taken before the peer runs, since a fault there would end all use of the GPU.
        let alone = if self.burst { ours.bursts(BURSTS) } else { ours.time(ROUNDS) }?;
        let once =
            |it: &mut Workload| (0..sets).try_for_each(|set| it.launch(&plan, set, &mut workspace));
        Self::check(case, operands, &ours, once)?.context("wrong result")?;
        let speed = Speed::of(case, &alone);
        tracing::info!("{kernel} alone on {} {}: {speed:?}", case.operation, case.problem);

        let rival = rival.get_or_insert_with(|| self.rival(case, operands));
        let compared = rival.as_ref().map_err(String::clone).and_then(|rival| {
            rival.compare(case, &ours, alone).context("the race failed").map_err(describe)
        });
        let (speed, peer) = compared.unwrap_or_else(|reason| (speed, ByPeer::NoPeer(reason)));
        let best = self.all_choices.then(|| self.best(case, preference, operands, &ours));
        Ok(Measurement {
            kernel,
            schedule: describe_choice(choice),
            best: best.transpose()?,
            speed,
            host_microseconds: host_seconds * 1e6,
            operand_sets: sets,
            launches_per_round: ours.launches(),
            peer,
        })
    }

    /// The fastest of all that the library weighs, beside the graph of its `chosen` one.
    fn best(
        &self,
        case: &Case,
        preference: Preference,
        operands: &mut Workload,
        chosen: &Round,
    ) -> Result<Best> {
        let choices = operands.choices(|gemm| preference.apply(gemm))?;
        let plans: Vec<_> =
            choices.iter().map(|it| operands.plan(|gemm| gemm.choice(it))).try_collect()?;
        let size = plans.iter().map(Plan::workspace_size).max().unwrap_or(0);
        let (mut workspace, mut turns) = (Workspace::new(&self.stream, size)?, 0..);
        let mut heats =
            plans.iter().zip(&choices).map(|(plan, it)| (Duration::MAX, plan, it)).collect_vec();
        // A kernel's first launch is slow, so each gets a second chance.
        for _ in 0..2 {
            for (least, plan, choice) in &mut heats {
                let launches = HEAT_SECONDS / choice.estimate().as_secs_f64();
                let launches = (launches as usize).clamp(1, ROUND_LAUNCHES);
                let mut turns = turns.by_ref().take(launches);
                let queue = || turns.try_for_each(|it| operands.launch(plan, it, &mut workspace));
                let time = self.stream.time(queue)?.context("a GPU has a clock")?;
                *least = (time / launches as u32).min(*least);
            }
        }
        heats.sort_by_key(|&(time, ..)| time);

        let sets = operands.sets();
        let capture = |&(_, plan, _): &(_, &Plan, _)| {
            self.capture(case, sets, |set| operands.launch(plan, set, &mut workspace))
        };
        let finalists: Vec<_> = heats.iter().take(FINALISTS).map(capture).try_collect()?;
        let times = round::race(&finalists.iter().chain([chosen]).collect_vec(), HEATS)?;
        let times = times.into_iter().map(median).collect_vec();
        let fastest = times.iter().position_min_by(|one, other| one.total_cmp(other));
        let fastest = fastest.context("there is no choice")?;
        let choice = if fastest == finalists.len() { &choices[0] } else { heats[fastest].2 };
        Ok(Best {
            kernel: choice.kernel().name(),
            schedule: describe_choice(choice),
            slowdown: times[finalists.len()] / times[fastest],
        })
    }

    /// The peer's fastest algorithm, checked; or why there is none.
    fn rival(&self, case: &Case, operands: &mut Workload) -> Result<Rival<'_>, String> {
        let peer = self.peer.as_ref()?;
        let mut prepare = || {
            // SAFETY: the addresses are those of `operands`, which has the case's layouts, outlives
            // the rival and its graphs, and is only ever touched in the order of this stream.
            let matmul = unsafe { peer.prepare(case, operands.addresses()?, &self.stream) }?;
            let capture = |&algorithm: &usize| {
                self.capture(case, operands.sets(), |set| matmul.launch(algorithm, set))
            };
            let algorithms = matmul.algorithms();
            let mut graphs: Vec<_> = algorithms.iter().map(capture).try_collect()?;
            let heats = round::race(&graphs.iter().collect_vec(), HEATS)?;
            let fastest = heats.into_iter().map(median).position_min_by(f64::total_cmp);
            let fastest = fastest.context("the peer has no algorithm")?;
            let (graph, algorithm) = (graphs.swap_remove(fastest), algorithms[fastest]);
            let once = |it: &mut Workload| {
                (0..it.sets()).try_for_each(|set| matmul.launch(algorithm, set))
            };
            // It may sum in the output's type. That is to its advantage, so the ratio stands.
            let verdict = operands.with_equal_groups(|it| Self::check(case, it, &graph, once))?;
            let mismatch = verdict.err().map(describe);
            let bursts = self.burst.then(|| graph.bursts(BURSTS)).transpose()?;
            Ok(Rival { peer, graph, algorithm, mismatch, bursts, _matmul: matmul })
        };
        prepare().map_err(describe)
    }

    /// Checks what `round` computes. That may add to a D many times, so a case that accumulates is
    /// checked on each set's launch `once`. The verdict is the inner result.
    fn check(
        case: &Case,
        operands: &mut Workload,
        round: &Round,
        once: impl FnOnce(&mut Workload) -> Result<()>,
    ) -> Result<Result<()>> {
        if case.job().accumulates { operands.check(once) } else { operands.check(|_| round.run()) }
    }

    /// A round or a burst of `launch(set)`, in whole turns through the sets, so that the rotation
    /// carries on unbroken from one replay to the next.
    fn capture(
        &self,
        case: &Case,
        sets: usize,
        mut launch: impl FnMut(usize) -> Result<()>,
    ) -> Result<Round<'_>> {
        let between = Some(&self.between).filter(|_| self.is_always_between || case.stands_alone());
        let mut capture = |launches: usize| {
            let launches = launches.next_multiple_of(sets);
            let untimed = between.map_or(0.0, |between| between.seconds);
            Round::capture(&self.stream, launches, untimed, |index| {
                between.iter().try_for_each(|between| between.launch(&self.stream))?;
                launch(index % sets)
            })
        };
        if self.burst {
            return capture(ROUND_LAUNCHES);
        }
        let seconds = median(capture(1)?.time(1)?);
        capture(((ROUND_SECONDS / seconds) as usize).clamp(1, ROUND_LAUNCHES))
    }
}

impl Rival<'_> {
    /// Our speed beside the peer's. `alone` is the times that `ours` took without it.
    fn compare(
        &self,
        case: &Case,
        ours: &Round<'_>,
        alone: Vec<f64>,
    ) -> Result<(Speed, ByPeer<Comparison>)> {
        let times = match &self.bursts {
            Some(theirs) => vec![alone, theirs.clone()],
            None => round::race(&[ours, &self.graph], ROUNDS)?,
        };
        let (ours, theirs) = (&times[0], &times[1]);
        let comparison = Comparison {
            speed: Speed::of(case, theirs),
            heuristic: self.algorithm,
            ratio: Quartiles::of(theirs.iter().zip(ours).map(|(theirs, ours)| theirs / ours)),
            mismatch: self.mismatch.clone(),
        };
        Ok((Speed::of(case, ours), self.peer.label(comparison)))
    }
}

/// The median seconds that the host spends in a launch. It also leaves the kernel loaded.
fn host_cost(plan: &Plan, workspace: &mut Workspace<'_>, operands: &mut Workload) -> Result<f64> {
    let launch = |turn| -> Result<f64> {
        let start = Instant::now();
        operands.launch(plan, turn, workspace)?;
        Ok(start.elapsed().as_secs_f64())
    };
    Ok(median((0..HOST_BURST).map(launch).collect::<Result<Vec<_>>>()?))
}

/// An error with its causes, on one line.
fn describe(error: anyhow::Error) -> String {
    format!("{error:#}")
}
