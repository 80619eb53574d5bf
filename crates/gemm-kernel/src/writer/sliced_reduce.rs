//! The writer for warps that have taken turns along k.

use super::{
    Context, Writer, destination::Destination, output::Output, patch::Patch,
    registers::write_registers, runs::write_shared_patch, slots::Slots,
};
use crate::{
    accumulator::{Accumulator, PATCH_ROWS, Staging},
    description::{Described, Description},
    preparation::Preparation,
    tile::Tile,
    value::{EpilogueOf, Sum},
    view::UNIT_BYTES,
};
use bytemuck::Pod;
use core::array::from_fn;
use falchion_arch::{Param, SharedPtr, warp::WARP_SIZE};
use falchion_epilogue::Epilogue;
use falchion_numeric::rolled;
use falchion_tile::lane;

/// Every warp stages all its sums. The block adds up the [slices](crate::Step) in their order, and
/// then shares out the patches of the totals, as [`Staged`](super::Staged) has them. With a bare
/// epilogue each thread stores the totals that it has made.
#[derive(Debug)]
pub struct SlicedReduce;

// SAFETY: each warp has its own patches of the staging, and each output of the first slice's has one lane.
unsafe impl<A: Accumulator> Writer<A> for SlicedReduce {
    type Params<E: Epilogue> = Output<E>;
    type Barriers = ();
    type State = ();

    const KEEPS_TO_TRIANGLE: bool = true;
    const ADDS_SLICES: bool = true;

    fn prepare<E: EpilogueOf<A::Sum>>(launch: &Preparation, to: &Destination<E>) -> Output<E> {
        Output::new(to, launch.kernel)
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
            let kernel = K::DESCRIPTION;
            let bytes = kernel.tile[0] * kernel.tile[1] * size_of::<A::Sum>() as u32;
            assert!(
                bytes >= 2 * UNIT_BYTES as u32 * threads::<A>(&kernel),
                "each thread needs 32 bytes of a tile"
            );
            assert!(
                kernel.tile[1] <= threads::<A>(&kernel),
                "each column of a tile needs a thread"
            );
            assert!(
                bytes * kernel.k_slices <= kernel.staging_bytes,
                "the stages must leave room for every warp's sums"
            );
        }
        let (kernel, each) = (context.kernel, A::SHAPE[0] / PATCH_ROWS);
        let first = Staging {
            start: context.staging.cast(),
            columns: A::SHAPE[1],
            is_swizzled: A::SWIZZLES_STAGING,
        };
        let own = (first, warp * WARP_SIZE + lane());
        let bare = output.bare().filter(|_| tile.slot.is_none() && output.has_whole_rows());
        // SAFETY: the staging is free and holds every warp's patches, and barriers part its writes from its reads.
        unsafe {
            (0..each).for_each(|it| sums.stage(it as usize, first.further(warp * each + it)));
            context.team.around(|| {
                let Some(bare) = &bare else { return add_up::<A>(first.start, kernel, own.1) };
                let (to, has_vectors) = ((output, bare), output.has_only_vectors());
                match const { size_of::<A::Sum>() } {
                    4 if has_vectors => write_totals::<A, E, 4, 2, 8>(to, context, own, tile),
                    4 => write_totals::<A, E, 1, 8, 8>(to, context, own, tile),
                    8 if has_vectors => write_totals::<A, E, 2, 2, 4>(to, context, own, tile),
                    8 => write_totals::<A, E, 1, 4, 4>(to, context, own, tile),
                    _ => write_totals::<A, E, 1, 2, 2>(to, context, own, tile),
                }
            });
            if bare.is_none() {
                context.team.around(|| write_patches::<A, E>(output, context, (first, warp), tile));
            }
        }
    }
}

/// Those that sum a tile of `kernel`.
#[inline(always)]
const fn threads<A: Accumulator>(kernel: &Description) -> u32 {
    kernel.tile[0] / A::SHAPE[0] * (kernel.tile[1] / A::SHAPE[1]) * kernel.k_slices * WARP_SIZE
}

