//! From the flags to the jobs, and the kernels to run on each.

use super::{
    Arguments,
    flags::{self, Kind, Sweep, Tensor},
};
use crate::{
    element, limits,
    operation::{Operation, Options},
    workload::{Job, Order, Problem, check_orders},
};
use anyhow::{Result, anyhow, ensure};
use falchion::{Backend, DeviceInfo, KernelInfo};
use itertools::{Itertools, iproduct};

/// More would take hours on a GPU, and is more likely a slip in a range.
const MOST_RUNS: f64 = 1e6;

/// One job, and what runs on its operands.
pub(super) struct Item {
    /// Of its problem, counting from 1.
    pub(super) number: usize,
    pub(super) job: Job,
    /// Each kernel, with each count of splits if any is asked for.
    pub(super) runs: Vec<(&'static KernelInfo, Option<u32>)>,
}

/// The types and layouts of a job, and the kernels for those.
struct Form {
    job: Job,
    kernels: Vec<&'static KernelInfo>,
}

/// All that is to be run, in order.
pub(super) fn agenda(arguments: &Arguments, device: &DeviceInfo) -> Result<Vec<Item>> {
    let forms = forms(arguments, device)?;
    let Arguments { m, n, k, batch_count, split_k_slices, alpha, beta, .. } = arguments;
    let count =
        |sweeps: &[Sweep]| sweeps.iter().map(|it| f64::from(it.count())).sum::<f64>().max(1.0);
    let sweeps: f64 = [m, n, k, batch_count, split_k_slices].map(|it| count(it)).iter().product();
    let kernels: usize = forms.iter().map(|form| form.kernels.len()).sum();
    let runs = sweeps * (alpha.len() * beta.len() * kernels) as f64;
    ensure!(runs <= MOST_RUNS, "the sweep has {runs:.0} runs, and the limit is {MOST_RUNS}");

    let values = |sweeps: &[Sweep]| sweeps.iter().flat_map(Sweep::values).collect_vec();
    let splits = values(split_k_slices).into_iter().map(Some).pad_using(1, |_| None);
    let problems = iproduct!(values(m), values(n), values(k), values(batch_count), alpha, beta);
    let mut items = Vec::new();
    for ((number, (m, n, k, batch, &alpha, &beta)), form) in iproduct!((1..).zip(problems), &forms)
    {
        let [m, n, k, batch] = [m, n, k, batch].map(|extent| extent as usize);
        let m = if arguments.triangle().is_some() { n } else { m };
        let problem = Problem { class: String::new(), m, n, k, batch, is_ragged: false };
        let runs = iproduct!(form.kernels.iter().copied(), splits.clone()).collect();
        items.push(Item { number, job: Job { problem, alpha, beta, ..form.job.clone() }, runs });
    }
    if device.backend == Backend::Emulator && arguments.verification_enabled {
        check_duration(&items)?;
    }
    Ok(items)
}

/// Every combination of types and layouts that some chosen kernel takes.
fn forms(arguments: &Arguments, device: &DeviceInfo) -> Result<Vec<Form>> {
    let (mut forms, mut refusal) = (Vec::<Form>::new(), None);
    let given =
        |tensors: &[Tensor]| if tensors.is_empty() { vec![Tensor::ANY] } else { tensors.to_vec() };
    let tensors = iproduct!(given(&arguments.a), given(&arguments.b), given(&arguments.c));
    for (kernel, (a, b, c)) in iproduct!(kernels(arguments, device)?, tensors) {
        let first = a.element.or(b.element).unwrap_or(kernel.operand_types()[0]);
        let operation = operation(kernel, [first, b.element.unwrap_or(first)]);
        let operation = Operation { triangle: arguments.triangle(), ..operation };
        if !operation.suits(kernel) {
            continue;
        }
        let orders = |of: &Tensor, usual| of.orders.iter().copied().pad_using(1, move |_| usual);
        let [rows, columns] = [Order::RowMajor, Order::ColumnMajor];
        for orders in iproduct!(orders(&a, rows), orders(&b, columns), orders(&c, columns)) {
            let output = c.element.unwrap_or(element::natural_output(first));
            if let Err(error) =
                operation.check_output(output).and(check_orders(operation, [orders.0, orders.1]))
            {
                refusal.get_or_insert(error);
                continue;
            }
            let problem =
                Problem { class: String::new(), m: 1, n: 1, k: 1, batch: 1, is_ragged: false };
            let job = Job { output, ..Job::plain(problem, operation, orders.into()) };
            match forms.iter_mut().find(|form| form.job == job) {
                Some(form) if form.kernels.iter().any(|it| it.name() == kernel.name()) => (),
                Some(form) => form.kernels.push(kernel),
                None => forms.push(Form { job, kernels: vec![kernel] }),
            }
        }
    }
    let no_type = || {
        anyhow!(
            "none of the chosen kernels takes those types of A and B; `falchion kernels` lists them, \
             and on tensor cores f32 is called tf32"
        )
    };
    ensure!(!forms.is_empty(), refusal.unwrap_or_else(no_type));
    Ok(forms)
}

/// Those that the flags choose, and that run on the device.
fn kernels(arguments: &Arguments, device: &DeviceInfo) -> Result<Vec<&'static KernelInfo>> {
    let Arguments { kernels: patterns, op_class, operation, .. } = arguments;
    ensure!(
        arguments.fill_mode.is_none() || *operation == Kind::RankK,
        "--fill_mode is for --operation=rank_k"
    );
    for pattern in patterns {
        ensure!(
            falchion::kernels().any(|kernel| flags::matches(pattern, kernel.name())),
            "no kernel's name matches `{pattern}`; `falchion kernels` lists them"
        );
    }
    let is_chosen = |kernel: &&KernelInfo| {
        patterns.iter().any(|pattern| selects(pattern, kernel))
            && (op_class.is_empty() || op_class.iter().any(|class| class.has(kernel.op_class())))
            && kernel.is_sparse() == (*operation == Kind::Spgemm)
            && if *operation == Kind::RankK {
                kernel.writes_triangle()
            } else {
                !kernel.needs_triangle()
            }
            && !kernel.is_quantised()
            && !kernel.is_block_scaled()
    };
    let mut kernels = falchion::kernels().filter(is_chosen).collect_vec();
    ensure!(
        !kernels.is_empty(),
        "no kernel for --operation={} meets both --kernels and --op_class",
        operation.name()
    );
    kernels.retain(|kernel| kernel.runs_on(device));
    ensure!(!kernels.is_empty(), "none of the chosen kernels runs on the {}", device.name);
    Ok(kernels)
}

