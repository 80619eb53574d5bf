//! Attention on `cp.async` and `mma.sync`, for every GPU from Ampere on.

mod products;
mod stage;

use crate::{
    params::Params,
    schedule::{AttentionTile, Tile},
    score::ScoreMod,
    softmax::{Normaliser, Softmax},
};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    Kernel, Param, SharedPtr, Target, async_copy, grid, thread,
    warp::{self, WARP_SIZE},
};
use falchion_numeric::math::fma;
use falchion_tile::WarpRows;
use products::{MOST, Multiplies, Queries};
use stage::Stage;

const STAGES: u32 = 3;

/// All threads copy K and V into a ring of stages, and each warp takes 16 rows through those. If it `IS_SLICED`, as for
/// decode, the warps have the same rows and 16 keys each of a stage. If it `STARTS_EARLY`, it needs sm_90.
///
/// `WIDTH` is the most columns of a head. A block has one tile.
#[derive(Debug)]
pub struct MmaAttention<
    T,
    S,
    const WIDTH: usize,
    const IS_SLICED: bool,
    const STARTS_EARLY: bool = false,
>(PhantomData<(T, S)>);

impl<T, S, const WIDTH: usize, const IS_SLICED: bool, const EARLY: bool>
    MmaAttention<T, S, WIDTH, IS_SLICED, EARLY>
{
    /// What a block takes at once.
    pub const SHAPE: AttentionTile = AttentionTile {
        rows: if IS_SLICED { 16 } else { 128 },
        keys: Stage::<WIDTH>::KEYS,
        packs_heads: true,
    };
    const WARPS: u32 = if IS_SLICED { Self::SHAPE.keys } else { Self::SHAPE.rows } / 16;
    /// Of each warp in each step.
    const OWN_KEYS: u32 = if IS_SLICED { 16 } else { Self::SHAPE.keys };

    /// Has the first warp take in the others' `sums` and `normalisers`, in their order.
    ///
    /// # Safety
    /// The whole block calls it, and is done with the `stages`.
    #[inline(always)]
    unsafe fn add_slices(
        stages: SharedPtr<Stage<WIDTH>>,
        mut sums: WarpRows,
        normalisers: &mut [Normaliser; 2],
        slope: f32,
    ) {
        let (own, vectors) = (warp::index(), WIDTH as u32 / 8);
        let place = |warp: u32, index: u32| {
            stages.byte_add(((warp * (vectors + 1) + index) * WARP_SIZE + warp::lane_id()) * 16)
        };
        // SAFETY: each lane of each warp has its own places, and a barrier parts their writes from their reads.
        unsafe {
            if own > 0 {
                (0..)
                    .zip(sums.0.as_chunks::<4>().0)
                    .for_each(|(index, &it)| place(own, index).cast().write(it));
                place(own, vectors).cast().write(*normalisers);
            }
            thread::sync_threads();
            for warp in 1..if own == 0 { Self::WARPS } else { 0 } {
                let theirs: [Normaliser; 2] = place(warp, vectors).cast().read();
                let factors: [_; 2] = from_fn(|row| normalisers[row].merge(theirs[row], slope));
                sums.update(|sum, row, _| sum * factors[row][0]);
                for (index, ours) in (0..).zip(sums.0.as_chunks_mut::<4>().0) {
                    let theirs: [f32; 4] = place(warp, index).cast().read();
                    *ours = from_fn(|it| fma(theirs[it], factors[it / 2][1], ours[it]));
                }
            }
        }
    }
}

impl<T: Multiplies, S: ScoreMod, const WIDTH: usize, const IS_SLICED: bool, const EARLY: bool>
    Kernel for MmaAttention<T, S, WIDTH, IS_SLICED, EARLY>
{
    type Params = Params<S>;
    type Shared = [Stage<WIDTH>; STAGES as usize];

    const TARGET: Target = if EARLY { Target::Sm90 } else { Target::Sm80 };
    const THREADS: u32 = Self::WARPS * WARP_SIZE;
    const BLOCKS_PER_SM: u32 = if IS_SLICED { 2 } else { 1 };
    const STARTS_EARLY: bool = EARLY;
    const TRAITS: &[&[u32]] = &[&[T::TYPE as u32, WIDTH as u32, IS_SLICED as u32]];

    #[inline(always)]
    unsafe fn run(params: Param<'_, Params<S>>, stages: SharedPtr<Self::Shared>) {
        let (params, warp) = (params.get(), warp::index());
        let (first_row, own_key) = if IS_SLICED { (0, 16 * warp) } else { (16 * warp, 0) };
        if EARLY {
            grid::let_next_start();
            grid::wait_for_previous();
        }
        // SAFETY: a stage is filled only after the barrier that follows its last read, and is read only after the barrier
        // that follows its landing.
        unsafe {
            let tile = Tile::new(params, Self::SHAPE, thread::block_idx_x());
            let fill = |stage, step| {
                if step < tile.steps().end {
                    Stage::fill(stages.at(stage), params, (&tile, step), Self::THREADS);
                }
                async_copy::commit();
            };
            (0..STAGES - 1).for_each(|stage| fill(stage, tile.steps().start + stage));
            let queries = Queries::<T, S, WIDTH>::load(params, &tile, first_row);
            let (mut softmax, mut sums) = (Softmax::new(params, &tile, first_row), [0.0; MOST]);
            let (sums, mut reading, mut filling) = (&mut sums[..WIDTH / 2], 0, STAGES - 1);
            for step in tile.steps() {
                async_copy::wait::<{ STAGES - 2 }>();
                thread::sync_threads();
                fill(filling, step + STAGES - 1);
                let [keys, values] =
                    Stage::tiles(stages.at(reading)).map(|it| it.moved(own_key, 0));
                let products = &mut [0.0; MOST][..Self::OWN_KEYS as usize / 2];
                queries.multiply(keys, products);
                let (rescales, factors) =
                    softmax.weigh(WarpRows(products), step * Self::SHAPE.keys + own_key);
                if rescales {
                    WarpRows(sums).update(|sum, row, _| sum * factors[row]);
                }
                products::add_values::<T>(WarpRows(products), values, sums);
                (filling, reading) = (reading, (reading + 1) % STAGES);
            }
            let mut normalisers = softmax.finish();
            if IS_SLICED {
                thread::sync_threads();
                Self::add_slices(
                    stages.at(0),
                    WarpRows(sums),
                    &mut normalisers,
                    params.output.slope,
                );
            }
            if !IS_SLICED || warp == 0 {
                params.output.write::<T>((&tile, first_row), WarpRows(sums), normalisers);
            }
        }
    }
}
