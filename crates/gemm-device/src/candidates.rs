//! Each way to set a kernel to work on a problem, before its tiles are shared out.

use crate::{
    error::{Error, Result},
    product::Product,
    request::{Request, Sharing},
    residency::Residency,
    select::{Family, shortlist},
    tilings::{self, Extents},
};
use falchion_arch::{
    CACHE_LINE_BYTES,
    wgmma::{Descriptor, Major},
};
use falchion_array::Shape;
use falchion_epilogue::{Epilogue, Sums};
use falchion_gemm_kernel::{
    Description, Schedule,
    host::{Arrangement, GemmEntry, Problem, Reading, View},
};
use falchion_runtime::Device;
use std::num::NonZeroU32;

/// With more rows and more columns than this, a skinny kernel reads its operands too many times.
const MOST_SKINNY: usize = 64;
/// The same for one that takes a vector at a time.
const MOST_VECTORS: usize = 4;
/// The largest m, n and k of a tiny matrix.
const MOST_TINY: [usize; 3] = [32, 32, 64];
/// Over a shorter k, plain `f32` has so little error that split products would double it.
const LEAST_SPLIT_K: usize = 256;

/// A kernel in one orientation and tiling.
pub(crate) struct Candidate<E: Epilogue> {
    pub(crate) kernel: &'static GemmEntry<E>,
    pub(crate) arrangement: Arrangement,
    /// Whether the schedules that cut tiles through the workspace are weighed beside its own.
    pub(crate) may_cut: bool,
    /// The clusters that give each multiprocessor a block.
    pub(crate) filling: u32,
}

/// All of them, in the order of the `catalogue`. There are none if D is empty.
pub(crate) fn candidates<E: Epilogue>(
    catalogue: &'static [GemmEntry<E>],
    (request, product): (&Request, Product),
    problem: &Problem<E>,
    device: &Device,
) -> Result<Vec<Candidate<E>>> {
    let schedule = schedule(request)?;
    let mut kernels = shortlist(catalogue, request, product, device.info())?;
    if problem.shape.is_empty() {
        return Ok(Vec::new());
    }
    let longest_piece = product.longest_piece(problem);
    if longest_piece.is_some() {
        let kernel = kernels[0].entry().launch.name;
        kernels.retain(|kernel| kernel.description().cuts_tiles);
        if kernels.is_empty() {
            return Err(Error::NeedsWideSums { kernel });
        }
    }
    prefer(&mut kernels, |kernel| is_plausible(kernel.description(), problem));
    let is_dynamic = |kernel: &&GemmEntry<E>| kernel.description().is_dynamic();
    if request.tiling.is_some() {
        prefer(&mut kernels, is_dynamic);
    }
    if let Some(schedule) = schedule {
        prefer(&mut kernels, |kernel| follows(kernel.description(), schedule));
    }
    let dynamic = kernels.iter().copied().find(is_dynamic);
    let residency = Residency::of(device, dynamic.map(GemmEntry::entry))?;
    // A reduction's terms are added in an order that depends on the orientation.
    let is_upright = request.is_batch_invariant && problem.reduced.is_some();
    let is_transposed = if is_upright { Some(false) } else { request.is_transposed };

    // Dynamic kernels all read an operand alike, and to find out how is a large part of a plan's time.
    let mut readings = None;
    let mut all = Vec::with_capacity(48);
    for kernel in kernels {
        // So are the two products of an imaginary part. Its writer takes any strides.
        let is_fixed = request.is_batch_invariant && product.types[0].is_complex();
        let orientations = || problem.orientations(kernel.description()).map(|it| it && !is_fixed);
        let pinned = is_transposed.filter(|&it| orientations().any(|own| own == it));
        for is_transposed in orientations().filter(|&it| pinned.is_none_or(|pin| pin == it)) {
            let arrangement = Arrangement {
                kernel: *kernel.description(),
                is_transposed,
                schedule: schedule.unwrap_or(Schedule::Whole),
                resident_clusters: 0,
                longest_piece,
            };
            let first = all.len();
            let mut add = |it: Arrangement| {
                if all[first..].iter().all(|old: &Candidate<E>| old.arrangement.kernel != it.kernel)
                {
                    let resident_clusters = residency.resident(&it.kernel).max(1);
                    all.push(Candidate {
                        kernel,
                        arrangement: Arrangement { resident_clusters, ..it },
                        may_cut: schedule.is_none() && it.kernel.cuts_tiles,
                        filling: residency.filling(it.kernel.cluster.blocks()),
                    });
                }
            };
            match (&arrangement.kernel.limits, request.tiling) {
                (None, _) => add(arrangement),
                (Some(_), Some(tiling)) => add(problem.tiled(&arrangement, tiling)),
                (Some(limits), None) => {
                    let read = || arrangement.in_order(problem.readings(&arrangement));
                    let readings = arrangement.in_order(*readings.get_or_insert_with(read));
                    let extents = extents(problem, &arrangement, readings);
                    let major = if readings[1].is_along_k { Major::K } else { Major::Mn };
                    for fit in
                        tilings::likeliest((&arrangement.kernel, limits), extents, &residency)
                    {
                        let kernel = || arrangement.kernel.tiled(fit.tiling, major, fit.pieces);
                        add(match (schedule, NonZeroU32::new(fit.pieces)) {
                            (None, Some(pieces)) if fit.pieces > 1 => {
                                let schedule = Schedule::ClusterSplitK(pieces);
                                Arrangement { kernel: kernel(), schedule, ..arrangement }
                            }
                            (None, _) => Arrangement { kernel: kernel(), ..arrangement },
                            (Some(_), _) => problem.tiled(&arrangement, fit.tiling),
                        });
                    }
                }
            }
        }
    }
    Ok(all)
}

