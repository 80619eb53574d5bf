//! The kernel that ends an epilogue's reduction.

use crate::{
    batch::BatchStrides,
    view::View,
    writer::{read_term, write_term},
};
use bytemuck::cast;
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    GlobalPtr, Kernel, Param, SharedPtr, Target, thread,
    warp::{self, WARP_SIZE},
};
use falchion_epilogue::{Reduction, Term};
use falchion_tile::{Divisor, shuffle_xor};

const WARPS: u32 = 8;
/// The terms that a thread reads at once.
const IN_FLIGHT: usize = 8;

/// Combines each row of a matrix of terms in a fixed order. For `()` there is no such kernel.
#[derive(Debug)]
pub struct ReduceRows<R>(PhantomData<R>);

/// That kernel for epilogue `E`.
pub type ReduceRowsOf<E> = ReduceRows<Term<E>>;

/// The parameters of [`ReduceRows`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RowsParams {
    terms: GlobalPtr<u8>,
    /// The rows of the whole batch, and the terms of each.
    rows: u32,
    length: u32,
    /// Whether a row takes a whole block, and not a warp.
    is_long: bool,
    /// Whether the totals are finished. Otherwise they are stored as terms.
    is_last: bool,
    totals: GlobalPtr<u8>,
    rows_per_matrix: Divisor,
    /// Of the totals, in bytes.
    batch_strides: BatchStrides,
    row_stride: u64,
}

impl RowsParams {
    /// The parameters and blocks that reduce rows of this `length` at `terms`, one for each element
    /// of `totals`, which is one column wide. If that `is_last`, it takes the results.
    pub fn new(terms: u64, length: u32, totals: &View, is_last: bool) -> (Self, u32) {
        let shape = totals.layout.shape();
        let (rows, is_long) =
            ((shape.batch * shape.rows) as u32, length > IN_FLIGHT as u32 * WARP_SIZE);
        let params = Self {
            terms: GlobalPtr::new(terms),
            rows,
            length,
            is_long,
            is_last,
            totals: GlobalPtr::new(totals.address),
            rows_per_matrix: Divisor::new(shape.rows as u32),
            batch_strides: totals.batch_bytes(),
            row_stride: totals.byte_strides()[1],
        };
        (params, if is_long { rows } else { rows.div_ceil(WARPS) })
    }
}

impl<R: Reduction> Kernel for ReduceRows<R> {
    type Params = RowsParams;
    type Shared = [[u32; 2]; WARPS as usize];

    const TARGET: Target = Target::Sm75;
    const THREADS: u32 = if size_of::<R>() > 0 { WARPS * WARP_SIZE } else { 0 };
    const TRAITS: &[&[u32]] = &[&[size_of::<R>() as u32, size_of::<R::Result>() as u32]];

    #[inline(always)]
    unsafe fn run(params: Param<'_, RowsParams>, of_warps: SharedPtr<Self::Shared>) {
        let (warp, lane) = (warp::index(), warp::lane_id());
        let (row, first, stride) = match params.is_long {
            true => (thread::block_idx_x(), thread::thread_idx_x(), WARPS * WARP_SIZE),
            false => (thread::block_idx_x() * WARPS + warp, lane, WARP_SIZE),
        };
        if const { size_of::<R>() == 0 } || row >= params.rows {
            return;
        }
        let terms = params.terms.cast::<R>().add(u64::from(row) * u64::from(params.length));
        let (mut total, mut next) = (R::IDENTITY, first);
        while next < params.length {
            let loaded: [R; IN_FLIGHT] = from_fn(|turn| match next + turn as u32 * stride {
                // SAFETY: the kernel before wrote every term of the row.
                index if index < params.length => unsafe { read_term(terms.add(index.into())) },
                _ => R::IDENTITY,
            });
            total = loaded.iter().fold(total, |total, &term| total.combine(term));
            next += IN_FLIGHT as u32 * stride;
        }
        total = (0..5).fold(total, |total, level| total.combine(shuffle_xor(total, 1 << level)));

        let (matrix, row) = params.rows_per_matrix.divide(row);
        let place = params
            .totals
            .add(params.batch_strides.offset(matrix) + u64::from(row) * params.row_stride);
        // SAFETY: a barrier parts the writes to shared memory from the reads, and a row has one
        // first thread.
        unsafe {
            if params.is_long {
                let is_wide = size_of::<R>() > 4;
                if lane == 0 {
                    of_warps.at(warp).write(if is_wide { cast(total) } else { [cast(total), 0] });
                }
                thread::sync_threads();
                let of_warp = |warp| of_warps.at(warp).read();
                let term = |words: [u32; 2]| if is_wide { cast(words) } else { cast(words[0]) };
                total = (1..WARPS)
                    .fold(term(of_warp(0)), |total: R, warp| total.combine(term(of_warp(warp))));
            }
            match (first, params.is_last) {
                (0, true) => place.cast().write(total.finish()),
                (0, false) => write_term(place.cast(), total),
                _ => (),
            }
        }
    }
}
