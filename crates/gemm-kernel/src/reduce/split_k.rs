//! The kernel that finishes the tiles that were cut along k.

use super::{
    params::{CutTile, ReduceParams},
    wide,
};
use crate::{
    accumulator::{PATCH_COLUMNS, PATCH_ROWS, Staging},
    description::Coverage,
    kernel::signature,
    math::xor_from_and,
    value::{EpilogueOf, Sum, Value},
    writer::{Patch, fold_patch, output_of, patches_per_warp, reduces, write_shared_patch},
};
use bytemuck::{Zeroable, cast_slice_mut};
use core::{array::from_fn, marker::PhantomData, ops::Range};
use falchion_arch::{
    CACHE_LINE_BYTES, GlobalPtr, Kernel, Param, SharedPtr, Target, field, grid, thread,
    warp::{self, WARP_SIZE},
};
use falchion_epilogue::{Epilogue, Position, Sums, Term, Values};
use falchion_numeric::Number;

/// Adds up each tile's slots in a fixed order, and applies epilogue `E`. A block takes one patch:
/// x counts those across a tile, y those down it, and z the tiles.
#[derive(Debug)]
pub struct Reduce<E, const STARTS_EARLY: bool>(PhantomData<E>);

const THREADS: u32 = 256;
/// How many slots a thread reads at once, beside the first.
const IN_FLIGHT: usize = 15;

impl<S: Sum, E, const STARTS_EARLY: bool> Kernel for Reduce<E, STARTS_EARLY>
where
    E: Epilogue<Sums: Sums<Item = S>> + EpilogueOf<S>,
{
    type Params = ReduceParams<E>;
    type Shared = ();

    const SHARED_BYTES: u32 =
        patches_per_warp::<E>() * PATCH_ROWS * PATCH_COLUMNS * size_of::<S>() as u32;
    const TARGET: Target = if STARTS_EARLY { Target::Sm90 } else { Target::Sm75 };
    const THREADS: u32 = THREADS;
    // An epilogue that takes its inputs one by one is sure to need few registers.
    const BLOCKS_PER_SM: u32 =
        if E::INPUTS_AT_ONCE < E::Inputs::LEN && size_of::<S>() == 4 { 3 } else { 1 };
    const STARTS_EARLY: bool = STARTS_EARLY;
    const TRAITS: &[&[u32]] = &[&signature::<E>()];

    #[inline(always)]
    unsafe fn run(params: Param<'_, ReduceParams<E>>, shared: SharedPtr<()>) {
        let (output, tile) = (field!(params, ReduceParams<E>, output), params.own_tile());
        let [top, left] =
            [thread::block_idx_y() * PATCH_ROWS, thread::block_idx_x() * PATCH_COLUMNS];
        if STARTS_EARLY {
            grid::let_next_start();
            grid::wait_for_previous();
        }
        let origin = output_of::<E>(tile.origin.moved(top, left), output.is_transposed);
        if !output.is_inside(origin) {
            return;
        }

        let staging =
            Staging::<S> { start: shared.cast(), columns: PATCH_COLUMNS, is_swizzled: true };
        let width = (output.slots.tile[1] - left).min(PATCH_COLUMNS);
        let patch = Patch { staging, second: staging.further(1), origin, width };
        let [down, along] = Patch::<S>::neighbour_masks::<E>(output.is_transposed);
        // SAFETY: each piece has stored every patch that starts inside the output, as the neighbours'
        // does if this one does. Barriers part the staging's writes from its reads.
        unsafe {
            stage_totals(params.get(), &tile, [top, left], staging);
            if const { E::Sums::NEIGHBOUR > 0 } {
                let theirs =
                    [top ^ (down & !(PATCH_ROWS - 1)), left ^ (along & !(PATCH_COLUMNS - 1))];
                stage_totals(params.get(), &tile, theirs, patch.second);
            }
            thread::sync_threads();
            let warps = [warp::index(), THREADS / WARP_SIZE];
            write_shared_patch(output, &patch, Self::TARGET, warps, Coverage::Either);
            if const { reduces::<E>() } {
                thread::sync_threads();
                if warp::index() == 0 {
                    fold_patch::<S, Term<E>>(&output.terms, &patch);
                }
            }
        }
        // The other is built for Turing, which cannot discard.
        if STARTS_EARLY && E::Sums::NEIGHBOUR == 0 {
            let at = |slot, row| output.slots.at::<S>(Position::new(slot, top + row, left));
            // SAFETY: this block alone reads these rows of the slots, and did so before its barrier.
            // A tile is a multiple of 32 sums wide, and the workspace is aligned to 256 bytes.
            unsafe { discard(at, width, tile.first, tile.rest) };
        }
    }
}

