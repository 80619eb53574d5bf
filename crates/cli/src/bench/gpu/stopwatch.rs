//! Times choices as `bench --models` would, in a few milliseconds each. It checks no result, and
//! cuts every case from memory that is filled once.

use super::{
    between::Between,
    round::{self, Round},
};
use crate::{
    bench::case::Case,
    element::{stored, with_type},
    statistics::median,
    workload::{BlockScales, Job},
};
use anyhow::Result;
use bytemuck::cast_slice;
use falchion::{
    AnyMatrix, Choice, Complex, Device, ElementType, Gemm, Layout, OpClass, Plan, QuantisedMatrix,
    Stream, Workspace, bf16, e4m3,
};
use falchion_reference::{normal, uniform};
use itertools::Itertools;
use std::collections::HashMap;

/// Long enough that the gap between two graphs does not show.
const GRAPH_SECONDS: f64 = 500e-6;
const ROUNDS: usize = 4;
/// A pool repeats this many random elements.
const PATTERN: usize = 1 << 22;
/// In elements, so that each matrix starts where an allocation of its own could.
const ALIGNMENT: usize = 256;

pub(in crate::bench) struct Stopwatch {
    inputs: Pools,
    outputs: Pools,
    between: Between,
    stream: Stream<'static>,
}

type Pools = HashMap<ElementType, AnyMatrix>;

/// The operand sets of one job, in the pools.
struct Sets<'a> {
    job: Job,
    inputs: &'a Pools,
    layouts: [Layout; 3],
    count: usize,
    /// The transpose of each B, if those are quantised.
    quantised: Vec<QuantisedMatrix>,
    block_scales: Option<BlockScales>,
}

impl Stopwatch {
    /// With room for any of `cases`.
    pub(in crate::bench) fn new(device: &Device, cases: &[Case]) -> Result<Self> {
        let (mut inputs, mut outputs) = (Pools::new(), Pools::new());
        let sets = cases.iter().map(|case| Sets::new(device, case, &inputs));
        let needs = sets.flat_map(|sets| {
            let (Job { operation, output, .. }, [_, b, c, d]) =
                (&sets.job, sets.offsets(sets.count));
            [((true, stored(operation.a)), b), ((true, *output), c), ((false, *output), d)]
        });
        for ((is_input, element), len) in needs.into_grouping_map().max() {
            match is_input {
                true => inputs.insert(element, random(device, element, len)?),
                false => outputs.insert(element, device.zeros_of(element, (1, len))?),
            };
        }
        let stream = device.stream()?;
        Ok(Self { inputs, outputs, between: Between::new(&stream)?, stream })
    }

    /// The seconds of each choice that `pick` keeps. They take turns, so that drift favours none.
    pub(in crate::bench) fn time(
        &mut self,
        case: &Case,
        op_class: Option<OpClass>,
        pick: impl FnOnce(Vec<Choice>) -> Vec<Choice>,
    ) -> Result<Vec<(Choice, f64)>> {
        let Self { inputs, outputs, between, stream } = self;
        let sets = Sets::new(stream.device(), case, inputs).with_weights(stream.device())?;
        let pool = outputs.get_mut(&sets.job.output).expect("the case was given to `new`");
        let (gemm, d) = (sets.gemm(0)?, pool.view_as(0, sets.layouts[2])?);
        let choices = pick(op_class.map_or(gemm, |it| gemm.op_class(it)).choices(d)?);
        let plans: Vec<_> = choices.iter().map(|it| gemm.choice(it).plan(d)).try_collect()?;
        let size = plans.iter().map(Plan::workspace_size).max().unwrap_or(0);
        let mut workspace = Workspace::new(stream, size)?;

        let capture = |(plan, choice): (&Plan, &Choice)| {
            let launches = GRAPH_SECONDS / (choice.estimate().as_secs_f64() + between.seconds);
            let launches = (launches as usize).max(1).next_multiple_of(sets.count);
            Round::capture(stream, launches, between.seconds, |turn| {
                let set = turn % sets.count;
                let d = pool.view_mut_as(sets.offsets(set)[3], sets.layouts[2])?;
                between.launch(stream)?;
                Ok(plan.launch(&sets.gemm(set)?, d, &mut workspace)?)
            })
        };
        let graphs: Vec<_> = plans.iter().zip(&choices).map(capture).try_collect()?;
        let times = round::race(&graphs.iter().collect_vec(), ROUNDS)?;
        Ok(choices.into_iter().zip(times.into_iter().map(median)).collect())
    }
}

