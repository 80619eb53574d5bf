//! The epilogue on a staged patch. Whatever layout the sums had in registers, neighbouring lanes
//! touch neighbouring elements of each input and output.

use super::{
    output::{Access, Output, has_bare_mode},
    patch::{Patch, spans},
    registers::RunFragment,
    tensor::Runs,
    terms::{reduces, stage_term},
};
use crate::{
    accumulator::PATCH_ROWS,
    description::{Coverage, Description},
    value::{EpilogueOf, Sum},
    view::UNIT_BYTES,
};
use core::array::from_fn;
use falchion_arch::{Param, Target, warp, warp::WARP_SIZE};
use falchion_epilogue::{Epilogue, Stored, Sums, Term, Values};
use falchion_tile::lane;

/// Who writes a patch.
#[derive(Clone, Copy)]
struct Lanes {
    /// The index of this warp among those that do, and their number.
    warp: u32,
    warps: u32,
    target: Target,
    by_columns: bool,
    /// Whether the several sums of each output lie one above the other.
    sums_go_down: bool,
    coverage: Coverage,
}

impl Lanes {
    #[inline(always)]
    fn new([warp, warps]: [u32; 2], target: Target, coverage: Coverage) -> Self {
        Self { warp, warps, target, by_columns: false, sums_go_down: false, coverage }
    }
}

/// Whether a lane has registers for two vectors of outputs, beside a full accumulator. An epilogue
/// that takes its inputs one by one needs few for its own arithmetic.
const fn has_room_for_two<E: Epilogue>() -> bool {
    let sums = E::Sums::COLUMNS + (E::Sums::NEIGHBOUR > 0) as usize;
    let held = sums + E::INPUTS_AT_ONCE + Stored::<E>::LEN + size_of::<Term<E>>() / 2;
    held <= if E::INPUTS_AT_ONCE < E::Inputs::LEN { 8 } else { 5 }
}

/// Finishes a `patch` that is one warp's alone. It goes down columns, or keeps to a triangle, only if the `kernel` may.
///
/// The numbers below are the outputs of a run, the runs of a lane in one pass, and their product: as
/// many as there are registers for. A mode that reads no input has room for more. That code is
/// written out for vectors, unless the kernel `HAS_TMA` to take their place, and for elements,
/// unless its operands are so narrow that its sums leave too few registers.
///
/// # Safety
/// The whole warp calls it. The patch is staged, and starts inside the output, which is live.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn write_patch<S: Sum, E: EpilogueOf<S>, const HAS_TMA: bool>(
    output: Param<'_, Output<E>>,
    patch: &Patch<S>,
    target: Target,
    kernel: &Description,
) {
    let (lanes, may_go_down) = (Lanes::new([0, 1], target, kernel.coverage), kernel.writes_columns);
    let (epilogue, is_bare) =
        (&output.get().epilogue, const { has_bare_mode::<E>() } && output.is_bare);
    // SAFETY: runs longer than one are taken only where every matrix allows them.
    unsafe {
        if const { E::Sums::COLUMNS > 1 } && may_go_down && output.is_transposed {
            write_sums_down(output, patch, lanes);
        } else if const { size_of::<S>() == UNIT_BYTES } || !has_vectors(output, patch, lanes) {
            let by_columns = may_go_down && output.access == Access::ElementsByColumns;
            if is_bare && !by_columns && (HAS_TMA || kernel.operand.bits() >= 32) {
                let bare = &epilogue.in_mode(0);
                match const { size_of::<S>() } {
                    4 if HAS_TMA => write_runs::<S, E, 1, 16, 16>(output, bare, patch, lanes),
                    4 | 8 => write_runs::<S, E, 1, 8, 8>(output, bare, patch, lanes),
                    _ => write_runs::<S, E, 1, 4, 4>(output, bare, patch, lanes),
                }
            } else {
                write_runs::<S, E, 1, 4, 4>(output, epilogue, patch, Lanes { by_columns, ..lanes });
            }
        } else if const { !HAS_TMA && has_bare_mode::<E>() } && is_bare {
            match const { size_of::<S>() } {
                8 => write_runs::<S, E, 2, 4, 8>(output, &epilogue.in_mode(0), patch, lanes),
                _ => write_runs::<S, E, 4, 4, 16>(output, &epilogue.in_mode(0), patch, lanes),
            }
        } else if const { size_of::<S>() == 8 && has_room_for_two::<E>() } {
            write_runs::<S, E, 2, 2, 4>(output, epilogue, patch, lanes);
        } else if const { size_of::<S>() == 8 } {
            write_runs::<S, E, 2, 1, 2>(output, epilogue, patch, lanes);
        } else if const { has_room_for_two::<E>() } {
            write_runs::<S, E, 4, 2, 8>(output, epilogue, patch, lanes);
        } else {
            write_runs::<S, E, 4, 1, 4>(output, epilogue, patch, lanes);
        }
    }
}

