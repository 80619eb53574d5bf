//! A warp-specialised block as it runs: its start, and what each role needs of it.

use super::layout::{AccumulatorOf, AllBarriers, BlockLayout, ParamsOf, SumOf};
use crate::{
    accumulator::Accumulator,
    description::Description,
    load::Load,
    math::Math,
    scheduler::{Scheduler, Worker},
    tile::Tile,
    value::EpilogueOf,
    writer::{Context, Writer},
};
use falchion_arch::{Param, SharedPtr, Target, cluster, field, grid, hint, mbarrier, thread, warp};
use falchion_epilogue::Epilogue;
use falchion_tile::{Consumer, OrderBarrier, Pipeline, Producer, Role, Roles, TeamBarrier};

/// A block that is running, with parameters that were prepared for it from live memory.
pub(super) struct Block<'a, L, M, S, W, E, const STAGES: usize, const TEAMS: usize>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
    E: Epilogue,
{
    params: Param<'a, ParamsOf<L, M, S, W, E>>,
    shared: SharedPtr<u8>,
    pub(super) role: Role,
}

impl<'a, L, M, S, W, E, const STAGES: usize, const TEAMS: usize>
    Block<'a, L, M, S, W, E, STAGES, TEAMS>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
    E: EpilogueOf<SumOf<L, M>>,
{
    const KERNEL: &'static Description = &BlockLayout::<L, M, S, W, STAGES, TEAMS>::DESCRIPTION;
    const ROLES: Roles = BlockLayout::<L, M, S, W, STAGES, TEAMS>::ROLES;
    const TEAM_WARPS: u32 = BlockLayout::<L, M, S, W, STAGES, TEAMS>::TEAM_WARPS;
    const STAGES_BYTES: u32 = BlockLayout::<L, M, S, W, STAGES, TEAMS>::STAGES_BYTES;

    /// Sets up and publishes the barriers. The consumers prefetch meanwhile, since memory is idle.
    ///
    /// # Safety
    /// As for [`Skeleton::run`](super::Skeleton::run).
    #[inline(always)]
    pub(super) unsafe fn start(
        params: Param<'a, ParamsOf<L, M, S, W, E>>,
        shared: SharedPtr<u8>,
    ) -> Self {
        let block = Self { params, shared, role: Self::ROLES.of_warp() };
        // SAFETY: one thread sets up each barrier, and none is used before the call below.
        unsafe {
            match block.role {
                Role::Consumer(warp) => {
                    L::prefetch(block.load(), warp, Self::ROLES.consumer_warps())
                }
                Role::Producer(0) if warp::elect() => block.init_barriers(),
                Role::Producer(warp) if block.is_store_warp(warp) && warp::elect() => {
                    W::init(block.writer(), block.context(warp - 1));
                }
                Role::Producer(_) => (),
            }
        }
        mbarrier::publish_to_cluster();
        block
    }

    /// Whether this producer `warp` is a store warp. Team t has warp t + 1.
    #[inline(always)]
    pub(super) fn is_store_warp(&self, warp: u32) -> bool {
        W::HAS_STORE_WARP && (1..=TEAMS as u32).contains(&warp)
    }

    /// The ids of the block's tiles.
    #[inline(always)]
    pub(super) fn tile_ids(&self) -> impl Iterator<Item = u32> {
        S::tile_ids(field!(self.params, ParamsOf<L, M, S, W, E>, scheduler), Self::worker())
    }

    /// The block's part of its cluster's tile of this `id`. It is found afresh at each call, so
    /// that what only the writer needs neither delays the first product nor takes registers.
    #[inline(always)]
    pub(super) fn tile(&self, id: u32) -> Tile {
        let scheduler = field!(self.params, ParamsOf<L, M, S, W, E>, scheduler);
        let tile = S::tile(scheduler, Self::worker(), hint::computed_here(id.into()) as u32);
        let down = if L::CLUSTER == 1 { 0 } else { cluster::rank() * L::TILE[0] };
        Tile { origin: tile.origin.moved(down, 0), ..tile }
    }

    #[inline(always)]
    fn worker() -> Worker {
        let [index, count] =
            [thread::block_idx_x(), thread::grid_dim_x()].map(|it| it / L::CLUSTER);
        Worker { index, count, tile: Self::KERNEL.cluster_tile() }
    }

    /// Gives up the registers that the consumers take. Every producer warp calls it.
    #[inline(always)]
    pub(super) fn become_producer(&self) {
        Self::ROLES.become_producer();
    }

    /// The end of the pipeline for the thread that loads.
    ///
    /// # Safety
    /// One thread of the block calls it, once.
    #[inline(always)]
    pub(super) unsafe fn producer(&self) -> Producer<L::Stage> {
        let steps = (Self::KERNEL.blocks_per_sm > 1).then_some(self.params.steps_before_next);
        // SAFETY: the barriers are published, and there is no other producer.
        unsafe { self.pipeline().producer(steps) }
    }

    /// A consumer's end of the pipeline, and its state as a writer for this `team`, once the
    /// previous kernel has ended.
    ///
    /// # Safety
    /// Every consumer calls it once, with its own team.
    #[inline(always)]
    pub(super) unsafe fn become_consumer(&self, team: u32) -> (Consumer<L::Stage>, W::State) {
        Self::ROLES.become_consumer();
        grid::wait_for_previous();
        if Self::KERNEL.blocks_per_sm == 1 {
            grid::let_next_start();
        }
        // SAFETY: the barriers are published, and count the warps of a team.
        unsafe {
            (self.pipeline().consumer(L::CLUSTER), W::start(self.writer(), self.context(team)))
        }
    }

    #[inline(always)]
    pub(super) fn load(&self) -> Param<'a, L::Params> {
        field!(self.params, ParamsOf<L, M, S, W, E>, load)
    }

    #[inline(always)]
    pub(super) fn math(&self) -> Param<'a, M::Params> {
        field!(self.params, ParamsOf<L, M, S, W, E>, math)
    }

    #[inline(always)]
    pub(super) fn writer(&self) -> Param<'a, W::Params<E>> {
        field!(self.params, ParamsOf<L, M, S, W, E>, writer)
    }

    #[inline(always)]
    pub(super) fn context(&self, team: u32) -> Context<W::Barriers> {
        let all = self.barriers();
        Context {
            kernel: Self::KERNEL,
            target: Target::Sm90a,
            staging: self.shared.byte_add(Self::STAGES_BYTES + team * Self::KERNEL.staging_bytes),
            staging_bytes: Self::KERNEL.staging_bytes,
            barriers: field!(all, AllBarriers<W::Barriers, STAGES, TEAMS>, writers).at(team),
            team: TeamBarrier::Warps(
                field!(all, AllBarriers<W::Barriers, STAGES, TEAMS>, teams).at(team),
            ),
        }
    }

    #[inline(always)]
    pub(super) fn turns(&self) -> SharedPtr<OrderBarrier> {
        field!(self.barriers(), AllBarriers<W::Barriers, STAGES, TEAMS>, turns)
    }

    /// # Safety
    /// One thread calls it, before the barriers are published.
    #[inline(always)]
    unsafe fn init_barriers(&self) {
        let teams = field!(self.barriers(), AllBarriers<W::Barriers, STAGES, TEAMS>, teams);
        // SAFETY: no other thread uses them yet.
        unsafe {
            self.pipeline().init(L::CLUSTER * Self::TEAM_WARPS);
            (0..TEAMS as u32).for_each(|team| teams.at(team).init(Self::TEAM_WARPS));
            if !W::HAS_STORE_WARP {
                (0..TEAMS as u32).for_each(|team| W::init(self.writer(), self.context(team)));
            }
            if TEAMS > 1 {
                OrderBarrier::init(self.turns());
            }
        }
    }

    #[inline(always)]
    fn pipeline(&self) -> Pipeline<L::Stage> {
        let barriers = field!(self.barriers(), AllBarriers<W::Barriers, STAGES, TEAMS>, stages);
        Pipeline::new(self.shared.cast(), barriers)
    }

    #[inline(always)]
    fn barriers(&self) -> SharedPtr<AllBarriers<W::Barriers, STAGES, TEAMS>> {
        self.shared.byte_add(Self::STAGES_BYTES + TEAMS as u32 * Self::KERNEL.staging_bytes).cast()
    }
}

/// Zeroes `sums` if `tile` has no step. The test is hidden, since as the other arm of the one before
/// the loop over k it makes the assembler copy the accumulator, and spill.
#[inline(always)]
pub(super) fn zero_if_empty<A: Accumulator>(tile: &Tile, sums: &mut A) {
    if hint::computed_here(tile.steps.into()) == 0 {
        *sums = A::zero();
    }
}
