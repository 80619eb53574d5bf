//! The writer for any accumulator, epilogue and layout.

use super::{
    Context, Writer,
    destination::Destination,
    output::Output,
    patch::{Patch, output_of, patches_per_warp},
    runs::write_patch,
    slots::Slots,
    terms::{fold_patch, reduces},
};
use crate::{
    accumulator::{Accumulator, PATCH_COLUMNS, PATCH_ROWS, Staging},
    description::Described,
    options::OpClass,
    preparation::Preparation,
    tile::Tile,
    value::EpilogueOf,
};
use falchion_arch::{Param, warp};
use falchion_epilogue::{Epilogue, Sums, Term};
use falchion_numeric::rolled;

/// Each warp passes its sums through shared memory, 16 rows at a time, and its lanes load the inputs
/// and store the outputs.
#[derive(Debug)]
pub struct Staged;

// SAFETY: each warp has its own patches of the staging, and stores those inside the output.
unsafe impl<A: Accumulator> Writer<A> for Staged {
    type Params<E: Epilogue> = Output<E>;
    type Barriers = ();
    type State = ();

    const KEEPS_TO_TRIANGLE: bool = true;

    fn prepare<E: EpilogueOf<A::Sum>>(
        launch: &Preparation,
        destination: &Destination<E>,
    ) -> Output<E> {
        Output::new(destination, launch.kernel)
    }

    #[inline(always)]
    unsafe fn start<E: Epilogue>(_: Param<'_, Output<E>>, _: Context<()>) {}

    #[inline(always)]
    unsafe fn write<K: Described, E: EpilogueOf<A::Sum>>(
        output: Param<'_, Output<E>>,
        context: Context<()>,
        (): &mut (),
        warp: u32,
        tile: &Tile,
        sums: &mut A,
    ) {
        const {
            let (kernel, [rows, columns]) = (K::DESCRIPTION, A::SHAPE);
            let patches =
                kernel.written_rows() / rows * (kernel.tile[1] / columns) * patches_per_warp::<E>();
            assert!(
                kernel.is_dynamic()
                    || patches * PATCH_ROWS * PATCH_COLUMNS / 2 * size_of::<A::Sum>() as u32
                        <= kernel.staging_bytes,
                "the stages must leave room for 16 by 32 of each warp's sums: use fewer"
            );
            // Only wgmma's accumulators can be staged in halves.
            assert!(
                matches!(kernel.op_class, OpClass::Wgmma)
                    || patches * PATCH_ROWS * columns * size_of::<A::Sum>() as u32
                        <= kernel.staging_bytes,
                "the stages must leave room for 16 whole rows of each warp's sums: use fewer, or a narrower math"
            );
        }
        // SAFETY: the trait has the whole team call this, with the staging and `output` its own.
        unsafe { write_staged::<A, E, (), false>(output, context, warp, tile, sums) }
    }
}

/// Writes those of a warp's patches that start inside the output, for a writer that `HAS_TMA` for its
/// usual launches or not.
///
/// # Safety
/// Every warp of the team calls it for the same `tile`. Nothing else uses the staging, and `output`
/// is live.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn write_staged<A: Accumulator, E: EpilogueOf<A::Sum>, B, const HAS_TMA: bool>(
    output: Param<'_, Output<E>>,
    context: Context<B>,
    warp: u32,
    tile: &Tile,
    sums: &A,
) {
    let (kernel, [rows, columns]) = (context.kernel, A::SHAPE);
    let (across, each) = (kernel.tile[1] / columns, patches_per_warp::<E>());
    let patches = kernel.written_rows() / rows * across * each;
    let wide_bytes = patches * PATCH_ROWS * PATCH_COLUMNS * size_of::<A::Sum>() as u32;
    let is_wide = !kernel.is_dynamic()
        && columns.is_multiple_of(PATCH_COLUMNS)
        && wide_bytes <= context.staging_bytes;
    let width = if is_wide { PATCH_COLUMNS } else { PATCH_COLUMNS / 2 };
    let first =
        Staging { start: context.staging.cast(), columns: width, is_swizzled: A::SWIZZLES_STAGING };
    let (staging, per_row) = (first.further(warp * each), columns / width);

    // The rows from one warp to the next below it, and from one of its patches to the next.
    let [warp_step, patch_step] =
        if A::IS_STACKED { [PATCH_ROWS, kernel.team_rows] } else { [rows, PATCH_ROWS] };

    // Of the neighbours' warp and patch, these are the bits that differ from our own.
    let has_neighbours = const { E::Sums::NEIGHBOUR > 0 };
    let [down, along] = Patch::<A::Sum>::neighbour_masks::<E>(output.is_transposed);
    let warp_mask = down / warp_step % (kernel.written_rows() / rows) * across + along / columns;
    let patch_mask = down / patch_step % (rows / PATCH_ROWS) * per_row + along % columns / width;
    let second = first.further((warp ^ warp_mask) * each + 1);

    let corner = tile.origin.moved(warp / across * warp_step, warp % across * columns);
    let first_sum =
        |patch: u32| corner.moved(patch / per_row * patch_step, patch % per_row * width);
    // With several sums for each output, only a kernel that writes columns is ever transposed.
    let first_output =
        |patch| output_of::<E>(first_sum(patch), kernel.writes_columns && output.is_transposed);
    let count = rows / PATCH_ROWS * per_row;
    // Unless they go both down and across, the patches that are inside come first.
    let own_width = |patch: u32| match tile.end {
        Some(end) => end.saturating_sub(first_sum(patch).column).min(width),
        None if kernel.is_dynamic() => {
            tile.shape[1].saturating_sub(patch % per_row * width).min(width)
        }
        None => width,
    };
    let starts_inside = |patch| own_width(patch) > 0 && output.is_inside(first_output(patch));
    let inside = (0..count).map(|patch| u32::from(A::IS_STACKED || starts_inside(patch))).sum();
    // This loop stays rolled, so that its long body is there once.
    for index in 0..warp::uniform(if has_neighbours { count } else { inside }) {
        warp::sync();
        for turn in 0..if has_neighbours { rolled(2) } else { 1 } {
            // Registers cannot be indexed at run time, so a branch picks the patch.
            seq_macro::seq!(PATCH in 0..8 {
                if index ^ (turn * patch_mask) == PATCH && PATCH < count {
                    // SAFETY: the last patch was read before a barrier.
                    unsafe { sums.stage(PATCH % count as usize, staging.further(turn)) };
                }
            });
        }
        let patch = Patch { staging, second, origin: first_output(index), width: own_width(index) };
        // SAFETY: the patch is staged before a barrier, and is this warp's alone.
        let finish = || unsafe {
            if A::IS_STACKED && !starts_inside(index) {
                return;
            }
            if let Some(slot) = tile.slot {
                let (at, [row, column]) = (first_sum(index), tile.corner);
                let within =
                    [row + at.row - tile.origin.row, column + at.column - tile.origin.column];
                return Slots { tile: kernel.cluster_tile(), ..output.slots }
                    .store(slot, within, staging);
            }
            write_patch::<_, E, HAS_TMA>(output, &patch, context.target, kernel);
            if const { reduces::<E>() } {
                warp::sync();
                fold_patch::<_, Term<E>>(&output.terms, &patch);
            }
        };
        if has_neighbours {
            // SAFETY: every warp of the team takes every turn of this loop.
            unsafe {
                context.team.around(|| {
                    if index < inside {
                        finish()
                    }
                })
            };
        } else {
            warp::sync();
            finish();
        }
    }
}
