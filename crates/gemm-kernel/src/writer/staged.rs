//! The general writer. A patch passes through shared memory, so that whatever layout the sums had
//! in registers, neighbouring lanes touch neighbouring elements of each input and output.

use super::{EpilogueOf, Output, PATCH_COLUMNS, PATCH_ROWS, Path, Sum, VECTOR_BYTES, moved};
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
    /// Whether rows are rotated against each other by 8 sums, so that neither a store of
    /// accumulator pairs nor a load along a row meets a bank twice.
    pub(crate) is_rotated: bool,
}

impl<S> StagingSlots<S> {
    #[inline(always)]
    pub(crate) fn at(self, row: u32, column: u32) -> SharedPtr<S> {
        self.staging.at(row).at(if self.is_rotated { column ^ (row % 4 * 8) } else { column })
    }
}

/// Writes those of a warp's `count` patches that start inside the output. `origin_of` gives a
/// patch's first position in A·B, and `stage` stores the patch in `staging`.
///
/// # Safety
/// The whole warp calls it. The staging and the patches are its alone, and `output` is live.
#[inline(always)]
pub(crate) unsafe fn write_patches<S: Sum, E: EpilogueOf<S>>(
    output: &Output<E>,
    staging: StagingSlots<S>,
    target: Target,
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
            } else {
                write_runs::<S, E, 1, 4>(output, staging, origin, target);
            }
        }
    }
}

#[inline(always)]
fn columns_inside<S, E: EpilogueOf<S>>(output: &Output<E>, origin: Position) -> u32 {
    (output.columns - origin.column).min(PATCH_COLUMNS / E::Sums::LEN as u32)
}

/// Finishes the staged patch whose first output is at `origin`. Each lane takes `RUNS` runs of `N`
/// outputs at a time, so that their loads overlap.
///
/// # Safety
/// The patch starts inside the output, and every matrix allows runs of `N` there.
#[inline(always)]
pub(super) unsafe fn write_runs<S: Sum, E: EpilogueOf<S>, const N: usize, const RUNS: usize>(
    output: &Output<E>,
    staging: StagingSlots<S>,
    origin: Position,
    target: Target,
) {
    let (run, sums_per_output) = (N as u32, E::Sums::LEN as u32);
    let runs_per_row = PATCH_COLUMNS / sums_per_output / run;
    let (rows, columns) =
        ((output.rows - origin.row).min(PATCH_ROWS), columns_inside(output, origin));
    for pass in 0..warp::uniform((rows * runs_per_row).div_ceil(RUNS as u32 * WARP_SIZE)) {
        let wanted: [_; RUNS] = from_fn(|i| {
            let index = (pass * RUNS as u32 + i as u32) * WARP_SIZE + warp::lane_id();
            (index / runs_per_row, index % runs_per_row * run)
        });
        // A run past the edge repeats one inside it, so that only its store needs a branch.
        let taken = wanted.map(|(row, column)| (row.min(rows - 1), column.min(columns - run)));
        let at = taken.map(|(row, column)| moved(origin, row, column));

        // SAFETY: these runs are inside the output, and so inside each input.
        let inputs =
            E::Inputs::each(|i| unsafe { output.inputs.as_ref()[i].load::<S, N, RUNS>(at) });
        let results: [[E::Outputs; N]; RUNS] = from_fn(|r| {
            let (row, column) = taken[r];
            let sums = E::Sums::each(|part| {
                let column = column * sums_per_output + part as u32 * run;
                // SAFETY: the whole patch is staged, and a run's slots are contiguous.
                unsafe { staging.at(row, column).cast::<[S; N]>().read() }
            });
            from_fn(|e| {
                let sums = E::Sums::from_fn(|s| sums.as_ref().as_flattened()[e * E::Sums::LEN + s]);
                let inputs = E::Inputs::from_fn(|i| inputs.as_ref()[i][r][e]);
                output.apply(sums, inputs, moved(at[r], 0, e as u32))
            })
        });

        let is_inside = wanted.map(|(row, column)| row < rows && column < columns);
        for index in 0..E::Outputs::LEN {
            let runs = results.map(|run| run.map(|outputs| outputs.get(index)));
            // SAFETY: each run inside the patch is wanted by one lane, once.
            unsafe { output.outputs.as_ref()[index].store(at, is_inside, runs, target) };
        }
    }
}
