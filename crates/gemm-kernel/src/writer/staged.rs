//! The general writer. A patch passes through shared memory, so that whatever layout the sums had
//! in registers, neighbouring lanes touch neighbouring elements of each input and output.

use super::{
    EpilogueOf, Goal, Output, PATCH_COLUMNS, PATCH_ROWS, Path, Sum, VECTOR_BYTES, input, lane,
    moved, partial, plain, tensor::Runs, uniform_inputs,
};
use core::array::from_fn;
use falchion_arch::{Param, SharedPtr, Target, warp, warp::WARP_SIZE};
use falchion_epilogue::{Position, Values};
use falchion_numeric::ElementType;

/// The shared memory that a warp passes the widest patches through.
pub(crate) type Staging<S> = [[S; PATCH_COLUMNS as usize]; PATCH_ROWS as usize];
type NarrowStaging<S> = [[S; PATCH_COLUMNS as usize / 2]; PATCH_ROWS as usize];

/// A warp's staging, and where each sum lies in it.
#[derive(Clone, Copy)]
pub struct StagingSlots<S> {
    pub(crate) start: SharedPtr<S>,
    /// The sums of each of its rows: 32 or 64.
    pub(crate) columns: u32,
    /// Whether each row has its groups of 8 sums in another order, so that neither a store of
    /// accumulator pairs nor a load along a row meets a bank twice.
    pub(crate) is_swizzled: bool,
}

impl<S> StagingSlots<S> {
    #[inline(always)]
    pub(crate) fn new(staging: SharedPtr<Staging<S>>, is_swizzled: bool) -> Self {
        Self { start: staging.cast(), columns: PATCH_COLUMNS, is_swizzled }
    }

    #[inline(always)]
    pub(crate) fn at(self, row: u32, column: u32) -> SharedPtr<S> {
        let column = if self.is_swizzled { column ^ (row % 4 * 8) } else { column };
        match self.columns {
            PATCH_COLUMNS => self.start.cast::<Staging<S>>().at(row).at(column),
            _ => self.start.cast::<NarrowStaging<S>>().at(row).at(column),
        }
    }

    /// The columns of the widest patches that it holds, and that make up a tile of this `width`.
    #[inline(always)]
    pub(crate) fn patch_columns(self, width: u32) -> u32 {
        1 << (width | self.columns).trailing_zeros()
    }
}

/// Sums that are staged.
#[derive(Clone, Copy)]
pub struct Patch<S> {
    pub(crate) staging: StagingSlots<S>,
    /// Its first output.
    pub(crate) origin: Position,
    /// Of sums: 32 or 64.
    pub(crate) columns: u32,
    /// How many of those are its tile's.
    pub(crate) width: u32,
    /// The index of this warp among those that write it, and their number.
    pub(crate) warp: u32,
    pub(crate) warps: u32,
}

/// What is known of a kernel at compile time, so that it has only the paths that it needs.
#[derive(Clone, Copy)]
pub struct Abilities {
    pub(crate) target: Target,
    /// The rows and columns of a cluster's tile.
    pub(crate) tile: [u32; 2],
    /// If it has TMA, the output that it is fastest for. Nearly every plain one goes that way.
    pub(crate) plain_type: Option<ElementType>,
    /// Then it has fewer registers to spare.
    pub(crate) may_be_by_columns: bool,
}

