//! The skeleton for batches of tiny matrices that would keep the CUDA cores too busy.

use super::{Skeleton, tiny::write_columns};
use crate::{
    description::{Described, Description, Loading},
    fma_element::FmaElement,
    load::squares::{MOST, Squares},
    options::OpClass,
    preparation::Preparation,
    scheduler::{Scheduler, WholeTiles, WholeTilesParams, Worker},
    value::EpilogueOf,
    writer::{Destination, Output},
};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    Param, SharedPtr, Target, field,
    mma::{Atom, Mma},
    thread,
    warp::{self, WARP_SIZE},
    wgmma::Major,
};
use falchion_epilogue::{Epilogue, Position};
use falchion_numeric::{ElementType, Float, rolled, tf32};

const WARPS: u32 = 8;
const TILE: u32 = 16;
/// Of a lane: the neighbouring rows that it loads of each operand, and holds of D.
const ROWS: usize = 2;

type Instruction<T, const K: u32> = Mma<T, T, f32, 16, 8, K>;

/// Each warp sums 16 by 16 of D, from operands `T` that it loads straight to `mma.sync`'s registers. The
/// instruction's `K` is 16 for 16 bits, and 8 for `tf32`.
///
/// Like [`Tiny`](crate::Tiny), it has no barrier and no shared memory.
#[derive(Debug)]
pub struct TinyMma<T, const K: u32 = 16>(PhantomData<T>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Params<T, E: Epilogue> {
    scheduler: WholeTilesParams,
    operands: [Squares<T>; 2],
    output: Output<E>,
}

impl<T: FmaElement, const K: u32> Described for TinyMma<T, K> {
    const DESCRIPTION: Description = {
        let plain = Description::plain(T::TYPE, OpClass::Mma, [TILE; 3], [Loading::Strided; 2], 0);
        // Only more warps hide the wait for memory, and a sixth block would spill.
        Description { blocks_per_sm: 5, is_tiny: true, ..plain }
    };
}

// SAFETY: each tile has one warp, whose lanes load and store only inside the matrices.
unsafe impl<T: FmaElement, const K: u32> Skeleton for TinyMma<T, K>
where
    Instruction<T, K>: Atom<FragmentA = [u32; 4], FragmentB = [u32; 2], Sums = [f32; 4]>,
{
    type Sum = f32;
    type Params<E: Epilogue> = Params<T, E>;

    const TARGET: Target = Target::Sm80;
    const THREADS: u32 = WARPS * WARP_SIZE;
    const SHARED_BYTES: u32 = 0;
    const STARTS_EARLY: bool = false;

    fn prepare<E: EpilogueOf<f32>>(launch: &Preparation, to: &Destination<E>) -> Params<T, E> {
        Params {
            scheduler: WholeTiles::prepare(launch),
            operands: [0, 1].map(|index| Squares::new(launch, index, Major::K)),
            output: Output::new(to, launch.kernel),
        }
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<f32>>(params: Param<'_, Params<T, E>>, _: SharedPtr<u8>) {
        let index = thread::block_idx_x() * WARPS + warp::index();
        let count = thread::grid_dim_x() * WARPS;
        let worker = Worker { index, count, tile: [TILE; 2], starts_early: false };
        let (scheduler, output) =
            (field!(params, Params<T, E>, scheduler), field!(params, Params<T, E>, output));
        let own = [warp::lane_id() / 4 * ROWS as u32, warp::lane_id() % 4 * MOST as u32];
        for id in WholeTiles::tile_ids(scheduler, worker) {
            let origin = WholeTiles::tile(scheduler, worker, id).origin;
            let (first, epilogue) = (origin.moved(own[0], own[1]), &output.get().epilogue);
            // SAFETY: the matrices are live, and runs longer than one are taken only where all allow them.
            unsafe {
                let sums = sum::<T, K>(&params.get().operands, origin, own);
                match (output.bare_in_vectors(), output.has_only_vectors()) {
                    (Some(bare), _) => {
                        write_columns::<_, E, 4, ROWS, 8>(output, &bare, first, 4, sums)
                    }
                    (_, true) => {
                        write_columns::<_, E, 4, ROWS, 8>(output, epilogue, first, 4, sums)
                    }
                    _ => write_columns::<_, E, 1, ROWS, 2>(output, epilogue, first, 4, sums),
                }
            }
        }
    }
}

/// A lane's sums of the tile at `origin`. The instruction is given rows, columns and k in the order that makes
/// what a lane loads contiguous, and its sums too.
///
/// # Safety
/// The whole warp calls it, and the operands are live.
#[inline(always)]
unsafe fn sum<T: FmaElement, const K: u32>(
    operands: &[Squares<T>; 2],
    origin: Position,
    [own_row, own_k]: [u32; 2],
) -> [[f32; MOST]; MOST]
where
    Instruction<T, K>: Atom<FragmentA = [u32; 4], FragmentB = [u32; 2], Sums = [f32; 4]>,
{
    let [a, b] = operands.map(|it| it.along(Major::K));
    let (row, column) = (origin.row + own_row, origin.column + own_row);
    let (rows, columns) = (a.start(origin.batch, row), b.start(origin.batch, column));
    let (mut sums, mut k, end) = ([[0.0; 4]; ROWS], 0, a.extents[1]);
    while k < rolled(end) {
        // SAFETY: a lane's k is a multiple of the side.
        let [a, b] = unsafe {
            [
                a.load::<ROWS>((rows, row), [k + own_k, end]),
                b.load::<ROWS>((columns, column), [k + own_k, end]),
            ]
        };
        for turn in 0..(TILE / K) as usize {
            let a = from_fn(|it| rounded::<T>(a.words(it % ROWS, turn)[it / ROWS]));
            for (line, sums) in sums.iter_mut().enumerate() {
                Instruction::<T, K>::multiply(&a, &b.words(line, turn).map(rounded::<T>), sums);
            }
        }
        k += TILE;
    }
    from_fn(|row| from_fn(|column| sums[column % ROWS][row % ROWS * 2 + column / ROWS]))
}

/// The instruction would only cut off the low bits of a `tf32`.
#[inline(always)]
fn rounded<T: FmaElement>(word: u32) -> u32 {
    match T::TYPE {
        ElementType::Tf32 => bytemuck::cast(tf32::round_from(f32::from_bits(word))),
        _ => word,
    }
}
