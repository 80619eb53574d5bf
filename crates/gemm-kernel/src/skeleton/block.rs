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
use falchion_arch::{
    Param, SharedPtr, Target, field, grid, hint, thread,
    warp::{self, WARP_SIZE},
};
use falchion_epilogue::Epilogue;
use falchion_tile::{Consumer, OrderBarrier, Pipeline, Role, Roles, TeamBarrier, publish_barriers};

/// A block that is running, with parameters that were prepared for it from live memory.
pub(super) struct Block<
    'a,
    L,
    M,
    S,
    W,
    E,
    const STAGES: usize,
    const TEAMS: usize,
    const SHARING: u32 = 1,
> where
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

impl<'a, L, M, S, W, E, const STAGES: usize, const TEAMS: usize, const SHARING: u32>
    Block<'a, L, M, S, W, E, STAGES, TEAMS, SHARING>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
    E: EpilogueOf<SumOf<L, M>>,
{
    const KERNEL: &'static Description =
        &BlockLayout::<L, M, S, W, STAGES, TEAMS, SHARING>::DESCRIPTION;
    const ROLES: Roles = BlockLayout::<L, M, S, W, STAGES, TEAMS, SHARING>::ROLES;
    const TEAM_WARPS: u32 = BlockLayout::<L, M, S, W, STAGES, TEAMS, SHARING>::TEAM_WARPS;

    /// The consumers set up the barriers and prefetch, since they and memory are idle.
    ///
    /// # Safety
    /// As for [`Skeleton::run`](super::Skeleton::run).
    #[inline(always)]
    pub(super) unsafe fn start(
        params: Param<'a, ParamsOf<L, M, S, W, E>>,
        shared: SharedPtr<u8>,
    ) -> Self {
        let block = Self { params, shared, role: Self::ROLES.of_warp() };
        if let Role::Consumer(warp) = block.role {
            // SAFETY: one warp sets up each barrier, and none is used before they are published.
            unsafe {
                // The first is left to the load's tensor maps.
                match warp {
                    1 => block.init_barriers(),
                    2 => W::init(block.writer(), block.context(0)),
                    3 if TEAMS > 1 => W::init(block.writer(), block.context(1)),
                    _ => (),
                }
                L::prefetch(block.load(), warp, Self::ROLES.consumer_warps());
            }
        }
        block
    }

    /// Does the work of a producer `warp`: it loads, or stores the `tiles` of a team, or is idle.
    ///
    /// # Safety
    /// Every producer warp calls it once. Those are the ids of the tiles that the team writes.
    #[inline(always)]
    pub(super) unsafe fn produce<I: Iterator<Item = u32> + Clone>(
        &self,
        warp: u32,
        tiles: impl Fn(u32) -> I,
    ) {
        Self::ROLES.become_producer();
        let Some(team) = warp.checked_sub(L::WARPS) else {
            let steps = (Self::KERNEL.blocks_per_sm > 1).then_some(self.params.steps_before_next);
            // SAFETY: the barriers count this warp, and every block of the cluster has these tiles.
            unsafe {
                let mut stages = self.pipeline().producer(steps);
                self.tile_ids()
                    .for_each(|id| L::load(self.load(), &self.tile(id), warp, &mut stages));
                return stages.finish(self.geometry().cluster.own_plane().count > 1);
            }
        };
        publish_barriers();
        if W::HAS_STORE_WARP && team < TEAMS as u32 {
            let team = if TEAMS == 1 { 0 } else { team };
            let tiles = tiles(team).map(|id| self.tile_of(team, id));
            // SAFETY: the team has no other store warp.
            unsafe { W::run_store_warp(self.writer(), self.context(team), tiles) };
        }
    }

    /// The ids of the block's tiles.
    #[inline(always)]
    pub(super) fn tile_ids(&self) -> impl Iterator<Item = u32> + Clone {
        S::tile_ids(field!(self.params, ParamsOf<L, M, S, W, E>, scheduler), self.worker())
    }

    /// The block's part of its cluster's tile of this `id`. It is found afresh at each call, so
    /// that what only the writer needs neither delays the first product nor takes registers.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn tile(&self, id: u32) -> Tile {
        let scheduler = field!(self.params, ParamsOf<L, M, S, W, E>, scheduler);
        let tile = S::tile(scheduler, self.worker(), hint::computed_here(id.into()) as u32);
        let Geometry { cluster, columns, .. } = self.geometry();
        let tile = tile.of_block([L::TILE[0], columns], cluster).narrowed(M::COLUMN_STEP);
        if W::REDUCES_IN_CLUSTER { tile.piece_of_block() } else { tile }
    }

    /// What this `team` writes of that.
    #[inline(always)]
    pub(super) fn tile_of(&self, team: u32, id: u32) -> Tile {
        self.tile(id).of_team(team % SHARING, SHARING)
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn worker(&self) -> Worker {
        let Geometry { cluster, columns, .. } = self.geometry();
        let [index, count] =
            [thread::block_idx_x(), thread::grid_dim_x()].map(|it| match L::CLUSTER {
                Some(blocks) => it / blocks,
                None => cluster.among(it),
            });
        let [down, across] = cluster.plane();
        Worker { index, count, tile: [down * L::TILE[0], across * columns], starts_early: true }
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

    /// A consumer's end of the pipeline, and its state as a writer for this `team`, once the
    /// previous kernel has ended.
    ///
    /// # Safety
    /// Every consumer calls it once, with its own team.
    #[inline(always)]
    pub(super) unsafe fn become_consumer(&self, team: u32) -> (Consumer<L::Stage>, W::State) {
        publish_barriers();
        Self::ROLES.become_consumer();
        grid::wait_for_previous();
        if Self::KERNEL.blocks_per_sm == 1 {
            grid::let_next_start();
        }
        let fillers = (L::CLUSTER != Some(1)).then(|| self.geometry().cluster.own_plane());
        // SAFETY: the barriers are published, and count the warps of a team.
        unsafe {
            (
                self.pipeline().consumer(fillers).fencing(L::GATHERS),
                W::start(self.writer(), self.context(team)),
            )
        }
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

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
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
            let consumers = self.geometry().cluster.own_plane().count * SHARING * Self::TEAM_WARPS;
            self.pipeline().init(L::ARRIVALS, consumers);
            if warp::elect() {
                (0..TEAMS as u32)
                    .for_each(|team| teams.at(team).init(Self::TEAM_WARPS * WARP_SIZE));
                if TEAMS > 1 {
                    OrderBarrier::init(self.turns());
                }
            }
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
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
/// If all tiles have the same steps, the sums either stay zero or are never read. A dynamic `kernel` has no
/// test, since after any the assembler serialises its groups.
#[inline(always)]
pub(super) fn zero_if_empty<S: Scheduler, A: Accumulator>(
    kernel: &Description,
    tile: &Tile,
    sums: &mut A,
) {
    if !S::IS_ROUND_ROBIN && (kernel.is_dynamic() || hint::computed_here(tile.steps.into()) == 0) {
        *sums = A::zero();
    }
}
