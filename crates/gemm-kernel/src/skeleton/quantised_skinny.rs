//! The skeleton for a few tokens against a quantised weight.

use super::{
    Skeleton, Skinny,
    skinny::{Instruction, Params, Rows, prefetch_inputs},
};
use crate::{
    accumulator::Staging,
    config::{Stages, TileShape},
    description::{Coverage, Described, Description},
    load::GlobalOperand,
    preparation::Preparation,
    quantised::{
        Activations, BAND_ROWS, Bands, Codes, Decode, Int4, PLANE_BYTES, SCALES_BYTES, STEP_DEPTH,
        Scaling, in_codes,
    },
    scheduler::{Scheduler, WholeTiles, Worker},
    tile::Tile,
    value::EpilogueOf,
    writer::{Destination, Patch, write_shared_patch},
};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    CACHE_LINE_BYTES, Param, SharedPtr, Target, field, grid,
    mma::Atom,
    thread,
    warp::{self, WARP_SIZE},
    wgmma::accumulator_position,
};
use falchion_epilogue::Epilogue;
use falchion_numeric::rolled;

/// The most steps of a warp's turn.
const TURN: u32 = 2;
const MOST_BANDS: usize = 2;
const MOST_GROUPS: usize = 4;

/// For each band, and each eight columns.
type Sums = [[[f32; 4]; MOST_GROUPS]; MOST_BANDS];

/// As [`Skinny`], for a quantised A and activations of type `T`. A tile has several bands, since they share
/// their loads of the activations, which would otherwise be more than those of the codes.
///
/// Each tile has a block of its own. A loop over tiles would keep the epilogue's addresses in registers throughout.
#[derive(Debug)]
pub struct QuantisedSkinny<T, Shape, const WARPS: u32, const STARTS_EARLY: bool>(
    PhantomData<(T, Shape)>,
);

impl<T: Activations, const M: usize, const N: usize, const WARPS: u32, const EARLY: bool> Described
    for QuantisedSkinny<T, TileShape<M, N>, WARPS, EARLY>
{
    const DESCRIPTION: Description = {
        assert!(matches!(M, 16 | 32), "a quantised skinny tile has 16 or 32 rows");
        assert!(WARPS >= 8, "a quantised skinny tile has 8 or 16 warps");
        let shared_bytes = WARPS * (M * N * size_of::<f32>()) as u32;
        Description {
            is_quantised: true,
            tile: [M as u32, N as u32, WARPS * TURN * STEP_DEPTH],
            shared_bytes,
            staging_bytes: shared_bytes,
            team_rows: M as u32,
            ..Skinny::<T, N, WARPS, Stages<1>, EARLY>::DESCRIPTION
        }
    };
}

// SAFETY: each warp has a patch of its shared memory for each band, and it loads only units inside the operands.
unsafe impl<T: Activations, const M: usize, const N: usize, const WARPS: u32, const EARLY: bool>
    Skeleton for QuantisedSkinny<T, TileShape<M, N>, WARPS, EARLY>
