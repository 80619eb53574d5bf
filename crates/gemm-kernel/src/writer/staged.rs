//! The general writer. A patch passes through shared memory, so that whatever layout the sums had
//! in registers, neighbouring lanes touch neighbouring elements of each input and output.

use super::{
    EpilogueOf, Output, PATCH_COLUMNS, PATCH_ROWS, Path, Sum, VECTOR_BYTES, input, lane, moved,
    tensor::Runs, uniform_inputs,
};
use core::array::from_fn;
use falchion_arch::{Param, SharedPtr, Target, warp, warp::WARP_SIZE};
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

/// What is known of a kernel at compile time, so that it has only the paths that it needs.
#[derive(Clone, Copy)]
pub struct Abilities {
    pub(crate) target: Target,
    /// Whether nearly every plain output goes another way.
    pub(crate) has_tma: bool,
    /// Then it may go by columns, and has fewer registers to spare.
    pub(crate) is_sparse: bool,
}

/// Writes those of a warp's `count` patches that start inside the output. `origin_of` gives a
/// patch's first position in A·B, and `stage` stores the patch in `staging`.
///
/// # Safety
/// The whole warp calls it. The staging and the patches are its alone, and `output` is live.
#[inline(always)]
pub(crate) unsafe fn write_patches<S: Sum, E: EpilogueOf<S>>(
    output: Param<'_, Output<E>>,
    staging: StagingSlots<S>,
    abilities: Abilities,
    count: u32,
    origin_of: impl Fn(u32) -> Position,
    stage: impl Fn(usize),
) {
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
                S::write_vectors(output, staging, origin, abilities);
            } else {
                let by_columns = abilities.is_sparse && output.path == Path::ElementsByColumns;
                let target = abilities.target;
                write_runs::<S, E, 1, 4, 4, false>(output, staging, origin, target, by_columns);
            }
        }
    }
}

#[inline(always)]
fn columns_inside<S: Sum, E: EpilogueOf<S>>(output: Param<'_, Output<E>>, origin: Position) -> u32 {
    (output.columns - origin.column).min(PATCH_COLUMNS / E::Sums::LEN as u32)
}

/// Finishes the staged patch whose first output is at `origin`, in runs of `N` outputs. In each pass
/// a lane takes `RUNS` runs, which are `ALL` outputs, so that their loads overlap. Runs of one output
/// may go `by_columns`.
///
/// # Safety
/// The patch starts inside the output, and every matrix allows runs of `N` there. If this
/// `IS_PLAIN`, so is the output.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn write_runs<
    S: Sum,
    E: EpilogueOf<S>,
    const N: usize,
    const RUNS: usize,
    const ALL: usize,
    const IS_PLAIN: bool,
>(
    output: Param<'_, Output<E>>,
    staging: StagingSlots<S>,
    origin: Position,
    target: Target,
    by_columns: bool,
) {
    const { assert!(ALL == RUNS * N) };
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
    let (epilogue, is_exact) = (&output.epilogue, output.epilogue.is_exact());
    // SAFETY: the patch starts inside the output.
    let plain = IS_PLAIN.then(|| epilogue.plain(unsafe { uniform_inputs(output, origin) }));
    let takes_one_pass = per_pass >= PATCH_ROWS * runs_per_row;
    for pass in 0..if takes_one_pass { 1 } else { warp::uniform(all_runs.div_ceil(per_pass)) } {
        let (row, column) = place_of(pass * per_pass + lane());
        let offsets = from_fn(|index| place_of(index as u32 * WARP_SIZE));
        let is_inside =
            offsets.map(|(down, across)| row + down < rows && column + across < columns);
        let runs = Runs::<RUNS> { first: moved(origin, row, column), offsets, is_inside };

        let staged = offsets.map(|(down, across)| {
            E::Sums::each(|part| {
                let column = (column + across) * sums_per_output + part as u32 * run;
                // SAFETY: the whole patch is staged, and a run's slots are contiguous.
                unsafe { staging.at((row + down) % PATCH_ROWS, column).cast::<[S; N]>().read() }
            })
        });
        let sums: [E::Sums; ALL] = from_fn(|i| {
            E::Sums::from_fn(|s| staged[i / N].as_ref().as_flattened()[i % N * E::Sums::LEN + s])
        });
        let at = |i: usize| {
            let (down, across) = offsets[i / N];
            output.logical(moved(runs.first, down, across + (i % N) as u32))
        };
        let load = |index| {
            // SAFETY: the caller's promise.
            let loaded: [[_; N]; RUNS] =
                unsafe { input(output, index, origin).load(&runs, is_exact) };
            from_fn(|i| loaded[i / N][i % N])
        };
        let results = match &plain {
            Some(plain) if const { IS_PLAIN } => from_fn(|i| plain(sums[i])),
            _ => epilogue.apply_each(sums, load, at),
        };
        for index in 0..E::Outputs::LEN {
            let values: [[_; N]; RUNS] = from_fn(|r| from_fn(|e| results[r * N + e].get(index)));
            // SAFETY: each run of the patch is taken by one lane, once.
            unsafe { output.outputs.as_ref()[index].store(&runs, values, is_exact, target) };
        }
    }
}
