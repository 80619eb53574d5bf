//! The skeleton for batches of tiny matrices.

use super::Skeleton;
use crate::{
    description::{Described, Description, Loading},
    fma_element::FmaElement,
    load::squares::{MOST, Squares, side},
    options::OpClass,
    preparation::Preparation,
    scheduler::{Scheduler, WholeTiles, WholeTilesParams, Worker},
    value::{EpilogueOf, Sum},
    writer::{Destination, Output, write_registers},
};
use bytemuck::Zeroable;
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{Param, SharedPtr, Target, field, thread, wgmma::Major};
use falchion_epilogue::{Epilogue, Position};
use falchion_numeric::rolled;
use falchion_tile::Divisor;

const THREADS: u32 = 256;
const TILE: u32 = 32;

/// Each thread sums one small square of D, from operands of type `T` that it loads straight to its
/// registers. A tile has only the threads that its matrix needs, so a block takes up to 256 at once.
///
/// There is no barrier and no shared memory: the threads of a matrix share its lines through L1.
#[derive(Debug)]
pub struct Tiny<T>(PhantomData<T>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Params<T, E: Epilogue> {
    scheduler: WholeTilesParams,
    /// The threads of a tile, and of one row of its squares.
    per_tile: Divisor,
    per_row: Divisor,
    tiles_per_block: u32,
    operands: [Squares<T>; 2],
    output: Output<E>,
}

impl<T: FmaElement> Described for Tiny<T> {
    const DESCRIPTION: Description = {
        let (tile, loading) = ([TILE, TILE, side::<T>()], [Loading::Strided; 2]);
        let blocks_per_sm = match (size_of::<T>(), size_of::<T::Sum>()) {
            (_, 8) => 4,
            (2, _) => 3,
            _ => 2,
        };
        let plain = Description::plain(T::TYPE, OpClass::Simt, tile, loading, 0);
        Description { blocks_per_sm, is_tiny: true, ..plain }
    };
}

// SAFETY: each square of each tile has one thread, which loads and stores only inside the matrices.
unsafe impl<T: FmaElement> Skeleton for Tiny<T> {
    type Sum = T::Sum;
    type Params<E: Epilogue> = Params<T, E>;

    const TARGET: Target = Target::Sm80;
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = 0;
    const STARTS_EARLY: bool = false;

    fn prepare<E: EpilogueOf<T::Sum>>(launch: &Preparation, to: &Destination<E>) -> Params<T, E> {
        let [down, across] =
            [to.shape.rows, to.shape.columns].map(|it| (it as u32).min(TILE).div_ceil(side::<T>()));
        Params {
            scheduler: WholeTiles::prepare(launch),
            per_tile: Divisor::new(down * across),
            per_row: Divisor::new(across),
            tiles_per_block: THREADS / (down * across),
            operands: [0, 1].map(|index| Squares::new(launch, index, launch.major(index))),
            output: Output::new(to, launch.kernel),
        }
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<T::Sum>>(params: Param<'_, Params<T, E>>, _: SharedPtr<u8>) {
        let (own, square) = params.per_tile.divide(thread::thread_idx_x());
        let ((down, across), each) = (params.per_row.divide(square), params.tiles_per_block);
        if own >= each {
            return;
        }
        let (index, count) = (thread::block_idx_x() * each + own, thread::grid_dim_x() * each);
        let worker = Worker { index, count, tile: [TILE; 2], starts_early: false };
        let scheduler = field!(params, Params<T, E>, scheduler);
        for id in WholeTiles::tile_ids(scheduler, worker) {
            let origin = WholeTiles::tile(scheduler, worker, id).origin;
            let first = origin.moved(down * side::<T>(), across * side::<T>());
            // SAFETY: the matrices are live, and the square is this thread's alone.
            unsafe {
                let [a, b] = params.get().operands;
                // With its majors known, a loop does not choose between two places of each value.
                let sums = match [a.major, b.major] {
                    [Major::K, Major::K] => sum(&[a.along(Major::K), b.along(Major::K)], first),
                    [Major::K, Major::Mn] => sum(&[a.along(Major::K), b.along(Major::Mn)], first),
                    _ => sum(&params.get().operands, first),
                };
                write::<T, E>(field!(params, Params<T, E>, output), first, sums);
            }
        }
    }
}

/// The sums of the square that has this `first` element.
///
/// # Safety
/// The operands are live.
#[inline(always)]
unsafe fn sum<T: FmaElement>([a, b]: &[Squares<T>; 2], first: Position) -> [[T::Sum; MOST]; MOST] {
    let (rows, columns) = (a.start(first.batch, first.row), b.start(first.batch, first.column));
    let (mut sums, side) = (<[[T::Sum; MOST]; MOST]>::zeroed(), side::<T>());
    let (mut k, end) = (0, a.extents[1]);
    while k < rolled(end) {
        // SAFETY: the square starts at multiples of its side.
        let loaded = unsafe {
            [
                a.load::<MOST>((rows, first.row), [k, end]),
                b.load::<MOST>((columns, first.column), [k, end]),
            ]
        };
        let (a, b, all) = (a.values(&loaded[0]), b.values(&loaded[1]), side as usize);
        for (a, sums) in a[..all].iter().zip(&mut sums) {
            for (b, sum) in b[..all].iter().zip(sums) {
                *sum = (0..all).fold(*sum, |sum, k| T::mul_add(a[k], b[k], sum));
            }
        }
        k += side;
    }
    sums
}

/// # Safety
/// The output is live, and the square at `first` is this thread's alone.
#[inline(always)]
unsafe fn write<T: FmaElement, E: EpilogueOf<T::Sum>>(
    output: Param<'_, Output<E>>,
    first: Position,
    sums: [[T::Sum; MOST]; MOST],
) {
    let (side, epilogue) = (side::<T>(), &output.get().epilogue);
    // SAFETY: runs longer than one are taken only where every matrix allows them.
    unsafe {
        match (const { size_of::<T::Sum>() }, output.bare_in_vectors(), output.has_only_vectors()) {
            (4, Some(bare), _) => write_columns::<_, E, 4, 4, 16>(output, &bare, first, side, sums),
            (4, _, true) => write_columns::<_, E, 4, 4, 16>(output, epilogue, first, side, sums),
            (4, ..) => write_columns::<_, E, 1, 4, 4>(output, epilogue, first, side, sums),
            (8, Some(bare), _) => write_columns::<_, E, 2, 2, 4>(output, &bare, first, side, sums),
            (8, _, true) => write_columns::<_, E, 2, 2, 4>(output, epilogue, first, side, sums),
            _ => write_columns::<_, E, 1, 2, 2>(output, epilogue, first, side, sums),
        }
    }
}

/// Finishes `N` of the `columns` at a time, in a loop that stays rolled.
///
/// # Safety
/// As for [`write_registers`].
#[inline(always)]
pub(super) unsafe fn write_columns<
    S: Sum,
    E: EpilogueOf<S>,
    const N: usize,
    const ROWS: usize,
    const ALL: usize,
>(
    output: Param<'_, Output<E>>,
    epilogue: &E,
    first: Position,
    columns: u32,
    mut sums: [[S; MOST]; MOST],
) {
    for turn in 0..if N as u32 == columns { 1 } else { rolled(columns / N as u32) } {
        let (at, sum) =
            (first.moved(0, turn * N as u32), |row: usize, column: usize| sums[row][column]);
        // SAFETY: these columns are a part of the square.
        unsafe {
            write_registers::<S, E, N, ROWS, ALL>(output, epilogue, (at, 1), sum, Target::Sm80)
        };
        // Registers cannot be indexed at run time, so the sums go round.
        sums = sums.map(|row| from_fn(|column| row[(column + N) % MOST]));
    }
}
