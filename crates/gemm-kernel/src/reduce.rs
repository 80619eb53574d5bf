//! The kernel that finishes the tiles that were cut along k.

use crate::{
    Params,
    main_loop::xor_from_and,
    params::signature,
    wide,
    writer::{
        EpilogueOf, PATCH_COLUMNS, PATCH_ROWS, Patch, Path, Staging, StagingSlots, Sum, Value,
        has_vectors, moved, write_runs,
    },
};
use bytemuck::{Zeroable, cast_slice_mut};
use core::{array::from_fn, marker::PhantomData, ops::Range};
use falchion_arch::{
    CACHE_LINE_BYTES, GlobalPtr, Kernel, Param, SharedPtr, Target, field, grid, thread,
    warp::{self, WARP_SIZE},
};
use falchion_epilogue::{Epilogue, Position, Values};
use falchion_numeric::Number;

/// Adds up each tile's slots in a fixed order, and applies epilogue `E`. A block takes one patch:
/// x counts those across a tile, y those down it, and z the tiles.
///
/// It is a launch of its own so that no block waits for another, the workspace needs no clearing,
/// and every multiprocessor helps however few the tiles are.
#[derive(Debug)]
pub struct Reduce<E, const STARTS_EARLY: bool>(PhantomData<E>);

const THREADS: u32 = 256;
/// How many slots a thread reads at once, beside the first.
const IN_FLIGHT: usize = 15;

impl<S: Sum, E, const STARTS_EARLY: bool> Kernel for Reduce<E, STARTS_EARLY>
where
    E: Epilogue<Sums: Values<Item = S>> + EpilogueOf<S>,
{
    type Params = Params<E>;
    type Shared = Staging<S>;

    const TARGET: Target = if STARTS_EARLY { Target::Sm90 } else { Target::Sm75 };
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = if E::IS_STOCK && size_of::<S>() == 4 { 3 } else { 1 };
    const STARTS_EARLY: bool = STARTS_EARLY;
    const TRAITS: &[&[u32]] = &[&signature::<E>()];

    #[inline(always)]
    unsafe fn run(params: Param<'_, Params<E>>, staging: SharedPtr<Staging<S>>) {
        let (output, tiling) = (field!(params, Params<E>, output), &params.get().tiling);
        let tile @ [_, tile_columns] = output.partials.tile;
        let (top, left) =
            (thread::block_idx_y() * PATCH_ROWS, thread::block_idx_x() * PATCH_COLUMNS);
        let corner = tiling.corner(tiling.deal.cut[0] + thread::block_idx_z(), tile);
        let corner = moved(corner, top, left);
        let (first, rest) = tiling.deal.slots(thread::block_idx_z(), tiling.steps);
        if STARTS_EARLY {
            grid::let_next_start();
            grid::wait_for_previous();
        }
        let sums = E::Sums::LEN as u32;
        let origin = Position::new(corner.batch, corner.row, corner.column / sums);
        if origin.row >= output.rows || origin.column >= output.columns {
            return;
        }

        let staging = StagingSlots::new(staging, true);
        let run = (size_of::<S::Vector>() / size_of::<S>()) as u32;
        let (per_row, columns) = (PATCH_COLUMNS / run, (tile_columns - left).min(PATCH_COLUMNS));
        let inside =
            [output.rows - origin.row, columns.min((output.columns - origin.column) * sums)];
        for turn in 0..PATCH_ROWS * per_row / Self::THREADS {
            let index = turn * Self::THREADS + thread::thread_idx_x();
            let (row, column) = (index / per_row, index % per_row * run);
            let at = |slot| output.partials.at::<S>(Position::new(slot, top + row, left + column));
            let mut total = S::Vector::zeroed();
            // SAFETY: each piece has stored every patch that starts inside the output.
            unsafe {
                let is_inside = row < inside[0] && column < inside[1];
                // The stock epilogue has `WideReduce` for this.
                if const { S::Value::HAS_INTEGERS && !E::IS_STOCK } && params.is_wide && is_inside {
                    for (across, sum) in (column..).zip(cast_slice_mut::<S, i32>(total.as_mut())) {
                        let (place, at) = ([top + row, left + across], moved(corner, row, across));
                        *sum = wide::total(params.get(), first, rest.clone(), place, at).convert();
                    }
                } else if is_inside {
                    total = add_up(at, first, rest.clone());
                    if S::Value::HAS_INTEGERS {
                        let at = moved(corner, row, column);
                        xor_from_and(cast_slice_mut(total.as_mut()), params.get(), at);
                    }
                }
                staging.at(row, column).cast().write(total);
            }
        }
        thread::sync_threads();

        let (warp, warps) = (warp::index(), Self::THREADS / WARP_SIZE);
        let patch = Patch { staging, origin, columns: PATCH_COLUMNS, width: columns, warp, warps };
        // SAFETY: the patch is staged, and vectors are aligned and do not cross the edge.
        unsafe {
            if has_vectors(output, patch) {
                S::share_vectors(output, patch, Self::TARGET);
            } else {
                let by_columns = output.path == Path::ElementsByColumns;
                write_runs::<S, E, 1, 4, 4, false>(output, patch, Self::TARGET, by_columns);
            }
        }
        // The other is built for Turing, which cannot discard.
        if STARTS_EARLY {
            let at = |slot, row| output.partials.at::<S>(Position::new(slot, top + row, left));
            // SAFETY: this block alone reads these rows of the slots, and did so before its barrier.
            // A tile is a multiple of 32 sums wide, and the workspace is aligned to 256 bytes.
            unsafe { discard(at, columns, first, rest) };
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
    // SAFETY: the caller's promise.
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
        // SAFETY: the caller's promise, and the line lies within the patch.
        unsafe { at(slot, row).add(column.into()).discard_line() };
        index += THREADS / (across * PATCH_ROWS);
    }
}