/// Writes those of a warp's `count` patches that start inside the output. `offset_of` gives the rows
/// and columns from `goal` to a patch, and `stage` stores the patch in `staging`.
///
/// # Safety
/// The whole warp calls it. The staging and the patches are its alone, and `output` is live.
#[inline(always)]
pub(crate) unsafe fn write_patches<S: Sum, E: EpilogueOf<S>>(
    output: Param<'_, Output<E>>,
    staging: StagingSlots<S>,
    abilities: Abilities,
    (goal, count): (Goal, u32),
    offset_of: impl Fn(u32) -> (u32, u32),
    stage: impl Fn(usize),
) {
    debug_assert!(count <= 8, "there is a branch for each patch");
    let origin_of = |patch| moved(goal.origin, offset_of(patch).0, offset_of(patch).1);
    let first_output = |patch| {
        let origin = origin_of(patch);
        Position::new(origin.batch, origin.row, origin.column / E::Sums::LEN as u32)
    };
    let is_inside = |at: Position| at.row < output.rows && at.column < output.columns;
    let inside = (0..count).map(|patch| u32::from(is_inside(first_output(patch)))).sum();
    // This loop stays rolled, so that its long body is there once.
    for index in 0..warp::uniform(inside) {
        warp::sync();
        // Registers cannot be indexed at run time, so a branch picks the patch.
        seq_macro::seq!(PATCH in 0..8 {
            if index == PATCH && index < count {
                stage(PATCH % count as usize);
            }
        });
        warp::sync();
        let (origin, columns) = (first_output(index), staging.patch_columns(abilities.tile[1]));
        let patch = Patch { staging, origin, columns, width: columns, warp: 0, warps: 1 };
        let by_columns = abilities.may_be_by_columns && output.path == Path::ElementsByColumns;
        let plain_type = abilities.plain_type.filter(|_| E::IS_STOCK && output.is_plain);
        // SAFETY: the patch is staged; and vectors are aligned, and do not cross the edge.
        unsafe {
            if goal.is_partial {
                let patch = Patch { origin: origin_of(index), ..patch };
                partial::store(output.partials.base, abilities.tile, patch);
            } else if let (true, Some(element)) = (const { E::IS_STOCK }, plain_type) {
                match by_columns {
                    true => plain::write(output, patch, element, true),
                    false => plain::write(output, patch, element, false),
                }
            } else if has_vectors(output, patch) {
                S::write_vectors(output, patch, abilities);
            } else {
                write_runs::<S, E, 1, 4, 4, false>(output, patch, abilities.target, by_columns);
            }
        }
    }
}

/// Whether `patch` can be written in whole vectors.
#[inline(always)]
pub(crate) fn has_vectors<S: Sum, E: EpilogueOf<S>>(
    output: Param<'_, Output<E>>,
    patch: Patch<S>,
) -> bool {
    let run = (VECTOR_BYTES / size_of::<S>()) as u32;
    output.path == Path::Vectors && columns_inside(output, patch).is_multiple_of(run)
}

#[inline(always)]
fn columns_inside<S: Sum, E: EpilogueOf<S>>(output: Param<'_, Output<E>>, patch: Patch<S>) -> u32 {
    (output.columns - patch.origin.column).min(patch.width / E::Sums::LEN as u32)
}

/// Finishes a `patch` in runs of `N` outputs. In each pass a lane takes `RUNS` runs, which are `ALL`
/// outputs, so that their loads overlap. Runs of one output may go `by_columns`.
///
/// # Safety
/// The patch starts inside the output, and every matrix allows runs of `N` there. If this
/// `IS_PLAIN`, so is the output.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(crate) unsafe fn write_runs<
    S: Sum,
    E: EpilogueOf<S>,
    const N: usize,
    const RUNS: usize,
    const ALL: usize,
    const IS_PLAIN: bool,
>(
    output: Param<'_, Output<E>>,
    patch: Patch<S>,
    target: Target,
    by_columns: bool,
) {
    const { assert!(ALL == RUNS * N) };
    let (run, sums_per_output) = (N as u32, E::Sums::LEN as u32);
    let Patch { staging, origin, .. } = patch;
    let runs_per_row = (patch.columns / sums_per_output / run).max(1);
    let place_of = |index: u32| match by_columns {
        true => (index % PATCH_ROWS, index / PATCH_ROWS),
        false => (index / runs_per_row, index % runs_per_row * run),
    };
    let (rows, columns) =
        ((output.rows - origin.row).min(PATCH_ROWS), columns_inside(output, patch));
    let per_pass = RUNS as u32 * WARP_SIZE;
    let all_runs = if by_columns { columns * PATCH_ROWS } else { rows * runs_per_row };
    let (epilogue, is_exact) = (&output.epilogue, output.epilogue.is_exact());
    // SAFETY: the patch starts inside the output.
    let plain = IS_PLAIN.then(|| epilogue.plain(unsafe { uniform_inputs(output, origin) }));
    let takes_one_pass = patch.warps == 1 && per_pass >= PATCH_ROWS * runs_per_row;
    let passes = all_runs.div_ceil(per_pass).saturating_sub(patch.warp).div_ceil(patch.warps);
    for pass in 0..if takes_one_pass { 1 } else { warp::uniform(passes) } {
        let (row, column) = place_of((pass * patch.warps + patch.warp) * per_pass + lane());
        let offsets = from_fn(|index| place_of(index as u32 * WARP_SIZE));
        let is_inside =
            offsets.map(|(down, across)| row + down < rows && column + across < columns);
        let runs = Runs::<RUNS> { first: moved(origin, row, column), offsets, is_inside };

        let staged = offsets.map(|(down, across)| {
            E::Sums::each(|part| {
                let column = (column + across) * sums_per_output + part as u32 * run;
                let column = if by_columns { column % patch.columns } else { column };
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