/// Whether `problem` has the sizes that `kernel` is for.
fn is_plausible<E: Epilogue>(kernel: &Description, problem: &Problem<E>) -> bool {
    let (Shape { batch, rows, columns }, k) = (problem.shape, problem.a.layout.shape().columns);
    match Family::of(kernel) {
        Family::Large | Family::Small => true,
        Family::FastF32 => k >= LEAST_SPLIT_K,
        Family::Skinny => rows.min(columns) <= MOST_SKINNY,
        // A second column would load all the weights again.
        Family::Gemv if kernel.is_matvec() => rows.min(columns) == 1,
        Family::Gemv => rows.min(columns) <= MOST_VECTORS,
        Family::Tiny => {
            batch > 1 && [rows, columns, k].iter().zip(&MOST_TINY).all(|(it, most)| it <= most)
        }
    }
}

/// Keeps only the `kernels` that suit, if any does.
fn prefer<K>(kernels: &mut Vec<K>, suits: impl Fn(&K) -> bool) {
    if kernels.iter().any(&suits) {
        kernels.retain(suits);
    }
}

fn follows(kernel: &Description, schedule: Schedule) -> bool {
    match schedule {
        _ if !is_cut(schedule) => true,
        Schedule::ClusterSplitK(_) => kernel.limits.is_some_and(|it| it.reduces_in_cluster),
        _ => kernel.cuts_tiles,
    }
}

fn is_cut(schedule: Schedule) -> bool {
    match schedule {
        Schedule::SplitK(parts) | Schedule::ClusterSplitK(parts) => parts.get() > 1,
        other => other != Schedule::Whole,
    }
}

/// The one that `request` leaves, if it leaves only one.
fn schedule(request: &Request) -> Result<Option<Schedule>> {
    match request.sharing.map(Sharing::schedule).transpose()? {
        asked if !request.is_batch_invariant => Ok(asked),
        Some(cut) if is_cut(cut) => Err(Error::NotBatchInvariant { cause: cut.to_string() }),
        _ => Ok(Some(Schedule::Whole)),
    }
}

fn extents<E: Epilogue>(
    problem: &Problem<E>,
    arrangement: &Arrangement,
    readings: [Reading; 2],
) -> Extents {
    let shape = problem.shape;
    let [rows, columns] = arrangement.in_order([shape.rows, shape.columns * E::Sums::COLUMNS]);
    let d = problem.outputs.as_ref().first();
    Extents {
        batch: shape.batch.try_into().unwrap_or(u32::MAX),
        rows: rows as u32,
        columns: columns as u32,
        steps: (problem.a.layout.shape().columns as u32).div_ceil(arrangement.kernel.tile[2]),
        runs_along_rows: d.is_some_and(View::runs_down_columns) == arrangement.is_transposed,
        is_aligned: readings.iter().all(|it| it.alignment >= CACHE_LINE_BYTES.into()),
        slab: if readings[1].is_along_k { 1 } else { Descriptor::SLAB_ROWS },
        output_bytes: d.map_or(0, |d| d.element.bits() as u32 / 8),
    }
}
