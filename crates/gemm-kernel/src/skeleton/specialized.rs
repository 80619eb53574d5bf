//! What the warp-specialised skeletons share: the plan of shared memory, the start, and the movers.

use super::SHARED_MEMORY_LIMIT;
use crate::{
    accumulator::Accumulator,
    description::Description,
    load::Load,
    math::Math,
    options::OpClass,
    preparation::Preparation,
    scheduler::{Scheduler, Worker},
    tile::Tile,
    value::EpilogueOf,
    writer::{Context, Destination, Writer},
};
use core::marker::PhantomData;
use falchion_arch::{
    Param, SharedPtr, Target, cluster, field, grid, hint,
    mbarrier::{self, Mbarrier},
    thread, warp, wgmma,
};
use falchion_epilogue::Epilogue;
use falchion_tile::{Barriers, Consumer, Pipeline, Role, Roles, TeamBarrier, Turns};

/// The most shared memory with which two blocks fit a multiprocessor.
const HALF_OF_SHARED_MEMORY: u32 = 113 << 10;
/// The last steps of a block, during which the next kernel may start beside it.
const OVERLAPPED_STEPS: u64 = 8;

pub(super) type AccumulatorOf<L, M> = <M as Math<<L as Load>::Stage>>::Accumulator;
pub(super) type SumOf<L, M> = <AccumulatorOf<L, M> as Accumulator>::Sum;
pub(super) type ParamsOf<L, M, S, W, E> = Params<
    <L as Load>::Params,
    <M as Math<<L as Load>::Stage>>::Params,
    <S as Scheduler>::Params,
    <W as Writer<AccumulatorOf<L, M>>>::Params<E>,
>;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Params<L, M, S, W> {
    scheduler: S,
    math: M,
    /// How many steps a block loads before the next kernel may start, if that could start beside it.
    steps_alone: u32,
    load: L,
    writer: W,
}

/// Every barrier of a block. They follow the stages and each team's staging, which are aligned.
#[repr(C)]
struct AllBarriers<Writers, const STAGES: usize, const TEAMS: usize> {
    stages: Barriers<STAGES>,
    turns: Turns,
    teams: [Mbarrier; TEAMS],
    writers: [Writers; TEAMS],
}

/// The constants of a block of `TEAMS` teams, each of which sums tiles of its own.
pub(super) struct Plan<L, M, S, W, const STAGES: usize, const TEAMS: usize>(
    PhantomData<(L, M, S, W)>,
);

impl<L, M, S, W, const STAGES: usize, const TEAMS: usize> Plan<L, M, S, W, STAGES, TEAMS>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
{
    const STAGES_BYTES: u32 = size_of::<[L::Stage; STAGES]>() as u32;
    const BARRIERS_BYTES: u32 = size_of::<AllBarriers<W::Barriers, STAGES, TEAMS>>() as u32;
    const TEAM_WARPS: u32 = L::TILE[0] / 16;
    const STORE_WARPS: u32 = W::HAS_STORE_WARP as u32 * TEAMS as u32;
    /// Whether two blocks fit a multiprocessor, so that the next kernel is ready before this one ends.
    const IS_LIGHT: bool = TEAMS == 1
        && L::TILE[0] == wgmma::ROWS
        && Self::STAGES_BYTES + (16 << 10) + Self::BARRIERS_BYTES <= HALF_OF_SHARED_MEMORY;

    pub(super) const ROLES: Roles = Roles::new(TEAMS as u32 * L::TILE[0] / wgmma::ROWS, 1 + Self::STORE_WARPS);
    pub(super) const SHARED_BYTES: u32 =
        if Self::IS_LIGHT { HALF_OF_SHARED_MEMORY } else { SHARED_MEMORY_LIMIT };
    pub(super) const DESCRIPTION: Description = {
        assert!(STAGES >= 2, "a pipeline has at least 2 stages");
        assert!(L::CLUSTER == 1 || L::CLUSTER == 2, "a cluster has 1 or 2 blocks");
        assert!(Self::STAGES_BYTES.is_multiple_of(1024), "a stage is a multiple of 1024 bytes");
        let left = Self::SHARED_BYTES.saturating_sub(Self::STAGES_BYTES + Self::BARRIERS_BYTES);
        let staging_bytes = if TEAMS == 1 { left } else { left / TEAMS as u32 / 1024 * 1024 };
        assert!(
            staging_bytes >= L::TILE[0] * 128,
            "the stages must fit 227 KiB of shared memory, and leave 128 bytes for each row of a tile: \
             use fewer, or a smaller tile"
        );
        Description {
            operand: L::ELEMENT,
            is_sparse: L::IS_SPARSE,
            has_fast_accumulation: M::HAS_FAST_ACCUMULATION,
            bit_ops: M::BIT_OPS,
            op_class: OpClass::Wgmma,
            tile: L::TILE,
            stages: STAGES as u32,
            cluster: L::CLUSTER,
            blocks_per_sm: if Self::IS_LIGHT { 2 } else { 1 },
            writes_columns: L::IS_SPARSE || L::TILE[1] < 64,
            loading: L::LOADING,
            teams: TEAMS as u32,
            staging_bytes,
            stores_by_tma: W::HAS_STORE_WARP,
            cuts_tiles: S::CUTS_TILES,
        }
    };

