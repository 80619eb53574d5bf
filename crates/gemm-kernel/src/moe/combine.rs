//! Each token's weighted sum of its rows.

use super::{NONE, RUN, WARPS, has_vectors, runs, store, warp_in_grid};
use crate::{divisor::Divisor, view::View, writer::Tensor};
use core::array::from_fn;
use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, warp::WARP_SIZE};
use falchion_epilogue::Position;
use falchion_numeric::math::fma;

/// A lane's loads that are in flight together.
const RUNS: usize = 4;

/// A warp adds up a piece of a token's rows in the order of its slots, in `f32`. With one slot for each, it gathers rows.
#[derive(Debug)]
pub struct Combine;

/// The parameters of [`Combine`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct CombineParams {
    source: Tensor,
    rows: GlobalPtr<u32>,
    weights: Tensor,
    sums: Tensor,
    extents: [u32; 2],
    slots: u32,
    /// Of a row.
    pieces: Divisor,
    has_vectors: bool,
}

impl CombineParams {
    /// For `sums` of fewer than 2³⁸ elements and not none, with the blocks to launch. Each of their rows has so many `slots`, and
    /// for each of those there is a `u32` at `rows` that is a row of `source` or all ones. Without `weights`, each is one.
    pub fn new(
        source: &View,
        (rows, slots): (u64, u32),
        weights: Option<&View>,
        sums: &View,
    ) -> (Self, u32) {
        let (shape, has_vectors) = (sums.layout.shape(), has_vectors(source) && has_vectors(sums));
        let extents = [shape.rows as u32, shape.columns as u32];
        let pieces =
            extents[1].div_ceil(WARP_SIZE * RUNS as u32 * if has_vectors { RUN as u32 } else { 1 });
        let params = Self {
            source: Tensor::of(source),
            rows: GlobalPtr::new(rows),
            weights: weights.map_or(Tensor::UNREAD, Tensor::of),
            sums: Tensor::of(sums),
            extents,
            slots,
            pieces: Divisor::new(pieces),
            has_vectors,
        };
        (params, (extents[0] * pieces).div_ceil(WARPS))
    }

    /// # Safety
    /// Its matrices are live, and allow runs of `N`. No other warp has this `piece` of this `token`.
    #[inline(always)]
    unsafe fn add_up<const N: usize>(&self, token: u32, piece: u32) {
        let of_row =
            |row| runs::<N, RUNS>(row, piece * WARP_SIZE * (N * RUNS) as u32, self.extents[1]);
        let mut sums = [[0.0; N]; RUNS];
        // SAFETY: the slots are the token's, and a row that is not `NONE` is in the source.
        unsafe {
            for slot in 0..self.slots {
                let row = self.rows.add((token * self.slots + slot).into()).read();
                if row != NONE {
                    let at = Position::new(0, token, slot);
                    let weight =
                        if self.weights.is_read() { self.weights.get(at, false) } else { 1.0 };
                    let values: [[f32; N]; RUNS] = self.source.load(&of_row(row), false);
                    sums = from_fn(|run| from_fn(|it| fma(weight, values[run][it], sums[run][it])));
                }
            }
            store(&self.sums, &of_row(token), sums);
        }
    }
}

impl Kernel for Combine {
    type Params = CombineParams;
    type Shared = ();

    const TARGET: Target = Target::Sm80;
    const THREADS: u32 = WARPS * WARP_SIZE;
    const BLOCKS_PER_SM: u32 = 4;

    #[inline(always)]
    unsafe fn run(params: Param<'_, CombineParams>, _: SharedPtr<()>) {
        let (token, piece) = params.pieces.divide(warp_in_grid());
        // SAFETY: each warp has its own piece.
        unsafe {
            match params.has_vectors {
                _ if token >= params.extents[0] => (),
                true => params.add_up::<RUN>(token, piece),
                false => params.add_up::<1>(token, piece),
            }
        }
    }
}
