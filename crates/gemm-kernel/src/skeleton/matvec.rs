//! The skeletons for one token of 16 bits by a layer's weights.

use super::{
    Skeleton,
    skinny::{Instruction, Params},
};
use crate::{
    description::{Described, Description, Loading},
    load::GlobalOperand,
    options::OpClass,
    preparation::Preparation,
    scheduler::{Scheduler, WholeTiles, Worker},
    value::EpilogueOf,
    view::UNIT_BYTES,
    writer::{Destination, Pending},
};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    CACHE_LINE_BYTES, GlobalPtr, Param, SharedPtr, Target, field, grid,
    mma::Atom,
    thread,
    warp::{self, WARP_SIZE},
};
use falchion_epilogue::{Activation, Epilogue, Gating, Position};
use falchion_numeric::TypeTraits;
use falchion_tile::shuffle_xor;

/// So few that a small layer still reaches every multiprocessor.
const WARPS: u32 = 2;
/// What a warp loads of a line with one instruction.
const TURN_BYTES: u32 = WARP_SIZE * UNIT_BYTES as u32;

/// Each warp streams two rows of the first operand past one column of the second, with `IN_FLIGHT` loads of each on their way.
///
/// A small layer's time is the instructions between the last kernel's end and its stores. Unlike a [`Skinny`](super::Skinny)
/// it has no barrier or shared memory among those, and one output for a lane.
#[derive(Debug)]
pub struct Matvec<T, const IN_FLIGHT: usize>(PhantomData<T>);