/// The same in the shortest passes, for a `patch` that several `warps` share: the index of this
/// one, and their number.
///
/// # Safety
/// As for [`write_patch`], in each of those.
#[inline(always)]
pub(crate) unsafe fn write_shared_patch<S: Sum, E: EpilogueOf<S>>(
    output: Param<'_, Output<E>>,
    patch: &Patch<S>,
    target: Target,
    warps: [u32; 2],
    coverage: Coverage,
) {
    let lanes = Lanes::new(warps, target, coverage);
    // SAFETY: the requirements are the same.
    unsafe {
        // A short launch waits for each piece of code that it jumps to, and the bare code has few.
        match output.bare() {
            Some(bare) => write_in_short_passes(output, &bare, patch, lanes),
            None => write_in_short_passes(output, &output.epilogue, patch, lanes),
        }
    }
}

/// # Safety
/// As for [`write_shared_patch`].
#[inline(always)]
unsafe fn write_in_short_passes<S: Sum, E: EpilogueOf<S>>(
    output: Param<'_, Output<E>>,
    epilogue: &E,
    patch: &Patch<S>,
    lanes: Lanes,
) {
    // SAFETY: runs longer than one are taken only where every matrix allows them.
    unsafe {
        if const { E::Sums::COLUMNS > 1 } && output.is_transposed {
            write_sums_down(output, patch, lanes);
        } else if const { size_of::<S>() == UNIT_BYTES } || !has_vectors(output, patch, lanes) {
            let by_columns = output.access == Access::ElementsByColumns;
            write_runs::<S, E, 1, 4, 4>(output, epilogue, patch, Lanes { by_columns, ..lanes });
        } else if const { size_of::<S>() == 8 } {
            write_runs::<S, E, 2, 1, 2>(output, epilogue, patch, lanes);
        } else {
            write_runs::<S, E, 4, 1, 4>(output, epilogue, patch, lanes);
        }
    }
}

/// Finishes a `patch` of a transposed product, with several sums for each output.
///
/// # Safety
/// As for [`write_runs`].
#[inline(always)]
unsafe fn write_sums_down<S: Sum, E: EpilogueOf<S>>(
    output: Param<'_, Output<E>>,
    patch: &Patch<S>,
    lanes: Lanes,
) {
    let lanes = Lanes { by_columns: true, sums_go_down: true, ..lanes };
    // SAFETY: every matrix allows runs of one.
    unsafe { write_runs::<S, E, 1, 2, 2>(output, &output.epilogue, patch, lanes) }
}

/// Whether `patch` can be written in whole vectors.
#[inline(always)]
fn has_vectors<S, E: Epilogue>(
    output: Param<'_, Output<E>>,
    patch: &Patch<S>,
    lanes: Lanes,
) -> bool {
    let run = (UNIT_BYTES / size_of::<S>()) as u32;
    let corners = [patch.origin.moved(PATCH_ROWS - 1, 0), patch.origin.moved(0, patch.width - 1)];
    output.access == Access::Vectors
        && (!lanes.coverage.has_triangle() || corners.iter().all(|&it| output.is_in_triangle(it)))
        && columns_inside(output, patch, E::Sums::COLUMNS as u32).is_multiple_of(run)
}

#[inline(always)]
fn columns_inside<S, E: Epilogue>(
    output: Param<'_, Output<E>>,
    patch: &Patch<S>,
    span: u32,
) -> u32 {
    (output.columns - patch.origin.column).min(patch.width / span)
}

