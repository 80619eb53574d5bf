//! Chooses a kernel: first those that can run the problem, then the fastest of them.

use crate::{Error, error::Result};
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{
    Description,
    host::{GemmEntry, Problem},
};
use falchion_runtime::DeviceInfo;

pub(crate) fn select<E: Epilogue>(
    catalogue: &'static [GemmEntry<E>],
    problem: &Problem<E>,
    device: &DeviceInfo,
    name: Option<&str>,
) -> Result<&'static GemmEntry<E>> {
    let (element, b) = (problem.a.element, problem.b.element);
    let of_type =
        || catalogue.iter().filter(|it| it.description.operand == element && b == element);
    if of_type().next().is_none() {
        let available = distinct(catalogue.iter().map(|kernel| kernel.description.operand));
        return Err(Error::UnsupportedTypes { a: element, b, available });
    }
    if let Some(name) = name {
        return of_type().find(|kernel| kernel.entry.launch.name == name).ok_or_else(|| {
            let available = of_type().map(|kernel| kernel.entry.launch.name).collect();
            Error::UnknownKernel { name: name.to_owned(), element, available }
        });
    }
    of_type()
        .filter(|kernel| {
            let launch = &kernel.entry.launch;
            launch.target.runs_on(device.capability)
                && launch.shared_bytes as usize <= device.shared_memory_per_block
        })
        .min_by_key(|kernel| cost(&kernel.description, problem, device))
        .ok_or_else(|| {
            let needed = distinct(of_type().map(|kernel| kernel.entry.launch.target));
            Error::UnsupportedArchitecture { element, found: device.capability, needed }
        })
}

/// The time of the busiest multiprocessor, in units that only compare kernels: its tiles, times
/// the multiply-adds of a step and the operands that the step fetches from L2.
fn cost<E: Epilogue>(kernel: &Description, problem: &Problem<E>, device: &DeviceInfo) -> u64 {
    /// What fetching one element costs, in multiply-adds.
    const FETCH: u64 = 16;
    let clusters = (device.multiprocessors / kernel.cluster).max(1);
    let waves = problem.tiles(kernel).div_ceil(clusters.into());
    let [m, n, _] = kernel.tile.map(u64::from);
    waves.saturating_mul(m * n + FETCH * (m + n / u64::from(kernel.cluster)))
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut seen, item| {
        if !seen.contains(&item) {
            seen.push(item);
        }
        seen
    })
}