/// Stages the totals of the patch at this row and column of `tile`, with zeros past the edges.
///
/// # Safety
/// The whole block calls it. The patch starts inside the output, and is written in every slot.
#[inline(always)]
unsafe fn stage_totals<S: Sum, E: EpilogueOf<S>>(
    params: &ReduceParams<E>,
    tile: &CutTile,
    [top, left]: [u32; 2],
    staging: Staging<S>,
) {
    let (output, corner) = (&params.output, tile.origin.moved(top, left));
    let run = (size_of::<S::Vector>() / size_of::<S>()) as u32;
    let [rows, columns] = output.sum_extents();
    let columns = columns - corner.column;
    let (per_row, columns) = (PATCH_COLUMNS / run, columns.min(output.slots.tile[1] - left));
    for turn in 0..PATCH_ROWS * per_row / THREADS {
        let index = turn * THREADS + thread::thread_idx_x();
        let (row, column) = (index / per_row, index % per_row * run);
        let is_inside = row < rows - corner.row && column < columns;
        let mut total = S::Vector::zeroed();
        // SAFETY: a vector that starts inside the output is written whole, and has one thread.
        unsafe {
            // The stock epilogue has `WideReduce` for this.
            if const { S::Value::HAS_INTEGERS } && params.is_wide && is_inside {
                for (across, sum) in (left + column..).zip(cast_slice_mut::<S, i32>(total.as_mut()))
                {
                    *sum = wide::total(params, tile, [top + row, across]).convert();
                }
            } else if is_inside {
                let at = |slot| output.slots.at::<S>(Position::new(slot, top + row, left + column));
                total = add_up(at, tile.first, tile.rest.clone());
                if S::Value::HAS_INTEGERS {
                    xor_from_and(
                        cast_slice_mut(total.as_mut()),
                        &params.bit_counts,
                        corner.moved(row, column),
                    );
                }
            }
            staging.at(row, column).cast().write(total);
        }
    }
}

/// The total of the vectors that are `at` the `first` slot and the `rest`.
///
/// # Safety
/// They are written.
#[inline(always)]
unsafe fn add_up<S: Sum>(
    at: impl Fn(u32) -> GlobalPtr<S>,
    first: u32,
    mut rest: Range<u32>,
) -> S::Vector {
    // SAFETY: only the tile's own slots are read.
    let read = |slot| unsafe { at(slot).cast::<S::Vector>().read() };
    let mut total = read(first);
    while !rest.is_empty() {
        let slots: [_; IN_FLIGHT] = from_fn(|index| rest.start + index as u32);
        let vectors =
            slots.map(|slot| if slot < rest.end { read(slot) } else { Zeroable::zeroed() });
        for mut vector in vectors {
            let pairs = total.as_mut().iter_mut().zip(vector.as_mut());
            pairs.for_each(|(total, sum)| *total = total.plus(*sum));
        }
        rest.start += IN_FLIGHT as u32;
    }
    total
}

/// Has L2 forget a patch of this many `columns` in the `first` slot and the `rest`, given where a
/// slot's row is `at`. Writing it back to memory would hold up the next kernel's loads.
///
/// # Safety
/// The whole block calls it, the patch's rows are whole cache lines, and nothing reads it again.
#[inline(always)]
unsafe fn discard<S>(
    at: impl Fn(u32, u32) -> GlobalPtr<S>,
    columns: u32,
    first: u32,
    rest: Range<u32>,
) {
    let per_line = CACHE_LINE_BYTES / size_of::<S>() as u32;
    let (me, across) = (thread::thread_idx_x(), PATCH_COLUMNS / per_line);
    let (row, column) = (me / across % PATCH_ROWS, me % across * per_line);
    let mut index = me / (across * PATCH_ROWS);
    while column < columns && index <= rest.end - rest.start {
        let slot = if index == 0 { first } else { rest.start + index - 1 };
        // SAFETY: the line lies within the patch, which nothing reads again.
        unsafe { at(slot, row).add(column.into()).discard_line() };
        index += THREADS / (across * PATCH_ROWS);
    }
}
