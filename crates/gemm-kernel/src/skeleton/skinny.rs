//! The skeleton for a few rows or columns against a long k, as when a model decodes.

use super::Skeleton;
use crate::{
    accumulator::{PATCH_ROWS, Staging},
    config::Stages,
    description::{Coverage, Described, Description, Loading},
    load::GlobalOperand,
    options::OpClass,
    preparation::Preparation,
    scheduler::{Scheduler, WholeTiles, WholeTilesParams, Worker},
    tile::Tile,
    value::EpilogueOf,
    writer::{Destination, Output, Patch, write_shared_patch},
};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    CACHE_LINE_BYTES, GlobalPtr, Param, SharedPtr, Target, field, grid,
    mma::{Atom, Mma},
    thread,
    warp::{self, WARP_SIZE},
    wgmma::accumulator_position,
};
use falchion_epilogue::{Epilogue, Values};
use falchion_numeric::TypeTraits;

pub(super) type Instruction<T> = Mma<T, T, f32, 16, 8, 16>;
/// A lane's 32 bytes of one cache line of a row.
type Line = [u32; 8];

const STAGED_COLUMNS: u32 = 32;

/// A block takes 16 rows by so many `COLUMNS` of 16-bit operands `T`, and its `WARPS` take turns along
/// k. Each loads `Depth` [`Stages`] of a cache line for each row straight into `mma.sync`'s registers.
///
/// There is no barrier, tensor map or shared memory between the launch and the first load, which is
/// most of what a small product's time is made of. If it `STARTS_EARLY`, it needs sm_90.
#[derive(Debug)]
pub struct Skinny<T, const COLUMNS: usize, const WARPS: u32, Depth, const STARTS_EARLY: bool>(
    PhantomData<(T, Depth)>,
);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Params<E: Epilogue> {
    pub(super) scheduler: WholeTilesParams,
    pub(super) operands: [GlobalOperand; 2],
    pub(super) output: Output<E>,
}

impl<E: Epilogue> Params<E> {
    pub(super) fn new(launch: &Preparation, to: &Destination<E>) -> Self {
        Self {
            scheduler: WholeTiles::prepare(launch),
            operands: [0, 1].map(|index| GlobalOperand::prepare(launch, index)),
            output: Output::new(to, launch.kernel),
        }
    }
}

impl<T: TypeTraits, const N: usize, const WARPS: u32, const STAGES: usize, const EARLY: bool>
    Described for Skinny<T, N, WARPS, Stages<STAGES>, EARLY>
{
    const DESCRIPTION: Description = {
        assert!(matches!(N, 8 | 16 | 32), "a skinny tile has 8, 16 or 32 columns");
        assert!(matches!(WARPS, 4 | 8 | 16), "a skinny tile has 4, 8 or 16 warps");
        let shared_bytes = WARPS * PATCH_ROWS * STAGED_COLUMNS * 4;
        let (tile, loading) =
            ([PATCH_ROWS, N as u32, WARPS * CACHE_LINE_BYTES / 2], [Loading::UnitsAlongK; 2]);
        Description {
            stages: STAGES as u32,
            blocks_per_sm: 16 / WARPS,
            writes_columns: true,
            k_slices: WARPS,
            ..Description::plain(T::TYPE, OpClass::Mma, tile, loading, shared_bytes)
        }
    };
}

// SAFETY: each warp has a patch of its shared memory, and it loads only units inside the operands.
unsafe impl<T: TypeTraits, const N: usize, const WARPS: u32, const STAGES: usize, const EARLY: bool>
    Skeleton for Skinny<T, N, WARPS, Stages<STAGES>, EARLY>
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
        let worker = Worker { index, count, tile: [PATCH_ROWS, N as u32], starts_early: EARLY };
        let (warp, lane) = (warp::index(), warp::lane_id());
        let staging = Staging { start: shared.cast(), columns: STAGED_COLUMNS, is_swizzled: true };
        for id in WholeTiles::tile_ids(scheduler, worker) {
            let tile = WholeTiles::tile(scheduler, worker, id);
            // SAFETY: the operands are live, and barriers part the staging's writes from its reads.
            unsafe {
                let sums = sum::<T, N, WARPS, STAGES>(
                    &params.get().operands,
                    &tile,
                    || {
                        if EARLY {
                            grid::wait_for_previous();
                            grid::let_next_start();
                        }
                    },
                    || prefetch_inputs::<E, WARPS>(output, &tile, N as u32),
                );
                for index in 0..N as u32 / 4 {
                    let pair = sums.as_flattened().as_chunks::<2>().0[index as usize];
                    let (row, column) = accumulator_position(lane, 2 * index);
                    staging.further(warp).at(row, column).cast().write(pair);
                }
                thread::sync_threads();
                add_up::<N, WARPS>(staging);
                thread::sync_threads();
                let patch =
                    Patch { staging, second: staging, origin: tile.origin, width: N as u32 };
                write_shared_patch(output, &patch, Self::TARGET, [warp, WARPS], Coverage::Whole);
                thread::sync_threads();
            }
        }
    }
}

/// The rows of an operand that one lane loads: every eighth, from its own on.
pub(super) struct Rows<const COUNT: usize> {
    first: GlobalPtr<u8>,
    stride: u64,
    is_inside: [bool; COUNT],
}

