//! Sets of random A, B and D that take turns, so that no launch finds its operands in L2.
#![cfg_attr(
    not(feature = "cuda"),
    expect(dead_code, reason = "a part serves only the GPU's bench")
)]

mod block_scales;
mod check;
mod groups;
mod inputs;
mod job;
mod outputs;
mod slots;
mod values;

#[cfg(feature = "cuda")]
pub(crate) use block_scales::BlockScales;
pub(crate) use job::{Job, Order, Problem, check_orders};
pub(crate) use values::Pool;

use crate::{element::with_output, limits};
use anyhow::Result;
use falchion::{Choice, Device, Gemm, Plan, Workspace};
use inputs::{Inputs, word_bytes};
use outputs::{Outputs, Typed};
use slots::Slots;

/// Where one set lies on the device. A sparse A is given pruned, but not compressed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Addresses {
    pub(crate) a: u64,
    pub(crate) b: u64,
    pub(crate) c: Option<u64>,
    pub(crate) d: u64,
    pub(crate) bias: Option<u64>,
    /// Of the rows and of the columns, or of the blocks of A and of B.
    pub(crate) scales: Option<[u64; 2]>,
}

/// The operand sets of one job.
pub(crate) struct Workload {
    inputs: Inputs,
    outputs: Box<dyn Outputs>,
    sets: usize,
}

impl Workload {
    /// Makes enough sets to fill a cache of `cache_bytes` twice, or else the `most` that it may.
    pub(crate) fn new(
        device: &Device,
        job: &Job,
        (cache_bytes, most): (usize, usize),
        pool: &mut Pool,
    ) -> Result<Self> {
        let ([a, b, d], operation) = (job.layouts(), job.operation);
        let outputs =
            job.output.bits() / 8 * if job.beta == 0.0 || job.accumulates { 1 } else { 2 };
        let arrays = [(a, word_bytes(operation.a)), (b, word_bytes(operation.b)), (d, outputs)];
        limits::check_memory(device.info(), arrays.map(|(it, bytes)| (it.shape(), 8 * bytes)))?;
        let [a, b, d] = arrays.map(|(layout, bytes)| Slots::new(layout, 1).len * bytes);
        let read_of_a = if operation.sparse { a / 2 } else { a };
        let read =
            if operation.triangle.is_some() { a + d / 2 } else { read_of_a + job.read_of_b(b) + d };
        let sets = (2 * cache_bytes).div_ceil(read).clamp(1, most);

        let inputs = Inputs::new(device, job, sets, pool)?;
        let outputs: Box<dyn Outputs> =
            with_output!(job.output, |D| Box::new(Typed::<D>::new(device, &inputs, sets)?));
        Ok(Self { inputs, outputs, sets })
    }

    pub(crate) fn sets(&self) -> usize {
        self.sets
    }

    /// A plan for every set, once `steer` has narrowed the library's choice.
    pub(crate) fn plan(&self, steer: impl FnOnce(Gemm) -> Gemm) -> Result<Plan> {
        self.outputs.plan(steer(self.inputs.gemm(0)?))
    }

    /// What such a plan weighs.
    pub(crate) fn choices(&self, steer: impl FnOnce(Gemm) -> Gemm) -> Result<Vec<Choice>> {
        self.outputs.choices(steer(self.inputs.gemm(0)?))
    }

    /// Queues the set whose `turn` it is.
    pub(crate) fn launch(
        &mut self,
        plan: &Plan,
        turn: usize,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let set = turn % self.sets;
        self.outputs.launch(plan, (self.inputs.gemm(set)?, set), workspace)
    }

    pub(crate) fn addresses(&self) -> Result<Vec<Addresses>> {
        let addresses = |set| {
            let ([a, b], (d, [c, bias])) =
                (self.inputs.addresses(set)?, self.outputs.addresses(set)?);
            Ok(Addresses { a, b, c, d, bias, scales: self.inputs.scale_addresses() })
        };
        (0..self.sets).map(addresses).collect()
    }