    pub(super) fn prepare<E: EpilogueOf<SumOf<L, M>>>(
        launch: &mut Preparation,
        destination: &Destination<E>,
    ) -> ParamsOf<L, M, S, W, E> {
        Params {
            scheduler: S::prepare(launch),
            math: M::prepare(launch),
            steps_alone: launch
                .most_steps
                .saturating_sub(OVERLAPPED_STEPS)
                .try_into()
                .unwrap_or(u32::MAX),
            load: L::prepare(launch),
            writer: W::prepare(launch, destination),
        }
    }
}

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
    const PLAN: &'static Description = &Plan::<L, M, S, W, STAGES, TEAMS>::DESCRIPTION;
    const ROLES: Roles = Plan::<L, M, S, W, STAGES, TEAMS>::ROLES;
    const TEAM_WARPS: u32 = Plan::<L, M, S, W, STAGES, TEAMS>::TEAM_WARPS;
    const STAGES_BYTES: u32 = Plan::<L, M, S, W, STAGES, TEAMS>::STAGES_BYTES;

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
                    let load = field!(params, ParamsOf<L, M, S, W, E>, load);
                    L::prefetch(load, warp, Self::ROLES.consumer_warps());
                }
                Role::Mover(0) if warp::elect() => block.init_barriers(),
                Role::Mover(mover) if (1..=TEAMS as u32).contains(&mover) && warp::elect() => {
                    W::init(block.writer(), block.context(mover - 1));
                }
                Role::Mover(_) => (),
            }
        }
        mbarrier::publish_to_cluster();
        block
    }

    /// The numbers of the block's tiles.
    #[inline(always)]
    pub(super) fn numbers(&self) -> impl Iterator<Item = u32> {
        S::numbers(field!(self.params, ParamsOf<L, M, S, W, E>, scheduler), Self::worker())
    }

    /// The block's part of its cluster's tile of this `number`. It is found afresh at each call, so
    /// that what only the writer needs neither delays the first product nor takes registers.
    #[inline(always)]
    pub(super) fn tile(&self, number: u32) -> Tile {
        let scheduler = field!(self.params, ParamsOf<L, M, S, W, E>, scheduler);
        let tile = S::tile(scheduler, Self::worker(), hint::computed_here(number.into()) as u32);
        let down = if L::CLUSTER == 1 { 0 } else { cluster::rank() * L::TILE[0] };
        Tile { origin: tile.origin.moved(down, 0), ..tile }
    }

    #[inline(always)]
    fn worker() -> Worker {
        let [index, count] =
            [thread::block_idx_x(), thread::grid_dim_x()].map(|it| it / L::CLUSTER);
        Worker { index, count, tile: Self::PLAN.cluster_tile() }
    }

    /// All that a `mover` does: the first fills the stages, and each next one is a team's store warp.
    /// The teams take the tiles in turn.
    ///
    /// # Safety
    /// Every mover calls it once, with its own index.
    #[inline(always)]
    pub(super) unsafe fn run_mover(&self, mover: u32) {
        Self::ROLES.become_mover();
        if (1..=TEAMS as u32).contains(&mover) {
            let own =
                (0u32..).zip(self.numbers()).filter(|(turn, _)| turn % TEAMS as u32 == mover - 1);
            let tiles = own.map(|(_, number)| self.tile(number));
            // SAFETY: those are the tiles that the team's consumers write.
            unsafe { W::run_store_warp(self.writer(), self.context(mover - 1), tiles) };
        } else if mover == 0 && warp::elect() {
            let steps_alone = (Self::PLAN.blocks_per_sm > 1).then_some(self.params.steps_alone);
            // SAFETY: this is the one producer, and every block of the cluster has the same tiles.
            unsafe {
                let mut stages = self.pipeline().producer(steps_alone);
                for number in self.numbers() {
                    let tile = self.tile(number);
                    L::load(field!(self.params, ParamsOf<L, M, S, W, E>, load), &tile, &mut stages);
                }
                if L::CLUSTER > 1 {
                    stages.drain();
                }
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
        if Self::PLAN.blocks_per_sm == 1 {
            grid::let_next_start();
        }
        // SAFETY: the barriers are published, and count the warps of a team.
        unsafe {
            (self.pipeline().consumer(L::CLUSTER), W::start(self.writer(), self.context(team)))
        }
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
            kernel: Self::PLAN,
            target: Target::Sm90a,
            staging: self.shared.byte_add(Self::STAGES_BYTES + team * Self::PLAN.staging_bytes),
            barriers: field!(all, AllBarriers<W::Barriers, STAGES, TEAMS>, writers).at(team),
            team: TeamBarrier::Warps(
                field!(all, AllBarriers<W::Barriers, STAGES, TEAMS>, teams).at(team),
            ),
        }
    }

    #[inline(always)]
    pub(super) fn turns(&self) -> SharedPtr<Turns> {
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
            if TEAMS > 1 {
                Turns::init(self.turns());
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
        self.shared.byte_add(Self::STAGES_BYTES + TEAMS as u32 * Self::PLAN.staging_bytes).cast()
    }
}
