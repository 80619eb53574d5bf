//! The general writer. A patch passes through shared memory, so that whatever layout the sums had
//! in registers, neighbouring lanes touch neighbouring elements of each input and output.

use super::{
    EpilogueOf, Output, PATCH_COLUMNS, PATCH_ROWS, Path, Sum, VECTOR_BYTES, moved, tensor::Runs,
};
use core::array::from_fn;
use falchion_arch::{SharedPtr, Target, warp, warp::WARP_SIZE};
use falchion_epilogue::{Position, Values};

/// One row of the shared memory that a warp passes its patches through.
pub(crate) type StagingRow<S> = [S; PATCH_COLUMNS as usize];
pub(crate) type Staging<S> = [StagingRow<S>; PATCH_ROWS as usize];

/// A warp's staging, and where each sum lies in it.
#[derive(Clone, Copy)]
pub struct StagingSlots<S> {
    pub(crate) staging: SharedPtr<Staging<S>>,
    /// Whether each row has its groups of 8 sums in another order, so that neither a store of
    /// accumulator pairs nor a load along a row meets a bank twice.
    pub(crate) is_swizzled: bool,
}

impl<S> StagingSlots<S> {
    #[inline(always)]
    pub(crate) fn at(self, row: u32, column: u32) -> SharedPtr<S> {
        self.staging.at(row).at(if self.is_swizzled { column ^ (row % 4 * 8) } else { column })
    }
}

/// Writes those of a warp's `count` patches that start inside the output. `origin_of` gives a
/// patch's first position in A·B, and `stage` stores the patch in `staging`. The path
/// `may_be_by_columns` only in some kernels.
///
/// # Safety
/// The whole warp calls it. The staging and the patches are its alone, and `output` is live.
#[inline(always)]
pub(crate) unsafe fn write_patches<S: Sum, E: EpilogueOf<S>>(
    output: &Output<E>,
    staging: StagingSlots<S>,
    target: Target,
    may_be_by_columns: bool,
    count: u32,
    origin_of: impl Fn(u32) -> Position,
    stage: impl Fn(usize),
) {
    const {
        let sums = E::Sums::LEN;
        assert!(matches!(sums, 1 | 2 | 4 | 8), "an output is made from 1, 2, 4 or 8 sums");
    }
    let first_output = |patch| {
        let origin = origin_of(patch);
        Position::new(origin.batch, origin.row, origin.column / E::Sums::LEN as u32)
    };
    let is_inside = |at: Position| at.row < output.rows && at.column < output.columns;
    let inside = (0..count).map(|patch| u32::from(is_inside(first_output(patch)))).sum();
    // This loop stays rolled, so that its long body is there once.
    for patch in 0..warp::uniform(inside) {
        warp::sync();
        // Registers cannot be indexed at run time, so a branch picks the patch.
        seq_macro::seq!(PATCH in 0..4 {
            if patch == PATCH && patch < count {
                stage(PATCH % count as usize);
            }
        });
        warp::sync();
        let origin = first_output(patch);
        let columns = columns_inside(output, origin) as usize;
        // SAFETY: the patch is staged; and vectors are aligned, and do not cross the edge.
        unsafe {
            if output.path == Path::Vectors && columns.is_multiple_of(VECTOR_BYTES / size_of::<S>())
            {
                S::write_vectors(output, staging, origin, target);
            } else if may_be_by_columns && output.path == Path::ElementsByColumns {
                write_runs::<S, E, 1, 4>(output, staging, origin, target, None, true);
            } else {
                write_runs::<S, E, 1, 4>(output, staging, origin, target, None, false);
            }
        }
    }
}

#[inline(always)]
fn columns_inside<S: Sum, E: EpilogueOf<S>>(output: &Output<E>, origin: Position) -> u32 {
    (output.columns - origin.column).min(PATCH_COLUMNS / E::Sums::LEN as u32)
}

/// Finishes the staged patch whose first output is at `origin`, in runs of `N` outputs.
///
/// # Safety
/// The patch starts inside the output, and every matrix allows runs of `N` there.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn write_vectors<
    S: Sum,
    E: EpilogueOf<S>,
    const N: usize,
    const MOST_RUNS: usize,