impl<'a> Sets<'a> {
    /// Enough to fill L2 twice.
    fn new(device: &Device, case: &Case, inputs: &'a Pools) -> Self {
        let (job, count) = (case.job(), (2 * device.info().l2_bytes).div_ceil(case.bytes()));
        Self {
            layouts: job.layouts(),
            job,
            inputs,
            count,
            quantised: Vec::new(),
            block_scales: None,
        }
    }

    fn with_weights(mut self, device: &Device) -> Result<Self> {
        if self.job.operation.is_block_scaled {
            self.block_scales = Some(BlockScales::new(device, &self.job.problem)?);
        }
        if let Some(scheme) = self.job.operation.scheme() {
            let floats = self.inputs[&self.job.operation.a].view_as(0, self.layouts[1])?.t();
            let quantise = |_| QuantisedMatrix::quantise(floats, scheme);
            self.quantised = (0..self.count).map(quantise).try_collect()?;
        }
        Ok(self)
    }

    /// Of A, B, C and D, each in its pool. The first three may share one.
    fn offsets(&self, set: usize) -> [usize; 4] {
        let len = |it: Layout| it.span().expect("it is drawn to fit").next_multiple_of(ALIGNMENT);
        let [a, b, d] = self.layouts.map(len);
        [set * a, self.count * a + set * b, self.count * (a + b) + set * d, set * d]
    }

    fn gemm(&self, set: usize) -> Result<Gemm<'_>> {
        let Job { operation, output, beta, has_bias, problem, .. } = &self.job;
        let (operands, addends) = (&self.inputs[&stored(operation.a)], &self.inputs[output]);
        let ([a, b, c, _], [of_a, of_b, of_c]) = (self.offsets(set), self.layouts);
        let (a, b) = (operands.view_as(a, of_a)?, operands.view_as(b, of_b)?);
        let mut gemm = match (self.quantised.get(set), &self.block_scales) {
            (Some(weights), _) => Gemm::new(a, weights.t()),
            (_, Some(scales)) => Gemm::new(scales.attach(0, a)?, scales.attach(1, b)?),
            _ => Gemm::new(a, b),
        };
        if *beta != 0.0 {
            gemm = gemm.c(addends.view_as(c, of_c)?);
        }
        if *has_bias {
            gemm = gemm.bias(addends.view_as(0, Layout::row_major((1, problem.n)))?);
        }
        Ok(operation.apply(gemm))
    }
}

/// At least `len` elements. Zeros would draw less power, and so run faster.
fn random(device: &Device, element: ElementType, len: usize) -> Result<AnyMatrix> {
    const SEED: u64 = 1;
    let pattern = match element.is_integer() {
        true => {
            with_type!(element, [i8, i32], |T| cast_slice(&uniform::<T>(PATTERN, SEED)).to_vec())
        }
        false => with_type!(element, [bf16, e4m3, f32, f64, Complex<f32>, Complex<f64>], |T| {
            cast_slice::<_, u8>(&normal::<T>(PATTERN, SEED)).to_vec()
        }),
    };
    let mut pool = device.zeros_of(element, (1, len.next_multiple_of(PATTERN)))?;
    (0..len).step_by(PATTERN).try_for_each(|offset| pool.write_bytes_at(offset, &pattern))?;
    Ok(pool)
}