/// As [`Matvec`], where a warp's rows are one of the [gate](crate::Gate) and the same one of A.
#[derive(Debug)]
pub struct GatedMatvec<T, const IN_FLIGHT: usize>(PhantomData<T>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct GatedParams<E: Epilogue> {
    plain: Params<E>,
    gate: GlobalOperand,
    gating: Gating,
}

impl<T: TypeTraits, const IN_FLIGHT: usize> Described for Matvec<T, IN_FLIGHT> {
    const DESCRIPTION: Description = {
        let tile = [2 * WARPS, 1, IN_FLIGHT as u32 * TURN_BYTES / 2];
        Description {
            stages: 1,
            blocks_per_sm: 8,
            writes_columns: true,
            k_slices: WARP_SIZE / 4,
            ..Description::plain(T::TYPE, OpClass::Mma, tile, [Loading::UnitsAlongK; 2], 0)
        }
    };
}

impl<T: TypeTraits, const IN_FLIGHT: usize> Described for GatedMatvec<T, IN_FLIGHT> {
    const DESCRIPTION: Description = {
        let plain = Matvec::<T, IN_FLIGHT>::DESCRIPTION;
        Description { is_gated: true, tile: [WARPS, 1, plain.tile[2]], ..plain }
    };
}

// SAFETY: it loads only units inside the operands, and each output has one lane.
unsafe impl<T: TypeTraits, const IN_FLIGHT: usize> Skeleton for Matvec<T, IN_FLIGHT>
where
    Instruction<T>: Atom<FragmentA = [u32; 4], FragmentB = [u32; 2], Sums = [f32; 4]>,
{
    type Sum = f32;
    type Params<E: Epilogue> = Params<E>;

    const TARGET: Target = Target::Sm90;
    const THREADS: u32 = WARPS * WARP_SIZE;
    const SHARED_BYTES: u32 = 0;
    const STARTS_EARLY: bool = true;

    fn prepare<E: EpilogueOf<f32>>(launch: &Preparation, to: &Destination<E>) -> Params<E> {
        Params::new(launch, to)
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<f32>>(params: Param<'_, Params<E>>, _: SharedPtr<u8>) {
        let (a, at, lane) = (&params.get().operands[0], own_start(params, 2), warp::lane_id());
        let rows = [0, 1].map(|down| line(a, at.batch, at.row + down));
        let own = (at.moved(lane % 2, 0), lane < 2);
        // SAFETY: the parameters are the launch's, and the warp's two outputs have a lane each.
        let ([upper, lower], output) = unsafe { sum::<T, E, IN_FLIGHT>(params, rows, own) };
        output.finish(if lane == 0 { upper } else { lower }, Self::TARGET);
    }
}

// SAFETY: as for `Matvec`, and the gate is live as A is.
unsafe impl<T: TypeTraits, const IN_FLIGHT: usize> Skeleton for GatedMatvec<T, IN_FLIGHT>
where
    Instruction<T>: Atom<FragmentA = [u32; 4], FragmentB = [u32; 2], Sums = [f32; 4]>,
{
    type Sum = f32;
    type Params<E: Epilogue> = GatedParams<E>;

    const TARGET: Target = Target::Sm90;
    const THREADS: u32 = WARPS * WARP_SIZE;
    const SHARED_BYTES: u32 = 0;
    const STARTS_EARLY: bool = true;

    fn prepare<E: EpilogueOf<f32>>(launch: &Preparation, to: &Destination<E>) -> GatedParams<E> {
        let gate = GlobalOperand::prepare(&launch.of_gate(), 0);
        GatedParams { plain: Params::new(launch, to), gate, gating: launch.gating() }
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<f32>>(params: Param<'_, GatedParams<E>>, _: SharedPtr<u8>) {
        let plain = field!(params, GatedParams<E>, plain);
        let at = own_start(plain, 1);
        let rows = [&params.gate, &plain.operands[0]].map(|it| line(it, at.batch, at.row));
        let own = (at, warp::lane_id() == 0);
        // SAFETY: the parameters are the launch's, and the warp's output has one lane.
        let ([gate, sum], output) = unsafe { sum::<T, E, IN_FLIGHT>(plain, rows, own) };
        // `Activation::from` would become a table in global memory, and one more wait.
        let factor = match params.gating {
            Gating::Gelu => Activation::Gelu.apply(gate),
            Gating::GeluTanh => Activation::GeluTanh.apply(gate),
            _ => Activation::Silu.apply(gate),
        };
        output.finish(sum * factor, Self::TARGET);
    }
}

/// The first of this warp's outputs, if each has so many `rows`. A block has one tile.
#[inline(always)]
fn own_start<E: Epilogue>(params: Param<'_, Params<E>>, rows: u32) -> Position {
    let (index, count) = (thread::block_idx_x(), thread::grid_dim_x());
    let worker = Worker { index, count, tile: [rows * WARPS, 1], starts_early: true };
    let tile = WholeTiles::tile(field!(params, Params<E>, scheduler), worker, index);
    tile.origin.moved(rows * warp::index(), 0)
}

/// Past the edge it is the last, whose sum is then dropped.
#[inline(always)]
fn line(operand: &GlobalOperand, matrix: u32, index: u32) -> GlobalPtr<u8> {
    operand.line(matrix, index.min(operand.extents[0].saturating_sub(1)))
}

/// The sums of two `rows` by the column of the output `at` a position, in every lane; and that output, if it `is_own`.
///
/// A lane loads the same k of all three, so the instruction's diagonals have the sums of each four lanes. That
/// takes a twelfth of the instructions that widening and multiplying would.
///
/// # Safety
/// The whole warp calls it. The rows have the first operand's k, and they and the other matrices are live.
/// No other thread owns that output.
#[inline(always)]
unsafe fn sum<T, E: EpilogueOf<f32>, const IN_FLIGHT: usize>(
    params: Param<'_, Params<E>>,
    rows: [GlobalPtr<u8>; 2],
    (at, is_own): (Position, bool),
) -> ([f32; 2], Pending<'_, E>)
where
    Instruction<T>: Atom<FragmentA = [u32; 4], FragmentB = [u32; 2], Sums = [f32; 4]>,
{
    let ([a, b], lane) = (&params.get().operands, warp::lane_id());
    let (column, end) = (line(b, at.batch, at.column), 2 * a.extents[1]);
    let load = |first: u32| -> [[[u32; 4]; 3]; IN_FLIGHT] {
        let first = first + lane * UNIT_BYTES as u32;
        let [upper, lower, column] = [rows[0], rows[1], column].map(|it| it.add(first.into()));
        from_fn(|turn| {
            let further = turn as u32 * TURN_BYTES;
            let unit = |it: GlobalPtr<u8>| it.add(further.into()).cast();
            match further < end.saturating_sub(first) {
                // SAFETY: a line is whole units up to its end.
                true => unsafe {
                    [unit(upper).read_once(), unit(lower).read_once(), unit(column).read()]
                },
                false => [[0; 4]; 3],
            }
        })
    };

    // A chain of short kernels then sets out several ahead. Only hints may come before the wait: a line for each lane.
    grid::let_next_start();
    if lane * CACHE_LINE_BYTES < end {
        rows.iter().for_each(|it| it.add((lane * CACHE_LINE_BYTES).into()).prefetch());
    }
    grid::wait_for_previous();
    let (mut first, mut loaded, mut sums) = (0u32, load(0), [[0.0; 4]; 2]);
    // SAFETY: the requirements are the same.
    let output = unsafe { Pending::load(field!(params, Params<E>, output), at, is_own) };
    loop {
        for index in 0..2 * IN_FLIGHT {
            let ([upper, lower, column], word) = (&loaded[index / 2], index % 2 * 2);
            let a = [upper[word], lower[word], upper[word + 1], lower[word + 1]];
            Instruction::<T>::multiply(&a, &[column[word], column[word + 1]], &mut sums[index % 2]);
        }
        first = first.saturating_add(IN_FLIGHT as u32 * TURN_BYTES);
        if first >= end {
            break;
        }
        loaded = load(first);
    }

    let sums: [f32; 4] = from_fn(|it| sums[0][it] + sums[1][it]);
    // A quad has one row of each half, and its diagonal element is in lane 4·row + row / 2.
    let mut totals = match (lane / 8 == lane % 4, lane / 4 % 2) {
        (false, _) => [0.0; 2],
        (true, 0) => [sums[0], sums[2]],
        (true, _) => [sums[1], sums[3]],
    };
    for level in 0..WARP_SIZE.ilog2() {
        let theirs = shuffle_xor(totals, 1 << level);
        totals = [totals[0] + theirs[0], totals[1] + theirs[1]];
    }
    (totals, output)
}