/// Finishes a `patch` in runs of `N` outputs. In each pass a lane takes `RUNS` runs, which are `ALL`
/// outputs, so that their loads overlap. Only runs of one output may go by columns.
///
/// # Safety
/// The patch is staged and starts inside the output, and every matrix allows runs of `N` there.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn write_runs<
    S: Sum,
    E: EpilogueOf<S>,
    const N: usize,
    const RUNS: usize,
    const ALL: usize,
>(
    output: Param<'_, Output<E>>,
    epilogue: &E,
    patch: &Patch<S>,
    Lanes { warp, warps, target, by_columns, sums_go_down, coverage }: Lanes,
) {
    const { assert!(ALL == RUNS * N) };
    let (run, [tall, span], origin) = (N as u32, spans::<E>(sums_go_down), patch.origin);
    let patch_rows = PATCH_ROWS / tall;
    let runs_per_row = (patch.staging.columns / span / run).max(1);
    let place_of = |index: u32| match by_columns {
        true => (index % patch_rows, index / patch_rows),
        false => (index / runs_per_row, index % runs_per_row * run),
    };
    let (rows, columns) =
        ((output.rows - origin.row).min(patch_rows), columns_inside(output, patch, span));
    let per_pass = RUNS as u32 * WARP_SIZE;
    let all_runs = if by_columns { columns * patch_rows } else { rows * runs_per_row };
    let takes_one_pass = warps == 1 && per_pass >= patch_rows * runs_per_row;
    let passes = all_runs.div_ceil(per_pass).saturating_sub(warp).div_ceil(warps);
    let masks = Patch::<S>::neighbour_masks::<E>(output.is_transposed);
    for pass in 0..if takes_one_pass { 1 } else { warp::uniform(passes) } {
        let (row, column) = place_of((pass * warps + warp) * per_pass + lane());
        let offsets = from_fn(|index| place_of(index as u32 * WARP_SIZE));
        let is_wanted = |at| N > 1 || !coverage.has_triangle() || output.is_in_triangle(at);
        let is_inside = offsets.map(|(down, across)| {
            row + down < rows
                && column + across < columns
                && is_wanted(origin.moved(row + down, column + across))
        });
        let runs = Runs::<RUNS> { first: origin.moved(row, column), offsets, is_inside };
        let place = |i: usize| (row + offsets[i / N].0, column + offsets[i / N].1 + (i % N) as u32);

        // Up to eight vectors hold the sums of a run. Those that are not needed are never loaded.
        let staged = offsets.map(|(down, across)| {
            from_fn::<[S; N], 8, _>(|part| {
                let [below, beside] =
                    if sums_go_down { [part as u32, 0] } else { [0, part as u32 * run] };
                let column = (column + across) * span + beside;
                let column = if by_columns { column % patch.staging.columns } else { column };
                let at = patch.staging.at(((row + down) * tall + below) % PATCH_ROWS, column);
                // SAFETY: the whole patch is staged, and a run is one sum or an aligned vector.
                unsafe {
                    match N {
                        _ if part >= E::Sums::COLUMNS => [S::zeroed(); N],
                        1 => [at.read(); N],
                        _ => bytemuck::cast(at.cast::<S::Vector>().read()),
                    }
                }
            })
        });
        let sums = from_fn(|i| {
            let own = |part| staged[i / N].as_flattened()[i % N * E::Sums::COLUMNS + part];
            // SAFETY: the whole of the neighbours' patch is staged too.
            E::Sums::gather(own, || unsafe {
                patch.neighbour(masks, place(i).0, place(i).1).read()
            })
        });
        let fragment = RunFragment::<E, N, RUNS, ALL> { output, origin, runs, sums };
        // SAFETY: each run of the patch is taken by one lane, once.
        let results = unsafe { fragment.finish(epilogue, target) };
        if const { reduces::<E>() } {
            for (i, &(_, term)) in results.iter().enumerate() {
                if is_inside[i / N] {
                    // SAFETY: only this lane has read the sum that lay there.
                    unsafe { stage_term(patch, place(i).0, place(i).1, term) };
                }
            }
        }
    }
}