    /// Calls `work` with any ragged groups taken as equal, as a peer has them: that is a batch in the same memory.
    pub(crate) fn with_equal_groups<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let groups = self.inputs.groups.take();
        let result = work(self);
        self.inputs.groups = groups;
        result
    }

    /// Resets every D, lets `compute` write them, and judges that. If the job accumulates, it must
    /// launch each set once. The verdict is the inner result.
    pub(crate) fn check(
        &mut self,
        compute: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Result<()>> {
        self.outputs.reset()?;
        compute(self)?;
        self.outputs.judge(&self.inputs, self.sets)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        element::OPERANDS,
        operation::{Activation, BitOp, Operation, Options, Weights},
    };
    use Order::{ColumnMajor, RowMajor};
    use falchion::ElementType::F32;
    use itertools::{Itertools, iproduct};

    /// Every operation that has a kernel, with a ragged k: plain, and in other orders with a C.
    fn jobs() -> impl Iterator<Item = Job> {
        let weights = [None, Some(Weights::Int4G32), Some(Weights::BlockFp8)];
        let options = iproduct!([false, true], [BitOp::Xor, BitOp::And], [false, true], weights)
            .map(|(sparse, op, fast_accumulation, weights)| {
                let activation = (op == BitOp::And).then_some(Activation::LeakyRelu);
                Options {
                    sparse,
                    weights,
                    bit_op: Some(op),
                    fast_accumulation,
                    activation,
                    ..Options::default()
                }
            });
        let operations = iproduct!(OPERANDS, options).map(|(tag, it)| it.operation([tag; 2]));
        let is_possible = |it: &Operation| {
            it.kernels().next().is_some() && !(it.a.is_complex() && it.activation.is_some())
        };
        let operations = operations.unique().filter(is_possible);
        let problem =
            Problem { class: String::new(), m: 9, n: 11, k: 171, batch: 2, is_ragged: false };
        let jobs = operations.flat_map(move |operation| {
            let plain = Job::plain(problem.clone(), operation, [RowMajor, ColumnMajor, RowMajor]);
            let (orders, output) = (
                [ColumnMajor, RowMajor, ColumnMajor],
                if operation.a.bits() > 32 { operation.a } else { F32 },
            );
            [Job { orders, output, alpha: 0.5, beta: -2.0, ..plain.clone() }, plain]
        });
        jobs.filter(|job| check_orders(job.operation, [job.orders[0], job.orders[1]]).is_ok())
    }

    /// The verdicts on a right product, on one that is never computed, and on one with another alpha.
    fn verdicts(job: &Job) -> [Result<()>; 3] {
        let (device, mut pool) = (Device::emulator(), Pool::default());
        let mut workload = Workload::new(&device, job, (1 << 20, 2), &mut pool).unwrap();
        let (plan, stream) = (workload.plan(|gemm| gemm).unwrap(), device.default_stream());
        let mut workspace = plan.workspace(&stream).unwrap();
        let mut scaled = |workload: &mut Workload, alpha| {
            workload.inputs.job.alpha = alpha;
            (0..2).try_for_each(|set| workload.launch(&plan, set, &mut workspace))?;
            workload.inputs.job.alpha = job.alpha;
            Ok(())
        };
        let verdicts = [
            workload.check(|it| scaled(it, job.alpha)),
            workload.check(|_| Ok(())),
            workload.check(|it| scaled(it, 0.0)),
        ];
        verdicts.map(Result::unwrap)
    }

    #[test]
    fn a_sum_that_is_accumulated_passes_only_if_it_is_added_once() {
        let job = Job { beta: 1.0, accumulates: true, has_bias: true, ..jobs().next().unwrap() };
        let (device, mut pool) = (Device::emulator(), Pool::default());
        let mut workload = Workload::new(&device, &job, (0, 1), &mut pool).unwrap();
        let (plan, stream) = (workload.plan(|gemm| gemm).unwrap(), device.default_stream());
        let mut workspace = plan.workspace(&stream).unwrap();
        let passes = [0, 1, 2].map(|launches| {
            let launch = |it: &mut Workload| {
                (0..launches).try_for_each(|_| it.launch(&plan, 0, &mut workspace))
            };
            workload.check(launch).unwrap().is_ok()
        });
        assert_eq!(passes, [false, true, false]);
    }

    #[test]
    fn ragged_groups_are_part_of_the_product_and_of_the_check() {
        let plain = jobs()
            .find(|it| it.operation.a == falchion::ElementType::Bf16 && it.beta == 0.0)
            .unwrap();
        let problem = Problem { batch: 3, is_ragged: true, ..plain.problem.clone() };
        let job = Job { problem, beta: 1.0, ..plain };
        let (device, mut pool) = (Device::emulator(), Pool::default());
        let mut workload = Workload::new(&device, &job, (0, 1), &mut pool).unwrap();
        let (plan, stream) = (workload.plan(|gemm| gemm).unwrap(), device.default_stream());
        let mut workspace = plan.workspace(&stream).unwrap();
        assert!(workload.check(|it| it.launch(&plan, 0, &mut workspace)).unwrap().is_ok());
        assert!(workload.with_equal_groups(|it| it.outputs.judge(&it.inputs, 1)).unwrap().is_err());
    }

    #[test]
    fn scales_are_part_of_the_product_and_of_the_check() {
        let job = Job { has_scales: true, ..jobs().next().unwrap() };
        assert!(verdicts(&job)[0].is_ok());
        let (device, mut pool) = (Device::emulator(), Pool::default());
        let mut workload = Workload::new(&device, &job, (0, 1), &mut pool).unwrap();
        let without = |workload: &mut Workload| {
            let (scales, stream) = (workload.inputs.scales.take(), device.default_stream());
            let plan = workload.plan(|gemm| gemm)?;
            workload.launch(&plan, 0, &mut plan.workspace(&stream)?)?;
            workload.inputs.scales = scales;
            Ok(())
        };
        assert!(workload.check(without).unwrap().is_err());
    }

    #[test]
    fn only_the_right_product_passes_the_check() {
        for job in jobs() {
            let [right, unwritten, wrong] =
                verdicts(&job).map(|it| it.map_err(|it| format!("{it:#}")));
            assert_eq!(right, Ok(()), "{job:?}");
            assert!(unwritten.is_err_and(|it| it.contains("never written")), "{job:?}");
            assert!(wrong.is_err_and(|it| it.contains(", not ")), "{job:?}");
        }
    }
}
