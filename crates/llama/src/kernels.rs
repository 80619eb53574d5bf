//! What the model needs beside GEMMs and attention. It is compiled for the GPU.

use bytemuck::{Pod, Zeroable};
use core::array::from_fn;
use falchion::fuse::{
    Cooperative, DefaultKernels, Epilogue, Mma, MmaSync, Multistage, Position, Quantised, Reduced,
    Reduction, Stages, Step, TileShape, Tma, gemm_kernels,
    math::{self, fast::reciprocal},
};
use falchion::{Float16, bf16};
use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, entry, grid, thread, warp};

/// Eight of a row's values.
type Vector = [u32; 4];
const WARPS: u32 = 8;
/// The most vectors of a thread. It holds them, since a small layer's time is that of its trips to memory.
const HELD: usize = 4;
pub(crate) const MOST_COLUMNS: usize = 8 * HELD * 32 * WARPS as usize;

/// A block normalises a row of `x` into one of `y`. If there are `tokens`, it first fetches that row of `x` from the `embeddings`,
/// and the grid adds them to the sequence's `length`.
///
/// Fused into the GEMM before, the sum of squares would take a launch of its own too.
pub(crate) struct RmsNorm<const STARTS_EARLY: bool>;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Norm {
    pub(crate) tokens: GlobalPtr<u32>,
    pub(crate) length: GlobalPtr<i32>,
    pub(crate) embeddings: GlobalPtr<Vector>,
    pub(crate) x: GlobalPtr<Vector>,
    pub(crate) weight: GlobalPtr<Vector>,
    pub(crate) y: GlobalPtr<Vector>,
    /// Of each row.
    pub(crate) vectors: u32,
    pub(crate) epsilon: f32,
}

impl<const STARTS_EARLY: bool> Kernel for RmsNorm<STARTS_EARLY> {
    type Params = Norm;
    type Shared = [f32; WARPS as usize];
    const TARGET: Target = if STARTS_EARLY { Target::Sm90 } else { Target::Sm80 };
    const THREADS: u32 = 32 * WARPS;
    const STARTS_EARLY: bool = STARTS_EARLY;

    unsafe fn run(norm: Param<'_, Norm>, totals: SharedPtr<Self::Shared>) {
        let Norm { tokens, length, embeddings, x, weight, y, vectors, epsilon } = *norm;
        let (block, me) = (thread::block_idx_x(), thread::thread_idx_x());
        let row = |index: u32| u64::from(index) * u64::from(vectors) + u64::from(me);
        let further = |turn: usize| turn as u64 * u64::from(Self::THREADS);
        let turns = vectors.saturating_sub(me).div_ceil(Self::THREADS) as usize;
        let weight = weight.add(me.into());
        weight.prefetch();
        if STARTS_EARLY {
            grid::let_next_start();
            grid::wait_for_previous();
        }
        // SAFETY: each token has an embedding, each vector has one thread, and a barrier parts the totals' writes from their reads.
        unsafe {
            let token = (tokens.address() != 0).then(|| tokens.add(block.into()).read());
            let source = token.map_or(x.add(row(block)), |it| embeddings.add(row(it)));
            let load = |turn| [source, weight].map(|it| it.add(further(turn)).read());
            let held: [_; HELD] = from_fn(|it| if it < turns { load(it) } else { [[0; 4]; 2] });
            let values = held.map(|[it, _]| it.map(bf16::widen_pair));
            let square = |it: [[f32; 2]; 4]| {
                it.as_flattened().iter().fold(0.0, |sum, &it| math::fma(it, it, sum))
            };
            let mut squares: f32 = values.map(square).iter().sum();
            (0..5).for_each(|level| {
                squares += f32::from_bits(warp::exchange(squares.to_bits(), 1 << level))
            });
            if warp::lane_id() == 0 {
                totals.at(me / 32).write(squares);
            }
            thread::sync_threads();
            let total = (0..WARPS).map(|it| totals.at(it).read()).sum::<f32>();
            let scale = reciprocal(math::sqrt(total * reciprocal((8 * vectors) as f32) + epsilon));
            let write = |turn: usize| {
                let (values, weights) = (values[turn], held[turn][1].map(bf16::widen_pair));
                let scaled = |pair: usize, it: usize| values[pair][it] * scale * weights[pair][it];
                let at = row(block) + further(turn);
                y.add(at).write(from_fn(|it| bf16::round_pair(scaled(it, 0), scaled(it, 1))));
                if token.is_some() {
                    x.add(at).write(held[turn][0]);
                }
            };
            // A `for` would stay rolled, and registers cannot be indexed at run time.
            let _: [_; HELD] = from_fn(|turn| (turn < turns).then(|| write(turn)));
            if token.is_some() && (block, me) == (0, 0) {
                length.write(length.read() + thread::grid_dim_x() as i32);
            }
        }
    }
}

entry! {
    pub(crate) rms_norm: RmsNorm<false>;
    pub(crate) rms_norm_sm90: RmsNorm<true>;
}

/// The likeliest token so far. It is always one that the model has, even if all logits are NaNs.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Best {
    logit: f32,
    token: u32,
}

impl Reduction for Best {
    type Result = u32;
    const IDENTITY: Self = Self { logit: f32::NEG_INFINITY, token: 0 };

    fn combine(self, other: Self) -> Self {
        let wins =
            (other.logit > self.logit) | (other.logit == self.logit) & (other.token < self.token);
        if wins { other } else { self }
    }

    fn finish(self) -> u32 {
        self.token
    }
}

/// Picks the next token, so the logits are never stored.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Greedy;

impl Epilogue for Greedy {
    type Sums = f32;
    type Inputs = [f32; 0];
    type Outputs = Reduced<[f32; 0], Best>;

    fn apply(&self, logit: f32, []: [f32; 0], at: Position) -> Self::Outputs {
        Reduced([], Best { logit: logit.max(f32::NEG_INFINITY), token: at.column })
    }
}

gemm_kernels!(pub(crate) GREEDY: Greedy {
    greedy_wgmma: Cooperative<Tma<bf16, TileShape<64, 32>>, Stages<8>>,
    greedy_mma: Multistage<MmaSync<Mma<bf16, bf16, f32, 16, 8, 16>, 2>, TileShape<64, 128>, Step<64>, Stages<4>>,
    greedy_quantised: <Quantised<bf16> as DefaultKernels>::Portable,
});
