//! Attention on Hopper's TMA and wgmma.

mod consumer;
mod producer;

use crate::{
    params::Params,
    schedule::{AttentionTile, Tile},
    score::ScoreMod,
};
use core::marker::PhantomData;
use falchion_arch::{
    Kernel, Param, SharedPtr, Target, field, hint,
    mbarrier::Mbarrier,
    tma::TensorMap,
    warp,
    wgmma::{self, Columns, InputType, Width},
};
use falchion_numeric::Float16;
use falchion_tile::{Barriers, OrderBarrier, Pipeline, Role, Roles, WideTile};

/// Each of so many `GROUPS` of warps takes 64 `ROWS` of a tile through its keys, `KEYS` at a time. While one runs its softmax,
/// the tensor cores multiply for the others. A warp for each of Q, K and V loads that.
///
/// `WIDTH` is the most columns of a head. K and V have `STAGES` each, and Q has `QUERY_STAGES`.
#[derive(Debug)]
pub struct WgmmaAttention<
    T,
    S,
    const WIDTH: usize,
    const ROWS: usize,
    const KEYS: usize,
    const STAGES: usize,
    const QUERY_STAGES: usize,
>(PhantomData<(T, S)>);

/// The parameters of [`WgmmaAttention`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TmaParams<S> {
    pub(crate) q: Source,
    pub(crate) k: Source,
    pub(crate) v: Source,
    pub(crate) params: Params<S>,
}

/// A tensor of heads, as TMA sees it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Source {
    pub(crate) map: TensorMap,
    /// The map's planes from one matrix to the next, and from one head to the next.
    pub(crate) plane_steps: [u32; 2],
    /// Those of the map's box, and of each plane.
    pub(crate) box_rows: u32,
    pub(crate) rows: u32,
}

#[repr(C)]
pub struct Shared<Queries, Keys, const STAGES: usize, const QUERY_STAGES: usize> {
    q: [Queries; QUERY_STAGES],
    k: [Keys; STAGES],
    v: [Keys; STAGES],
    of_q: Barriers<QUERY_STAGES>,
    of_k: Barriers<STAGES>,
    of_v: Barriers<STAGES>,
    /// For the values of a last step, which their producer has to mend.
    landed: Mbarrier,
    /// It may use only the first two.
    turns: OrderBarrier<3>,
}

/// What each warp of a running block has.
struct Block<'a, T, S, const WIDTH: usize, const ROWS: usize, const KEYS: usize> {
    params: Param<'a, TmaParams<S>>,
    q: Pipeline<WideTile<T, ROWS, WIDTH>>,
    k: Pipeline<WideTile<T, KEYS, WIDTH>>,
    v: Pipeline<WideTile<T, KEYS, WIDTH>>,
    landed: SharedPtr<Mbarrier>,
    turns: SharedPtr<OrderBarrier<3>>,
}

impl<T, S, const WIDTH: usize, const ROWS: usize, const KEYS: usize>
    Block<'_, T, S, WIDTH, ROWS, KEYS>
{
    const SHAPE: AttentionTile =
        AttentionTile { rows: ROWS as u32, keys: KEYS as u32, packs_heads: false };
    const GROUPS: u32 = ROWS as u32 / wgmma::ROWS;
    const ROLES: Roles = Roles::new(Self::GROUPS, 3).lean_producers();

    /// The tile of this `id`. It is found afresh at each call, so that it takes no registers in the loop over the keys.
    ///
    /// # Safety
    /// The previous kernel has ended.
    #[inline(always)]
    unsafe fn tile(&self, id: u32) -> Tile {
        // SAFETY: the parameters are for this shape.
        unsafe {
            Tile::new(&self.params.get().params, Self::SHAPE, hint::computed_here(id.into()) as u32)
        }
    }
}

impl<
    T,
    S,
    const WIDTH: usize,
    const ROWS: usize,
    const KEYS: usize,
    const STAGES: usize,
    const QUERY_STAGES: usize,
> WgmmaAttention<T, S, WIDTH, ROWS, KEYS, STAGES, QUERY_STAGES>
{
    /// What a block takes at once.
    pub const SHAPE: AttentionTile = Block::<T, S, WIDTH, ROWS, KEYS>::SHAPE;
}

impl<
    T,
    S,
    const WIDTH: usize,
    const ROWS: usize,
    const KEYS: usize,
    const STAGES: usize,
    const QUERY_STAGES: usize,
> Kernel for WgmmaAttention<T, S, WIDTH, ROWS, KEYS, STAGES, QUERY_STAGES>
where
    T: Float16 + InputType<Sum = f32>,
    S: ScoreMod,
    Columns<WIDTH>: Width,
    Columns<KEYS>: Width,
{
    type Params = TmaParams<S>;
    type Shared = Shared<WideTile<T, ROWS, WIDTH>, WideTile<T, KEYS, WIDTH>, STAGES, QUERY_STAGES>;

    const TARGET: Target = Target::Sm90a;
    const THREADS: u32 = Block::<T, S, WIDTH, ROWS, KEYS>::ROLES.threads();
    const STARTS_EARLY: bool = true;
    const TRAITS: &[&[u32]] = &[&[T::TYPE as u32, WIDTH as u32, ROWS as u32, KEYS as u32]];

    #[inline(always)]
    unsafe fn run(params: Param<'_, TmaParams<S>>, shared: SharedPtr<Self::Shared>) {
        let block = Block {
            params,
            q: Pipeline::new(field!(shared, Self::Shared, q), field!(shared, Self::Shared, of_q)),
            k: Pipeline::new(field!(shared, Self::Shared, k), field!(shared, Self::Shared, of_k)),
            v: Pipeline::new(field!(shared, Self::Shared, v), field!(shared, Self::Shared, of_v)),
            landed: field!(shared, Self::Shared, landed),
            turns: field!(shared, Self::Shared, turns),
        };
        let roles = Block::<T, S, WIDTH, ROWS, KEYS>::ROLES;
        // SAFETY: one warp sets up the barriers, and each role publishes them before it uses any.
        unsafe {
            match roles.of_warp() {
                Role::Producer(warp) => block.produce(warp),
                Role::Consumer(warp) => {
                    if warp == 0 {
                        block.q.init(1, roles.consumer_warps());
                        block.k.init(1, roles.consumer_warps());
                        block.v.init(1, roles.consumer_warps());
                        if warp::elect() {
                            block.landed.init(1);
                            OrderBarrier::init(block.turns);
                        }
                    }
                    block.consume(warp);
                }
            }
        }
    }
}