where
    Instruction<T>: Atom<FragmentA = [u32; 4], FragmentB = [u32; 2], Sums = [f32; 4]>,
{
    type Sum = f32;
    type Params<E: Epilogue> = Params<E>;

    const TARGET: Target = if EARLY { Target::Sm90 } else { Target::Sm80 };
    const THREADS: u32 = WARPS * WARP_SIZE;
    const SHARED_BYTES: u32 = Self::DESCRIPTION.shared_bytes;
    const STARTS_EARLY: bool = EARLY;

    fn prepare<E: EpilogueOf<f32>>(launch: &Preparation, to: &Destination<E>) -> Params<E> {
        Params::new(launch, to)
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<f32>>(params: Param<'_, Params<E>>, shared: SharedPtr<u8>) {
        let (scheduler, output) =
            (field!(params, Params<E>, scheduler), field!(params, Params<E>, output));
        let (index, count) = (thread::block_idx_x(), thread::grid_dim_x());
        let worker = Worker { index, count, tile: [M as u32, N as u32], starts_early: EARLY };
        let (warp, bands, operands) = (warp::index(), M as u32 / BAND_ROWS, &params.get().operands);
        let staging = Staging { start: shared.cast(), columns: N as u32, is_swizzled: false };
        let tile = WholeTiles::tile(scheduler, worker, index);
        if EARLY {
            grid::wait_for_previous();
            grid::let_next_start();
        }
        prefetch_inputs::<E, WARPS>(output, &tile, N as u32);
        // SAFETY: the operands are live, and barriers part the staging's writes from its reads.
        unsafe {
            let factor = factor::<M, N>(&operands[0], &tile);
            stage::<M, N>(&sum::<T, M, N, WARPS>(operands, &tile), staging.further(warp * bands));
            thread::sync_threads();
            add_up::<M, N, WARPS>(staging, factor);
            thread::sync_threads();
            let (origin, staging) =
                (tile.origin.moved(warp % bands * BAND_ROWS, 0), staging.further(warp % bands));
            if output.is_inside(origin) {
                let patch = Patch { staging, second: staging, origin, width: N as u32 };
                write_shared_patch(
                    output,
                    &patch,
                    Self::TARGET,
                    [warp / bands, WARPS / bands],
                    Coverage::Whole,
                );
            }
        }
    }
}

/// This warp's sums of its turns along k.
///
/// # Safety
/// The whole warp calls it, and the operands are live.
#[inline(always)]
unsafe fn sum<T: Activations, const M: usize, const N: usize, const WARPS: u32>(
    operands @ [a, _]: &[GlobalOperand; 2],
    tile: &Tile,
) -> Sums
where
    Instruction<T>: Atom<FragmentA = [u32; 4], FragmentB = [u32; 2], Sums = [f32; 4]>,
{
    let format = a.bands.format;
    // SAFETY: each loop is for the format that A has.
    unsafe {
        // The usual form, whose decoding has the least time, has one group for a turn.
        if format.codes == Codes::Int4 && format.group() >= TURN * STEP_DEPTH {
            turns::<Int4, T, M, N, WARPS, TURN>(operands, tile)
        } else {
            in_codes!(format.codes, turns::<T, M, N, WARPS, 1>(operands, tile))
        }
    }
}

/// # Safety
/// As for [`sum`], and A has codes `D`. A turn has so many `STEPS`, which share their group if they are several.
#[inline(always)]
unsafe fn turns<
    D: Decode,
    T: Activations,
    const M: usize,
    const N: usize,
    const WARPS: u32,
    const STEPS: u32,
>(
    [a, b]: &[GlobalOperand; 2],
    tile: &Tile,
) -> Sums
where
    Instruction<T>: Atom<FragmentA = [u32; 4], FragmentB = [u32; 2], Sums = [f32; 4]>,
{
    let (at, count, Bands { format, steps, .. }) = (tile.origin, M / BAND_ROWS as usize, a.bands);
    let (row, quarter, step_bytes) =
        (warp::lane_id() / 4, warp::lane_id() % 4, PLANE_BYTES * D::BITS / 4);
    let (mut sums, mut first) = (Sums::default(), STEPS * warp::index());
    if first >= steps {
        return sums;
    }
    // In place of a band past the edge the first is loaded again. A step past it meets zeros.
    let band = at.row / BAND_ROWS;
    let (start, down) =
        (a.line(at.batch, band), if band + 1 < a.extents[0] { a.line_stride } else { 0 });
    let tokens = Rows::<MOST_GROUPS>::new(b, [at.batch, at.column, N as u32]);

    // For each band, there are two planes or two groups: of the halves of one step, or of two steps.
    let load = |first: u32| {
        let (mut planes, mut groups) = ([[[0; 4]; 2]; MOST_BANDS], [[[0; 2]; 2]; MOST_BANDS]);
        for index in 0..2 * count {
            let (band, which) = (index / 2, index as u32 % 2);
            let k = first * STEP_DEPTH + if STEPS == 1 { 32 * which + 8 * quarter } else { 0 };
            let [plane, group] =
                [first * step_bytes + Bands::unit(row, quarter), a.bands.scale(row, k)]
                    .map(|offset| start.add(band as u64 * down).add(offset.into()));
            // SAFETY: the band has room for those planes, and something follows each group's scales.
            unsafe {
                if which < STEPS * D::BITS / 4 {
                    planes[band][index % 2] =
                        plane.add((which * PLANE_BYTES).into()).cast().read_once();
                }
                if which == 0 || STEPS == 1 {
                    groups[band][index % 2] =
                        [0, SCALES_BYTES].map(|it| group.add(it.into()).cast().read());
                }
            }
        }
        (planes, groups)
    };
    let mut loaded = [load(first), Default::default()];
    loop {
        // Two turns are written out, so that each has registers of its own for the next codes.
        for turn in 0..2 {
            let (own, (planes, groups)) = (first, loaded[turn]);
            // SAFETY: a token's row is whole units of 16 bytes.
            let line = |step: u32| unsafe {
                tokens.load(step * CACHE_LINE_BYTES + 16 * quarter, 2 * b.extents[1])
            };
            let lines = [line(own), if STEPS > 1 { line(own + 1) } else { Default::default() }];
            // The next codes are on their way while these are decoded. The tokens come from a cache.
            first += STEPS * WARPS;
            if first < steps {
                loaded[1 - turn] = load(first);
            }
            for step in 0..STEPS as usize {
                for index in 0..2 * count {
                    let (band, half) = (index % count, index / count);
                    let plane = planes[band][if D::BITS == 4 { step } else { half }];
                    let group = Scaling::new::<T>(
                        groups[band][if STEPS == 1 { half } else { 0 }],
                        format.shift,
                    );
                    let fragments = D::fragments::<T>(plane, half as u32, [group; 2]);
                    for product in 0..2 * N / 8 {
                        let (slice, column) = (product / (N / 8), product % (N / 8));
                        let b = lines[step][column].as_chunks::<2>().0[2 * half + slice];
                        Instruction::<T>::multiply(&fragments[slice], &b, &mut sums[band][column]);
                    }
                }
            }
            if rolled(first) >= steps {
                return sums;
            }
        }
    }
}

/// Stores a patch of `sums` for each band.
///
/// # Safety
/// The whole warp calls it, and those patches of the `staging` are its own.
#[inline(always)]
unsafe fn stage<const M: usize, const N: usize>(sums: &Sums, staging: Staging<f32>) {
    for index in 0..M / BAND_ROWS as usize * N / 4 {
        let (band, pair) = (index / (N / 4), index % (N / 4));
        let (row, column) = accumulator_position(warp::lane_id(), 2 * pair as u32);
        let pair = sums[band].as_flattened().as_chunks::<2>().0[pair];
        // SAFETY: each lane has its own places.
        unsafe { staging.further(band as u32).at(row, column).cast().write(pair) };
    }
}

/// The factor of the row whose sums this thread [adds up](add_up).
///
/// # Safety
/// A is live.
#[inline(always)]
unsafe fn factor<const M: usize, const N: usize>(a: &GlobalOperand, tile: &Tile) -> f32 {
    let row = tile.origin.row + 4 * thread::thread_idx_x() / N as u32 % M as u32;
    let own =
        a.line(tile.origin.batch, row / BAND_ROWS).add(a.bands.factor(row % BAND_ROWS).into());
    // SAFETY: the band is inside.
    if row / BAND_ROWS < a.extents[0] { unsafe { own.cast().read() } } else { 0.0 }
}

/// Adds up every warp's patches in their order, into the first's. A thread takes four columns.
///
/// # Safety
/// The whole block calls it, and the patches are written.
#[inline(always)]
unsafe fn add_up<const M: usize, const N: usize, const WARPS: u32>(
    staging: Staging<f32>,
    factor: f32,
) {
    let (me, all) = (thread::thread_idx_x(), (M * N / 4) as u32);
    let of_warp = |warp: u32| staging.start.byte_add(16 * (warp * all + me)).cast::<[f32; 4]>();
    if me < all {
        // SAFETY: each thread has its own part of every warp's patches.
        unsafe {
            let add = |total: [f32; 4], part: [f32; 4]| from_fn(|it| total[it] + part[it]);
            let total = (1..WARPS).map(|warp| of_warp(warp).read()).fold(of_warp(0).read(), add);
            of_warp(0).write(total.map(|it| it * factor));
        }
    }
}