>(
    output: &Output<E>,
    staging: StagingSlots<S>,
    origin: Position,
    target: Target,
) {
    const FEW_INPUTS: usize = 3;
    // SAFETY: the caller's promise.
    unsafe {
        if output.has_uniform_inputs && E::Inputs::LEN > FEW_INPUTS {
            write_runs::<S, E, N, 4>(
                output,
                staging,
                origin,
                target,
                Some(output.uniform_inputs(origin)),
                false,
            );
        } else if output.has_uniform_inputs {
            // With no inputs to hold, there are registers for longer passes.
            write_runs::<S, E, N, MOST_RUNS>(
                output,
                staging,
                origin,
                target,
                Some(output.uniform_inputs(origin)),
                false,
            );
        } else if target == Target::Sm90a && MOST_RUNS > 4 && E::Inputs::LEN <= FEW_INPUTS {
            // wgmma keeps no operands in registers, which leaves room for more inputs.
            write_runs::<S, E, N, 4>(output, staging, origin, target, None, false);
        } else {
            write_runs::<S, E, N, 2>(output, staging, origin, target, None, false);
        }
    }
}

/// As [`write_vectors`]. In each pass a lane takes `RUNS` runs, so that their loads overlap. It
/// loads no inputs if they are the `same` throughout. Runs of one output may go `by_columns`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn write_runs<S: Sum, E: EpilogueOf<S>, const N: usize, const RUNS: usize>(
    output: &Output<E>,
    staging: StagingSlots<S>,
    origin: Position,
    target: Target,
    same: Option<E::Inputs>,
    by_columns: bool,
) {
    let (run, sums_per_output) = (N as u32, E::Sums::LEN as u32);
    let runs_per_row = PATCH_COLUMNS / sums_per_output / run;
    let place_of = |index: u32| match by_columns {
        true => (index % PATCH_ROWS, index / PATCH_ROWS),
        false => (index / runs_per_row, index % runs_per_row * run),
    };
    let (rows, columns) =
        ((output.rows - origin.row).min(PATCH_ROWS), columns_inside(output, origin));
    let per_pass = RUNS as u32 * WARP_SIZE;
    let all_runs = if by_columns { columns * PATCH_ROWS } else { rows * runs_per_row };
    let is_exact = output.epilogue.is_exact();
    for pass in 0..warp::uniform(all_runs.div_ceil(per_pass)) {
        let (row, column) = place_of(pass * per_pass + warp::lane_id());
        let offsets = from_fn(|index| place_of(index as u32 * WARP_SIZE));
        let is_inside =
            offsets.map(|(down, across)| row + down < rows && column + across < columns);
        let runs = Runs::<RUNS> { first: moved(origin, row, column), offsets, is_inside };

        let inputs = E::Inputs::each(|index| match same {
            Some(same) => [[same.get(index); N]; RUNS],
            // SAFETY: the caller's promise.
            None => unsafe { output.inputs.as_ref()[index].load::<_, N, RUNS>(&runs, is_exact) },
        });
        let finish = |epilogue: &E, r: usize| {
            let (down, across) = offsets[r];
            let sums = E::Sums::each(|part| {
                let column = (column + across) * sums_per_output + part as u32 * run;
                // SAFETY: the whole patch is staged, and a run's slots are contiguous.
                unsafe { staging.at((row + down) % PATCH_ROWS, column).cast::<[S; N]>().read() }
            });
            from_fn(|e| {
                let sums = E::Sums::from_fn(|s| sums.as_ref().as_flattened()[e * E::Sums::LEN + s]);
                let inputs = E::Inputs::from_fn(|index| inputs.as_ref()[index][r][e]);
                output.apply(epilogue, sums, inputs, moved(runs.first, down, across + e as u32))
            })
        };
        let results: [[E::Outputs; N]; RUNS] =
            output.epilogue.specialise(|epilogue| from_fn(|r| finish(epilogue, r)));
        for index in 0..E::Outputs::LEN {
            let values = results.map(|run| run.map(|outputs| outputs.get(index)));
            // SAFETY: each run of the patch is taken by one lane, once.
            unsafe { output.outputs.as_ref()[index].store(&runs, values, is_exact, target) };
        }
    }
}
