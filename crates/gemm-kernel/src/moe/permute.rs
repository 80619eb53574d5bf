//! From each token to its slots' rows, and back.

use super::{NO_EXPERT, RUN, WARPS, has_vectors, runs, store, warp_in_grid};
use crate::{
    view::View,
    writer::{Runs, Tensor},
};
use core::array::from_fn;
use falchion_arch::{
    GlobalPtr, Kernel, Param, SharedPtr, Target,
    warp::{self, WARP_SIZE},
};
use falchion_epilogue::Position;
use falchion_numeric::{math::fma, rolled};
use falchion_tile::Divisor;

/// A lane's loads that are in flight together.
const RUNS: usize = 4;

/// A warp copies a piece of a token to the row of each of its slots.
pub type Dispatch = Permute<false>;
/// A warp adds up a piece of a token's rows, by their weights, in `f32` and in the order of its slots.
pub type Combine = Permute<true>;

/// [`Dispatch`], or [`Combine`] if it `COMBINES`.
#[derive(Debug)]
pub struct Permute<const COMBINES: bool>;

/// The parameters of [`Dispatch`] and [`Combine`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct PermuteParams {
    tokens: Tensor,
    sorted: Tensor,
    rows: GlobalPtr<u32>,
    weights: Tensor,
    extents: [u32; 2],
    slots: u32,
    /// Of a row.
    pieces: Divisor,
    has_vectors: bool,
}

impl PermuteParams {
    /// For `tokens` of fewer than 2³⁸ elements, with the blocks to launch. Each has so many `slots`, whose `rows` of
    /// `sorted` are as [`Route`](super::Route) leaves them. Without `weights`, each is one.
    pub fn new(
        [tokens, sorted]: [&View; 2],
        (rows, slots): (u64, u32),
        weights: Option<&View>,
    ) -> (Self, u32) {
        let (shape, has_vectors) =
            (tokens.layout.shape(), has_vectors(tokens) && has_vectors(sorted));
        let extents = [shape.rows as u32, shape.columns as u32];
        let pieces =
            extents[1].div_ceil(WARP_SIZE * RUNS as u32 * if has_vectors { RUN as u32 } else { 1 });
        let params = Self {
            tokens: Tensor::of(tokens),
            sorted: Tensor::of(sorted),
            rows: GlobalPtr::new(rows),
            weights: weights.map_or(Tensor::UNREAD, Tensor::of),
            extents,
            slots,
            pieces: Divisor::new(pieces),
            has_vectors,
        };
        (params, (extents[0] * pieces).div_ceil(WARPS))
    }

    /// Gives `visit` the row and the weight of each slot of `token`. A lane loads each, so that only the first is waited for.
    ///
    /// # Safety
    /// The whole warp calls it. The token exists, and the rows and weights are live.
    #[inline(always)]
    unsafe fn each_slot(&self, token: u32, mut visit: impl FnMut(u32, f32)) {
        let mut first = 0;
        while first < self.slots {
            let own = (first + warp::lane_id()).min(self.slots - 1);
            // SAFETY: that is one of its slots.
            let (row, weight): (u32, f32) = unsafe {
                let row = self.rows.add((token * self.slots + own).into()).read();
                let at = Position::new(0, token, own);
                (row, if self.weights.is_read() { self.weights.get(at, false) } else { 1.0 })
            };
            for lane in 0..rolled((self.slots - first).min(WARP_SIZE)) {
                visit(
                    warp::shuffle(row, lane),
                    f32::from_bits(warp::shuffle(weight.to_bits(), lane)),
                );
            }
            first += WARP_SIZE;
        }
    }

    /// # Safety
    /// Its matrices are live, and allow runs of `N`. No other warp has this `piece` of this `token`.
    #[inline(always)]
    unsafe fn permute<const COMBINES: bool, const N: usize>(&self, token: u32, piece: u32) {
        let of_row = |row| -> Runs<RUNS> {
            runs::<N, RUNS>(row, piece * WARP_SIZE * (N * RUNS) as u32, self.extents[1])
        };
        // SAFETY: each slot has a row of its own.
        unsafe {
            if !COMBINES {
                let values: [[f32; N]; RUNS] = self.tokens.load(&of_row(token), false);
                return self.each_slot(token, |row, _| {
                    store(&self.sorted, &of_row(row & !NO_EXPERT), values)
                });
            }
            let mut sums = [[0.0; N]; RUNS];
            self.each_slot(token, |row, weight| {
                if row & NO_EXPERT == 0 {
                    let values: [[f32; N]; RUNS] = self.sorted.load(&of_row(row), false);
                    sums = from_fn(|run| from_fn(|it| fma(weight, values[run][it], sums[run][it])));
                }
            });
            store(&self.tokens, &of_row(token), sums);
        }
    }
}

impl<const COMBINES: bool> Kernel for Permute<COMBINES> {
    type Params = PermuteParams;
    type Shared = ();

    const TARGET: Target = Target::Sm80;
    const THREADS: u32 = WARPS * WARP_SIZE;
    const BLOCKS_PER_SM: u32 = 4;

    #[inline(always)]
    unsafe fn run(params: Param<'_, PermuteParams>, _: SharedPtr<()>) {
        let (token, piece) = params.pieces.divide(warp_in_grid());
        // SAFETY: each warp has its own piece.
        unsafe {
            match params.has_vectors {
                _ if token >= params.extents[0] => (),
                true => params.permute::<COMBINES, RUN>(token, piece),
                false => params.permute::<COMBINES, 1>(token, piece),
            }
        }
    }
}
