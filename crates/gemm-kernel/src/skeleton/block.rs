//! A warp-specialised block as it runs: its start, and what each role needs of it.

use super::layout::{AccumulatorOf, AllBarriers, BlockLayout, Geometry, ParamsOf, SumOf};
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
use falchion_tile::{Consumer, OrderBarrier, Pipeline, Role, Roles, TeamBarrier};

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
        // SAFETY: one warp sets up each barrier, and none is used before the call below.
        unsafe {
            match block.role {
                Role::Consumer(warp) => {
                    L::prefetch(block.load(), warp, Self::ROLES.consumer_warps())
                }
                Role::Producer(0) => block.init_barriers(),
                Role::Producer(warp) if block.is_store_warp(warp) => {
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
        S::tile_ids(field!(self.params, ParamsOf<L, M, S, W, E>, scheduler), self.worker())
    }

    /// The block's part of its cluster's tile of this `id`. It is found afresh at each call, so
    /// that what only the writer needs neither delays the first product nor takes registers.
    #[inline(always)]
    pub(super) fn tile(&self, id: u32) -> Tile {
        let scheduler = field!(self.params, ParamsOf<L, M, S, W, E>, scheduler);
        let tile = S::tile(scheduler, self.worker(), hint::computed_here(id.into()) as u32);
        let Geometry { cluster, columns, .. } = self.geometry();
        let tile = tile.of_block([L::TILE[0], columns], cluster);
        if W::REDUCES_IN_CLUSTER { tile.piece_of_block() } else { tile }
    }

    #[inline(always)]
    fn worker(&self) -> Worker {
        let Geometry { cluster, columns, .. } = self.geometry();
        let [index, count] = match L::CLUSTER {
            Some(blocks) => [thread::block_idx_x(), thread::grid_dim_x()].map(|it| it / blocks),
            None => [cluster::index(), cluster::count()],
        };
        let [down, across] = cluster.plane();
        Worker { index, count, tile: [down * L::TILE[0], across * columns] }
    }

    #[inline(always)]
    fn geometry(&self) -> Geometry {
        if L::CLUSTER.is_some() {
            return const { Geometry::of(Self::KERNEL) };
        }
        // Read afresh, so that the assembler knows that it can read it again instead of spilling it.
        let geometry = field!(self.params, ParamsOf<L, M, S, W, E>, geometry);
        // SAFETY: there is one.
        unsafe { geometry.item(hint::computed_here(0) as u32) }
    }

    /// Gives up the registers that the consumers take. Every producer warp calls it.
    #[inline(always)]
    pub(super) fn become_producer(&self) {
        Self::ROLES.become_producer();
    }

    /// Loads all the block's tiles.
    ///
    /// # Safety
    /// One thread of the block calls it, once.
    #[inline(always)]
    pub(super) unsafe fn produce(&self) {
        let steps = (Self::KERNEL.blocks_per_sm > 1).then_some(self.params.steps_before_next);
        // SAFETY: the barriers are published, there is no other producer, and every block of the
        // cluster has these tiles.
        unsafe {
            let mut stages = self.pipeline().producer(steps);
            self.tile_ids().for_each(|id| L::load(self.load(), &self.tile(id), &mut stages));
            if self.geometry().cluster.own_plane().count > 1 {
                stages.drain();
            }
        }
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
        let fillers = self.geometry().cluster.own_plane();
        // SAFETY: the barriers are published, and count the warps of a team.
        unsafe { (self.pipeline().consumer(fillers), W::start(self.writer(), self.context(team))) }
    }

    #[inline(always)]
    fn load(&self) -> Param<'a, L::Params> {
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
        let (all, staging_bytes) = (self.barriers(), self.geometry().staging_bytes);
        Context {
            kernel: Self::KERNEL,
            target: Target::Sm90a,
            stages: self.shared,
            staging: self.staging(team),
            staging_bytes,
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
    /// One warp calls it, before the barriers are published.
    #[inline(always)]
    unsafe fn init_barriers(&self) {
        let teams = field!(self.barriers(), AllBarriers<W::Barriers, STAGES, TEAMS>, teams);
        // SAFETY: no other thread uses them yet.
        unsafe {
            self.pipeline().init(1, self.geometry().cluster.own_plane().count * Self::TEAM_WARPS);
            if !W::HAS_STORE_WARP {
                (0..TEAMS as u32).for_each(|team| W::init(self.writer(), self.context(team)));
            }
            if warp::elect() {
                (0..TEAMS as u32).for_each(|team| teams.at(team).init(Self::TEAM_WARPS));
                if TEAMS > 1 {
                    OrderBarrier::init(self.turns());
                }
            }
        }
    }

    #[inline(always)]
    fn pipeline(&self) -> Pipeline<L::Stage> {
        let barriers = field!(self.barriers(), AllBarriers<W::Barriers, STAGES, TEAMS>, stages);
        let Geometry { stages, stage_bytes, .. } = self.geometry();
        Pipeline::sized(self.shared.cast(), stage_bytes, stages, barriers)
    }

    #[inline(always)]
    fn staging(&self, team: u32) -> SharedPtr<u8> {
        let Geometry { stages, stage_bytes, staging_bytes, .. } = self.geometry();
        self.shared.byte_add(stages * stage_bytes + team * staging_bytes)
    }

    #[inline(always)]
    fn barriers(&self) -> SharedPtr<AllBarriers<W::Barriers, STAGES, TEAMS>> {
        self.staging(TEAMS as u32).cast()
    }
}

/// Zeroes `sums` if `tile` has no step. The test is hidden, since as the other arm of the one before
/// the loop over k it makes the assembler copy the accumulator, and spill.
///
/// A dynamic `kernel` always does, since after any test the assembler serialises its groups.
#[inline(always)]
pub(super) fn zero_if_empty<A: Accumulator>(kernel: &Description, tile: &Tile, sums: &mut A) {
    if kernel.is_dynamic() || hint::computed_here(tile.steps.into()) == 0 {
        *sums = A::zero();
    }
}
