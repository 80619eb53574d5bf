//! The skeleton for a vector by a matrix.

use super::Skeleton;
use crate::{
    accumulator::PATCH_ROWS,
    description::{Described, Description, Loading},
    fma_element::FmaElement,
    load::squares::{MOST, Squares, side},
    options::OpClass,
    preparation::Preparation,
    scheduler::{Persistent, PersistentParams, Scheduler, Worker},
    tile::Tile,
    value::{EpilogueOf, Sum},
    writer::{Destination, Output, write_registers},
};
use bytemuck::Zeroable;
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    Param, SharedPtr, Target, field, grid, thread,
    warp::{self, WARP_SIZE},
    wgmma::Major,
};
use falchion_epilogue::{Epilogue, Position};
use falchion_numeric::rolled;

const THREADS: u32 = 512;
/// A lane of the first warp finishes each.
const COLUMNS: u32 = WARP_SIZE;
/// From one slice's sums to the next one's, which keeps a column of them off one bank.
const PITCH: u32 = COLUMNS + 1;

/// A block streams 32 columns of the second operand, of type `T` and in either major, past one row of the
/// first. Its threads take turns along k, and each has `IN_FLIGHT` squares on their way to its registers.
///
/// Any further rows of a tile take further passes. If it `STARTS_EARLY`, it needs sm_90.
#[derive(Debug)]
pub struct Gemv<T, const IN_FLIGHT: usize, const STARTS_EARLY: bool>(PhantomData<T>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Params<T, E: Epilogue> {
    scheduler: PersistentParams,
    vector: Squares<T>,
    matrix: Squares<T>,
    output: Output<E>,
}

impl<T: FmaElement, const IN_FLIGHT: usize, const EARLY: bool> Gemv<T, IN_FLIGHT, EARLY> {
    /// The threads that are side by side, and those that take turns along k.
    const ACROSS: u32 = COLUMNS / side::<T>();
    const SLICES: u32 = THREADS / Self::ACROSS;
    /// The k of one turn of all those.
    const TURN: u32 = Self::SLICES * side::<T>();

    /// This thread's first column of a tile, and its slice. Neighbouring lanes follow the lines of the matrix.
    #[inline(always)]
    fn place(major: Major) -> (u32, u32) {
        let me = thread::thread_idx_x();
        let (group, slice) = match major {
            Major::K => (me / Self::SLICES, me % Self::SLICES),
            Major::Mn => (me % Self::ACROSS, me / Self::ACROSS),
        };
        (group * side::<T>(), slice)
    }

    /// This thread's slice of the sums of its columns of `tile`, in this `row` of the first operand.
    ///
    /// # Safety
    /// The operands are live.
    #[inline(always)]
    unsafe fn sum([vector, matrix]: [&Squares<T>; 2], tile: &Tile, row: u32) -> [T::Sum; MOST] {
        let ((column, slice), batch) = (Self::place(matrix.major), tile.origin.batch);
        let (column, step) = (tile.origin.column + column, Self::DESCRIPTION.tile[2]);
        let starts = [(vector.start(batch, row), row), (matrix.start(batch, column), column)];
        let end = (tile.steps().end * step).min(matrix.extents[1]);
        let (mut sums, all) = (<[T::Sum; MOST]>::zeroed(), side::<T>() as usize);
        let mut k = tile.first_step * step + slice * side::<T>();
        while k < rolled(end) {
            // SAFETY: each square starts at multiples of its side, and the vector's lines run along k.
            let loaded: [_; IN_FLIGHT] = from_fn(|turn| unsafe {
                let part = [k + turn as u32 * Self::TURN, end];
                (matrix.load::<MOST>(starts[1], part), vector.load::<1>(starts[0], part))
            });
            for (square, line) in &loaded {
                let (square, line) = (matrix.values(square), vector.first_line(line));
                for (k, column) in (0..all * all).map(|it| (it / all, it % all)) {
                    sums[column] = T::mul_add(line[k], square[column][k], sums[column]);
                }
            }
            k += step;
        }
        sums
    }
}

impl<T: FmaElement, const IN_FLIGHT: usize, const EARLY: bool> Described
    for Gemv<T, IN_FLIGHT, EARLY>
{
    const DESCRIPTION: Description = {
        let tile = [PATCH_ROWS, COLUMNS, IN_FLIGHT as u32 * Self::TURN];
        let shared_bytes = Self::SLICES * PITCH * size_of::<T::Sum>() as u32;
        Description {
            writes_columns: true,
            cuts_tiles: true,
            k_slices: Self::SLICES,
            ..Description::plain(T::TYPE, OpClass::Simt, tile, [Loading::Strided; 2], shared_bytes)
        }
    };
}

// SAFETY: each thread has its own places in shared memory and loads only inside the operands, and each
// sum of a tile or of its slot has one lane.
unsafe impl<T: FmaElement, const IN_FLIGHT: usize, const EARLY: bool> Skeleton
    for Gemv<T, IN_FLIGHT, EARLY>
{
    type Sum = T::Sum;
    type Params<E: Epilogue> = Params<T, E>;

    const TARGET: Target = if EARLY { Target::Sm90 } else { Target::Sm80 };
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = Self::DESCRIPTION.shared_bytes;
    const STARTS_EARLY: bool = EARLY;

    fn prepare<E: EpilogueOf<T::Sum>>(launch: &Preparation, to: &Destination<E>) -> Params<T, E> {
        Params {
            scheduler: Persistent::prepare(launch),
            vector: Squares::new(launch, 0, Major::K),
            matrix: Squares::new(launch, 1, launch.major(1)),
            output: Output::new(to, launch.kernel),
        }
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<T::Sum>>(params: Param<'_, Params<T, E>>, shared: SharedPtr<u8>) {
        let (scheduler, output) =
            (field!(params, Params<T, E>, scheduler), field!(params, Params<T, E>, output));
        let (index, count) = (thread::block_idx_x(), thread::grid_dim_x());
        let worker = Worker { index, count, tile: [PATCH_ROWS, COLUMNS], starts_early: EARLY };
        let Params { vector, matrix, .. } = params.get();
        let staged = |slice: u32, column: u32| -> SharedPtr<T::Sum> {
            shared.byte_add((slice * PITCH + column) * size_of::<T::Sum>() as u32).cast()
        };
        for id in Persistent::tile_ids(scheduler, worker) {
            let tile = Persistent::tile(scheduler, worker, id);
            if EARLY {
                grid::wait_for_previous();
                grid::let_next_start();
            }
            for down in 0..rolled((output.rows - tile.origin.row).min(PATCH_ROWS)) {
                let ((column, slice), lane) = (Self::place(matrix.major), warp::lane_id());
                // SAFETY: the matrices are live, and barriers part the writes of shared memory from its reads.
                unsafe {
                    let sums = Self::sum([vector, matrix], &tile, tile.origin.row + down);
                    (0..side::<T>())
                        .for_each(|it| staged(slice, column + it).write(sums[it as usize]));
                    thread::sync_threads();
                    if warp::index() == 0 {
                        let of_slices = (1..Self::SLICES).map(|it| staged(it, lane).read());
                        let total = of_slices.fold(staged(0, lane).read(), Sum::plus);
                        let (at, sum) = ((tile.origin.moved(down, lane), 1), |_, _| total);
                        let write = |epilogue: &E| {
                            write_registers::<_, E, 1, 1, 1>(
                                output,
                                epilogue,
                                at,
                                sum,
                                Self::TARGET,
                            )
                        };
                        match (tile.slot, output.bare()) {
                            (Some(slot), _) => {
                                output.slots.at(Position::new(slot, down, lane)).write(total)
                            }
                            (_, Some(bare)) => write(&bare),
                            _ => write(&output.epilogue),
                        }
                    }
                    thread::sync_threads();
                }
            }
        }
    }
}