impl<const COUNT: usize> Rows<COUNT> {
    #[inline(always)]
    pub(super) fn new(operand: &GlobalOperand, [batch, first, count]: [u32; 3]) -> Self {
        let row = first + warp::lane_id() / 4;
        let offset = operand.batch_strides.offset(batch) + u64::from(row) * operand.line_stride;
        let is_inside = |it: u32| 8 * it < count && row + 8 * it < operand.extents[0];
        Self {
            first: operand.base.add(offset),
            stride: 8 * operand.line_stride,
            is_inside: from_fn(|it| is_inside(it as u32)),
        }
    }

    /// Of each row, the 16 bytes at this `offset` and those half a line on; or zeros from its `end` on.
    ///
    /// Both operands take k in this same order, so any order will do.
    ///
    /// # Safety
    /// The operand is live, and its rows are whole units up to the end.
    #[inline(always)]
    pub(super) unsafe fn load(&self, offset: u32, end: u32) -> [Line; COUNT] {
        from_fn(|row| {
            let start = self.first.add(row as u64 * self.stride + u64::from(offset));
            bytemuck::cast([0, CACHE_LINE_BYTES / 2].map(|further| {
                let is_inside = self.is_inside[row] && offset + further < end;
                // SAFETY: the unit is inside the operand.
                let read = || unsafe { start.add(further.into()).cast().read() };
                if is_inside { read() } else { [0u32; 4] }
            }))
        })
    }
}

/// This warp's sums of its turns along k, for each eight columns of `tile`. It calls `before` the
/// first load, and `meanwhile` once the first are on their way.
///
/// # Safety
/// The whole warp calls it, and the operands are live.
#[inline(always)]
unsafe fn sum<T, const N: usize, const WARPS: u32, const STAGES: usize>(
    [a, b]: &[GlobalOperand; 2],
    tile: &Tile,
    before: impl Fn(),
    meanwhile: impl Fn(),
) -> [[f32; 4]; 4]
where
    Instruction<T>: Atom<FragmentA = [u32; 4], FragmentB = [u32; 2], Sums = [f32; 4]>,
{
    let at = tile.origin;
    let of_a = Rows::<2>::new(a, [at.batch, at.row, PATCH_ROWS]);
    let of_b = Rows::<4>::new(b, [at.batch, at.column, N as u32]);
    let (end, step) = (2 * a.extents[1], WARPS * CACHE_LINE_BYTES);
    let (mut line, own) = (warp::index() * CACHE_LINE_BYTES, warp::lane_id() % 4 * 16);
    let mut sums = [[0.0; 4]; 4];
    before();
    meanwhile();
    while line < end {
        let offsets: [u32; STAGES] = from_fn(|stage| line + own + stage as u32 * step);
        // SAFETY: a row is whole units of 16 bytes.
        let stages = offsets.map(|it| unsafe { (of_a.load(it, end), of_b.load(it, end)) });
        for index in 0..4 * STAGES {
            let (([upper, lower], columns), word) = (&stages[index / 4], index % 4 * 2);
            let a = [upper[word], lower[word], upper[word + 1], lower[word + 1]];
            for group in 0..N / 8 {
                let b = [columns[group][word], columns[group][word + 1]];
                Instruction::<T>::multiply(&a, &b, &mut sums[group]);
            }
        }
        line = line.saturating_add(STAGES as u32 * step);
    }
    sums
}

/// Starts fetching what the epilogue will read for `tile`, which would otherwise come from memory
/// only after the sums. Each input has a warp, from the last on, since those have the least of k.
#[inline(always)]
pub(super) fn prefetch_inputs<E: Epilogue, const WARPS: u32>(
    output: Param<'_, Output<E>>,
    tile: &Tile,
    columns: u32,
) {
    let (own, lane) = (WARPS - 1 - warp::index(), warp::lane_id());
    let Some(index) = (E::Inputs::LEN as u32).checked_sub(own + 1) else { return };
    let input = Output::input(output, index as usize, tile.origin);
    let at = match output.is_transposed {
        true => tile.origin.moved(0, lane % columns),
        false => tile.origin.moved(lane % PATCH_ROWS, 0),
    };
    if input.is_read() && output.is_inside(at) {
        input.pointer(at).prefetch_near();
    }
}

/// Adds every warp's patch to the first, in their order.
///
/// # Safety
/// The whole block calls it, and the first `N` columns of the patches are written.
#[inline(always)]
unsafe fn add_up<const N: usize, const WARPS: u32>(staging: Staging<f32>) {
    let (threads, all) = (WARPS * WARP_SIZE, PATCH_ROWS * STAGED_COLUMNS);
    for turn in 0..all.div_ceil(threads) {
        let index = turn * threads + thread::thread_idx_x();
        let (row, column) = (index / STAGED_COLUMNS, index % STAGED_COLUMNS);
        // SAFETY: each thread has its own element of every patch.
        unsafe {
            let of_warp = |warp| staging.further(warp).at(row, column).read();
            let total = if column < N as u32 {
                (1..WARPS).fold(of_warp(0), |sum, it| sum + of_warp(it))
            } else {
                0.0
            };
            staging.at(row, column).write(total);
        }
    }
}