/// Finishes this `warp`'s share of the patches of a `tile`.
///
/// # Safety
/// The whole team calls it, and the totals are staged from `first` on.
#[inline(always)]
unsafe fn write_patches<A: Accumulator, E: EpilogueOf<A::Sum>>(
    output: Param<'_, Output<E>>,
    Context { kernel, target, .. }: Context<()>,
    (first, warp): (Staging<A::Sum>, u32),
    tile: &Tile,
) {
    let [rows, columns] = A::SHAPE;
    let (each, across) = (rows / PATCH_ROWS, kernel.tile[1] / columns);
    let (warps, patches) = (threads::<A>(kernel) / WARP_SIZE, kernel.tile[0] / PATCH_ROWS * across);
    let sharing = (warps / patches).max(1);
    for turn in 0..rolled(patches * sharing / warps) {
        let (index, share) = ((turn * warps + warp) / sharing, warp % sharing);
        let (owner, staging) = (index / each, first.further(index));
        let within @ [row, column] =
            [owner / across * rows + index % each * PATCH_ROWS, owner % across * columns];
        let origin = tile.origin.moved(row, column);
        let patch = Patch { staging, second: staging, origin, width: columns };
        // SAFETY: the patch is added up, and the warps that share it take their own parts.
        unsafe {
            match tile.slot {
                _ if !output.is_inside(origin) => (),
                Some(_) if share > 0 => (),
                Some(slot) => Slots { tile: kernel.cluster_tile(), ..output.slots }
                    .store(slot, within, staging),
                None => {
                    write_shared_patch(output, &patch, target, [share, sharing], kernel.coverage)
                }
            }
        }
    }
}

/// The total of the run `R` at `first` in the first slice's sums of a tile of `kernel`, and of those in the others'.
///
/// # Safety
/// They are staged, and aligned.
#[inline(always)]
unsafe fn total<S: Sum, R: Pod + AsMut<[S]>>(first: SharedPtr<S>, kernel: &Description) -> R {
    let bytes = kernel.tile[0] * kernel.tile[1] * size_of::<S>() as u32;
    // SAFETY: the slices follow each other.
    let of_slice = |slice: u32| unsafe { first.byte_add(slice * bytes).cast::<R>().read() };
    (1..kernel.k_slices).map(of_slice).fold(of_slice(0), |mut total, mut run| {
        let pairs = total.as_mut().iter_mut().zip(run.as_mut());
        pairs.for_each(|(total, sum)| *total = total.plus(*sum));
        total
    })
}

/// Puts the totals in the place of the `first` slice's sums.
///
/// # Safety
/// Every thread of the team calls it, with its index `me`, and the sums are staged.
#[inline(always)]
unsafe fn add_up<A: Accumulator>(first: SharedPtr<A::Sum>, kernel: &Description, me: u32) {
    let (bytes, threads) =
        (kernel.tile[0] * kernel.tile[1] * size_of::<A::Sum>() as u32, threads::<A>(kernel));
    for turn in 0..bytes / (threads * UNIT_BYTES as u32) {
        let own = first.byte_add((turn * threads + me) * UNIT_BYTES as u32);
        // SAFETY: each thread has its own vector of every slice.
        unsafe { own.cast::<<A::Sum as Sum>::Vector>().write(total(own, kernel)) };
    }
}

/// Finishes a `tile` in `RUNS` runs of `N` totals at a time, which are `ALL`.
///
/// # Safety
/// As for [`add_up`]. The sums are staged from `first` on, and the output allows runs of `N`.
#[inline(always)]
unsafe fn write_totals<
    A: Accumulator,
    E: EpilogueOf<A::Sum>,
    const N: usize,
    const RUNS: usize,
    const ALL: usize,
>(
    (output, epilogue): (Param<'_, Output<E>>, &E),
    Context { kernel, target, .. }: Context<()>,
    (first, me): (Staging<A::Sum>, u32),
    tile: &Tile,
) {
    let ([height, width, _], [rows, columns]) = (kernel.tile, A::SHAPE);
    let per_row = width / N as u32;
    let (apart, column) = (threads::<A>(kernel) / per_row, me % per_row * N as u32);
    for turn in (0..height / apart).step_by(RUNS) {
        let row = turn * apart + me / per_row;
        let totals: [[A::Sum; N]; RUNS] = from_fn(|run| {
            let row = row + run as u32 * apart;
            let owner = row / rows * (width / columns) + column / columns;
            let patch = first.further((owner * rows + row % rows) / PATCH_ROWS);
            let at = patch.at(row % PATCH_ROWS, column % columns);
            // SAFETY: the place is within the tile, and a run is one sum or an aligned vector.
            unsafe {
                match N {
                    1 => [total::<_, [_; 1]>(at, kernel)[0]; N],
                    _ => bytemuck::cast(total::<_, <A::Sum as Sum>::Vector>(at, kernel)),
                }
            }
        });
        let (at, sum) = (tile.origin.moved(row, column), |run: usize, it: usize| totals[run][it]);
        // SAFETY: each run of the tile has one thread.
        unsafe {
            write_registers::<_, E, N, RUNS, ALL>(output, epilogue, (at, apart), sum, target)
        };
    }
}
