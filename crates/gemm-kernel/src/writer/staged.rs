//! The general writer. A patch passes through shared memory, so that whatever layout the sums had
//! in registers, neighbouring lanes touch neighbouring elements of each input and output.

use super::{FloatEpilogue, Output, PATCH_COLUMNS, PATCH_ROWS, Path, Staging, VECTOR};
use core::array::from_fn;
use falchion_arch::{SharedPtr, warp, warp::WARP_SIZE};
use falchion_epilogue::{Position, Values};

/// Where a sum lies in staging. Rows are rotated against each other by 32 bytes, so that neither a
/// store of accumulator pairs nor a load along a row meets a bank twice.
#[inline(always)]
pub(super) fn slot<T>(staging: SharedPtr<Staging>, row: u32, column: u32) -> SharedPtr<T> {
    staging.at(row).at(column ^ (row % 4 * 8)).cast()
}

/// Finishes the patch in `staging`, whose first sum is at `origin` of A·B.
///
/// # Safety
/// The whole warp calls it, after a barrier that follows the patch's stores to staging. The patch
/// starts inside the output, and is this warp's alone.
#[inline(always)]
pub(super) unsafe fn write<E: FloatEpilogue>(
    output: &Output<E>,
    staging: SharedPtr<Staging>,
    origin: Position,
) {
    const {
        let sums = E::Sums::LEN;
        assert!(matches!(sums, 1 | 2 | 4 | 8), "an output is made from 1, 2, 4 or 8 sums");
    }
    let origin = Position { column: origin.column / E::Sums::LEN as u32, ..origin };
    let columns = (output.columns - origin.column).min(PATCH_COLUMNS / E::Sums::LEN as u32);
    // SAFETY: the caller's promise; and vectors are aligned, and do not cross the edge.
    unsafe {
        if output.path == Path::Vectors && columns.is_multiple_of(VECTOR as u32) {
            write_runs::<E, VECTOR, 4>(output, staging, origin, columns);
        } else {
            write_runs::<E, 1, 8>(output, staging, origin, columns);
        }
    }
}

/// Each lane takes `RUNS` runs of `N` outputs at a time, so that their loads overlap.
#[inline(always)]
unsafe fn write_runs<E: FloatEpilogue, const N: usize, const RUNS: usize>(
    output: &Output<E>,
    staging: SharedPtr<Staging>,
    origin: Position,
    columns: u32,
) {
    let (run, sums_per_output) = (N as u32, E::Sums::LEN as u32);
    let runs_per_row = PATCH_COLUMNS / sums_per_output / run;
    let rows = (output.rows - origin.row).min(PATCH_ROWS);
    for pass in 0..(rows * runs_per_row).div_ceil(RUNS as u32 * WARP_SIZE) {
        let wanted: [_; RUNS] = from_fn(|i| {
            let index = (pass * RUNS as u32 + i as u32) * WARP_SIZE + warp::lane_id();
            (index / runs_per_row, index % runs_per_row * run)
        });
        // A run past the edge repeats one inside it, so that only its store needs a branch.
        let taken = wanted.map(|(row, column)| (row.min(rows - 1), column.min(columns - run)));
        let at = taken.map(|(row, column)| Position {
            row: origin.row + row,
            column: origin.column + column,
            ..origin
        });

        // SAFETY: these runs are inside the output, and so inside each input.
        let inputs = E::Inputs::each(|i| unsafe { output.inputs.as_ref()[i].load::<N, RUNS>(at) });
        let results: [[E::Outputs; N]; RUNS] = from_fn(|r| {
            let (row, column) = taken[r];
            let sums = E::Sums::each(|part| {
                let column = column * sums_per_output + part as u32 * run;
                // SAFETY: the whole patch is staged, and a run's slots are contiguous.
                unsafe { slot::<[f32; N]>(staging, row, column).read() }
            });
            from_fn(|e| {
                let sums = E::Sums::from_fn(|s| sums.as_ref().as_flattened()[e * E::Sums::LEN + s]);
                let inputs = E::Inputs::from_fn(|i| inputs.as_ref()[i][r][e]);
                output.apply(sums, inputs, Position { column: at[r].column + e as u32, ..at[r] })
            })
        });

        let inside = from_fn(|r| (wanted[r].0 < rows && wanted[r].1 < columns).then_some(at[r]));
        for index in 0..E::Outputs::LEN {
            let runs = results.map(|run| run.map(|outputs| outputs.get(index)));
            // SAFETY: each run inside the patch is wanted by one lane, once.
            unsafe { output.outputs.as_ref()[index].store(inside, runs) };
        }
    }
}