/// A kernel's whole name selects no other that merely holds it.
fn selects(pattern: &str, kernel: &KernelInfo) -> bool {
    match falchion::kernels().any(|it| it.name() == pattern) {
        true => kernel.name() == pattern,
        false => flags::matches(pattern, kernel.name()),
    }
}

/// What `kernel` is made for, with these types.
fn operation(kernel: &KernelInfo, types: [falchion::ElementType; 2]) -> Operation {
    let only_and = kernel.bit_ops() == [falchion::BitOp::And];
    let options = Options {
        sparse: kernel.is_sparse(),
        bit_op: only_and.then_some(crate::operation::BitOp::And),
        fast_accumulation: kernel.has_fast_accumulation(),
        fast_f32: kernel.is_fast_f32(),
        ..Options::default()
    };
    options.operation(types)
}

fn check_duration(items: &[Item]) -> Result<()> {
    let minutes = items.iter().flat_map(|Item { job, runs, .. }| {
        let (d, k) = (job.problem.shapes()[2], job.problem.k);
        runs.iter().map(move |(kernel, _)| {
            limits::emulated_minutes(job.operation.a, kernel.op_class(), d, k)
        })
    });
    let (minutes, limit) = (minutes.sum::<f64>(), limits::LIMIT_MINUTES);
    ensure!(
        minutes <= limit,
        "the sweep would take the emulator about {minutes:.0} minutes, and its limit is {limit}; \
         use a GPU, smaller problems or fewer kernels"
    );
    Ok(())
}
