//! The warps, shared memory and parameters of a warp-specialised block.

use super::SHARED_MEMORY_LIMIT;
use crate::{
    accumulator::{Accumulator, PATCH_ROWS},
    description::Description,
    load::Load,
    math::Math,
    options::OpClass,
    preparation::Preparation,
    scheduler::Scheduler,
    value::EpilogueOf,
    writer::{Destination, Writer},
};
use core::marker::PhantomData;
use falchion_arch::{mbarrier::Mbarrier, wgmma};
use falchion_tile::{Barriers, OrderBarrier, Roles, WARPS_PER_GROUP};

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
    pub(super) scheduler: S,
    pub(super) math: M,
    /// How many steps a block loads before the next kernel may start, if that could start beside it.
    pub(super) steps_before_next: u32,
    pub(super) load: L,
    pub(super) writer: W,
}

/// Every barrier of a block. They follow the stages and each team's staging, which are aligned.
#[repr(C)]
pub(super) struct AllBarriers<Writers, const STAGES: usize, const TEAMS: usize> {
    pub(super) stages: Barriers<STAGES>,
    pub(super) turns: OrderBarrier,
    pub(super) teams: [Mbarrier; TEAMS],
    pub(super) writers: [Writers; TEAMS],
}

/// The constants of a block of `TEAMS` teams, each of which sums tiles of its own.
pub(super) struct BlockLayout<L, M, S, W, const STAGES: usize, const TEAMS: usize>(
    PhantomData<(L, M, S, W)>,
);

impl<L, M, S, W, const STAGES: usize, const TEAMS: usize> BlockLayout<L, M, S, W, STAGES, TEAMS>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
{
    pub(super) const STAGES_BYTES: u32 = size_of::<[L::Stage; STAGES]>() as u32;
    const BARRIERS_BYTES: u32 = size_of::<AllBarriers<W::Barriers, STAGES, TEAMS>>() as u32;
    pub(super) const TEAM_WARPS: u32 = L::TILE[0] / <AccumulatorOf<L, M>>::SHAPE[0];
    const STORE_WARPS: u32 = W::HAS_STORE_WARP as u32 * TEAMS as u32;
    /// Whether two blocks fit a multiprocessor, so that the next kernel is ready before this one ends.
    const FITS_TWICE: bool = TEAMS == 1
        && L::TILE[0] == wgmma::ROWS
        && Self::STAGES_BYTES + (16 << 10) + Self::BARRIERS_BYTES <= HALF_OF_SHARED_MEMORY;

    pub(super) const ROLES: Roles = {
        assert!(
            TEAMS as u32 * Self::TEAM_WARPS <= 3 * WARPS_PER_GROUP,
            "a cooperative tile has 64, 128 or 192 rows; a ping-pong tile 64, or 128 with `StackedWgmma`"
        );
        Roles::new(TEAMS as u32 * Self::TEAM_WARPS / WARPS_PER_GROUP, 1 + Self::STORE_WARPS)
    };
    pub(super) const SHARED_BYTES: u32 =
        if Self::FITS_TWICE { HALF_OF_SHARED_MEMORY } else { SHARED_MEMORY_LIMIT };
    pub(super) const DESCRIPTION: Description = {
        let team_rows = Self::TEAM_WARPS * PATCH_ROWS;
        assert!(<AccumulatorOf<L, M>>::SHAPE[1] == L::TILE[1], "a warp sums whole rows of a tile");
        assert!(STAGES >= 2, "a pipeline has at least 2 stages");
        assert!(L::CLUSTER == 1 || L::CLUSTER == 2, "a cluster has 1 or 2 blocks");
        assert!(Self::STAGES_BYTES.is_multiple_of(1024), "a stage is a multiple of 1024 bytes");
        let left = Self::SHARED_BYTES.saturating_sub(Self::STAGES_BYTES + Self::BARRIERS_BYTES);
        let staging_bytes = if TEAMS == 1 { left } else { left / TEAMS as u32 / 1024 * 1024 };
        assert!(
            staging_bytes >= team_rows * 128,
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
            blocks_per_sm: if Self::FITS_TWICE { 2 } else { 1 },
            writes_columns: L::IS_SPARSE || L::TILE[1] < 64,
            loading: L::LOADING,
            teams: TEAMS as u32,
            team_rows,
            staging_bytes,
            stores_by_tma: W::HAS_STORE_WARP,
            cuts_tiles: S::CUTS_TILES,
            writes_every_tile: S::GIVES_EVERY_TILE,
        }
    };

    pub(super) fn prepare<E: EpilogueOf<SumOf<L, M>>>(
        launch: &Preparation,
        destination: &Destination<E>,
    ) -> ParamsOf<L, M, S, W, E> {
        Params {
            scheduler: S::prepare(launch),
            math: M::prepare(launch),
            steps_before_next: launch
                .most_steps
                .saturating_sub(OVERLAPPED_STEPS)
                .try_into()
                .unwrap_or(u32::MAX),
            load: L::prepare(launch),
            writer: W::prepare(launch, destination),
        }
    }
}
