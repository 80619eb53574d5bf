//! The warps, shared memory and parameters of a warp-specialised block.

use crate::{
    accumulator::{Accumulator, PATCH_ROWS},
    cluster_shape::ClusterShape,
    description::{Description, Loading},
    load::Load,
    math::Math,
    options::OpClass,
    preparation::Preparation,
    ragged::{BOX_ROWS, Ragged},
    scheduler::Scheduler,
    tiling::{Limits, SHARED_BYTES, Tiling},
    value::EpilogueOf,
    writer::{Destination, Writer},
};
use core::marker::PhantomData;
use falchion_arch::{
    mbarrier::Mbarrier,
    wgmma::{self, Major},
};
use falchion_tile::{Barriers, OrderBarrier, Roles, WARPS_PER_GROUP};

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
    pub(super) geometry: [Geometry; 1],
    pub(super) scheduler: S,
    pub(super) math: M,
    /// How many steps a block loads before the next kernel may start, if that could start beside it.
    pub(super) steps_before_next: u32,
    pub(super) load: L,
    pub(super) writer: W,
}

/// What a block needs of its launch's [`Description`]. It is a constant unless the kernel is dynamic.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Geometry {
    pub(super) cluster: ClusterShape,
    pub(super) columns: u32,
    pub(super) stages: u32,
    pub(super) stage_bytes: u32,
    pub(super) staging_bytes: u32,
}

impl Geometry {
    pub(super) const fn of(kernel: &Description) -> Self {
        let Description { cluster, tile, stages, stage_bytes, staging_bytes, .. } = *kernel;
        Self { cluster, columns: tile[1], stages, stage_bytes, staging_bytes }
    }
}

/// Every barrier of a block. They follow the stages and each team's staging, which are aligned.
#[repr(C)]
pub(super) struct AllBarriers<Writers, const STAGES: usize, const TEAMS: usize> {
    pub(super) stages: Barriers<STAGES>,
    pub(super) turns: OrderBarrier,
    pub(super) teams: [Mbarrier; TEAMS],
    pub(super) writers: [Writers; TEAMS],
}

/// The constants of a block of `TEAMS` teams, so many of which are `SHARING` each tile.
pub(super) struct BlockLayout<
    L,
    M,
    S,
    W,
    const STAGES: usize,
    const TEAMS: usize,
    const SHARING: u32 = 1,
>(PhantomData<(L, M, S, W)>);

impl<L, M, S, W, const STAGES: usize, const TEAMS: usize, const SHARING: u32>
    BlockLayout<L, M, S, W, STAGES, TEAMS, SHARING>
where
    L: Load,
    M: Math<L::Stage>,
    S: Scheduler,
    W: Writer<AccumulatorOf<L, M>>,
{
    const STAGES_BYTES: u32 = size_of::<[L::Stage; STAGES]>() as u32;
    const BARRIERS_BYTES: u32 = size_of::<AllBarriers<W::Barriers, STAGES, TEAMS>>() as u32;
    /// The rows and columns of a warp's sums, and how many sets of 16 of those rows lie apart.
    const OF_WARP: [u32; 2] = <AccumulatorOf<L, M>>::SHAPE;
    const STACKED: u32 =
        if <AccumulatorOf<L, M>>::IS_STACKED { Self::OF_WARP[0] / PATCH_ROWS } else { 1 };
    pub(super) const TEAM_WARPS: u32 =
        L::TILE[0] / Self::OF_WARP[0] * (L::TILE[1] / Self::OF_WARP[1]) * M::K_SLICES / SHARING;
    const STORE_WARPS: u32 = W::HAS_STORE_WARP as u32 * TEAMS as u32;
    /// Whether two blocks fit a multiprocessor, so that the next kernel is ready before this one ends.
    const FITS_TWICE: bool = TEAMS == 1
        && L::CLUSTER.is_some()
        && L::TILE[0] <= wgmma::ROWS
        && Self::TEAM_WARPS == WARPS_PER_GROUP
        && Self::STAGES_BYTES + (16 << 10) + Self::BARRIERS_BYTES <= SHARED_BYTES[1];

    pub(super) const ROLES: Roles = {
        assert!(
            TEAMS as u32 * Self::TEAM_WARPS <= 3 * WARPS_PER_GROUP,
            "a cooperative tile has 64, 128 or 192 rows; a ping-pong tile 64, or 128 with `StackedWgmma`"
        );
        let groups = TEAMS as u32 * Self::TEAM_WARPS / WARPS_PER_GROUP;
        let roles = Roles::new(groups, L::WARPS + Self::STORE_WARPS);
        // Two blocks have 128 registers for each warp, and a dynamic kernel's producer holds the shape
        // of its cluster.
        let needs_room = match groups {
            1 => Self::FITS_TWICE && L::TILE[1] > 64,
            _ => L::CLUSTER.is_none(),
        };
        if needs_room { roles.roomy_producers() } else { roles }
    };
    pub(super) const SHARED_BYTES: u32 = SHARED_BYTES[Self::FITS_TWICE as usize];
    pub(super) const DESCRIPTION: Description = {
        assert!(
            Self::TEAM_WARPS > 0
                && Self::TEAM_WARPS.is_multiple_of(WARPS_PER_GROUP)
                && L::TILE[1].is_multiple_of(Self::OF_WARP[1]),
            "a tile is the sums of whole warpgroups"
        );
        assert!(
            matches!(M::OP_CLASS, OpClass::Wgmma)
                || TEAMS == 1 && !W::HAS_STORE_WARP && !W::SCALES_OUTPUT,
            "`ByWarps` goes with `Cooperative`, and with `Staged` or `SlicedReduce`"
        );
        assert!(
            L::WARPS > 0 && L::WARPS + TEAMS as u32 <= 4,
            "a load has 1 or 2 warps, or 3 beside one team"
        );
        assert!(2 <= STAGES && STAGES <= 32, "a pipeline has 2 to 32 stages");
        assert!(size_of::<L::Stage>().is_multiple_of(1024), "a stage is a multiple of 1024 bytes");
        assert!(
            !L::IS_GATED || !S::CUTS_TILES && !W::REDUCES_IN_CLUSTER,
            "a gate needs whole sums: take `WholeTiles` and `TmaStore`"
        );
        assert!(
            matches!(
                (L::RAGGED, S::RAGGED),
                (None, None)
                    | (Some(Ragged::Rows), Some(Ragged::Rows))
                    | (Some(Ragged::K), Some(Ragged::K))
            ) && (S::RAGGED.is_none() || !W::REDUCES_IN_CLUSTER && !W::SCALES_OUTPUT),
            "`RaggedTma` goes with `RaggedRows`, `RaggedKTma` with `RaggedK`, and either with `TmaStore`"
        );
        assert!(
            !S::COVERAGE.has_triangle() || W::KEEPS_TO_TRIANGLE,
            "a triangle needs a writer such as `Staged`"
        );
        assert!(
            W::ADDS_SLICES == (M::K_SLICES > 1),
            "a math in slices and `SlicedReduce` go together"
        );
        match (L::CLUSTER, M::COLUMN_STEP) {
            (Some(blocks), None) => Self::fixed(blocks),
            (None, Some(step)) => Self::dynamic(step),
            _ => panic!("a `Dynamic` load and a math such as `DynamicWgmma` go together"),
        }
    };

    const fn fixed(blocks: u32) -> Description {
        let left = Self::SHARED_BYTES.saturating_sub(Self::STAGES_BYTES + Self::BARRIERS_BYTES);
        let staging_bytes = if TEAMS == 1 { left } else { left / TEAMS as u32 / 1024 * 1024 };
        assert!(
            staging_bytes >= Self::PARTS.team_rows * 128,
            "the stages must fit 227 KiB of shared memory, and leave 128 bytes for each row of a tile: \
             use fewer, or a smaller tile"
        );
        Description { cluster: ClusterShape::new([blocks, 1], 1), staging_bytes, ..Self::PARTS }
    }

    /// At its widest.
    const fn dynamic(step: u32) -> Description {
        assert!(
            TEAMS == 1 || !W::REDUCES_IN_CLUSTER,
            "only a cooperative kernel reduces in a cluster"
        );
        assert!(Self::PARTS.stacked == 1, "a dynamic kernel takes a math with one accumulator");
        assert!(!S::CUTS_TILES, "a dynamic kernel takes a scheduler such as `WholeTiles`");
        assert!(
            S::IS_ROUND_ROBIN || !W::REDUCES_IN_CLUSTER,
            "a kernel that reduces in a cluster takes a scheduler such as `WholeTiles`"
        );
        let step = if Self::PARTS.has_ragged_rows() { BOX_ROWS } else { step };
        let limits = Limits {
            columns: [step, L::TILE[1]],
            stages: STAGES as u32,
            reduces_in_cluster: W::REDUCES_IN_CLUSTER,
            barrier_bytes: Self::BARRIERS_BYTES,
        };
        let kernel = Description { limits: Some(limits), writes_columns: true, ..Self::PARTS };
        let widest = Tiling::new(L::TILE[1], [1, 1]).stages(4);
        // If the stages cannot hold the sums of its pieces, this fails now, and not a plan.
        _ = kernel.tiled(widest, Major::K, 2);
        kernel.tiled(widest, Major::Mn, 1)
    }

    /// All that does not depend on the tiling.
    const PARTS: Description = Description {
        is_sparse: L::IS_SPARSE,
        is_quantised: L::IS_QUANTISED,
        is_gated: L::IS_GATED,
        scaling: M::SCALING,
        scales_output: W::SCALES_OUTPUT,
        has_zero_points: M::HAS_ZERO_POINTS,
        ragged: S::RAGGED,
        gathers: L::GATHERS,
        has_fast_accumulation: M::HAS_FAST_ACCUMULATION,
        bit_ops: M::BIT_OPS,
        stages: STAGES as u32,
        stage_bytes: size_of::<L::Stage>() as u32,
        blocks_per_sm: if Self::FITS_TWICE { 2 } else { 1 },
        // Where the operands differ in form, either may have to come first.
        writes_columns: L::IS_SPARSE
            || L::IS_QUANTISED
            || L::TILE[1] < 64
            || L::TILE[0] < 64
            || matches!(L::LOADING, [Loading::TmaAcrossK, Loading::TmaAlongK]),
        teams: TEAMS as u32,
        team_rows: L::TILE[0] / SHARING / Self::STACKED,
        stacked: Self::STACKED,
        staging_bytes: 0,
        stores_by_tma: W::HAS_STORE_WARP,
        cuts_tiles: S::CUTS_TILES,
        writes_every_tile: S::GIVES_EVERY_TILE,
        coverage: S::COVERAGE,
        k_slices: M::K_SLICES,
        ..Description::plain(L::ELEMENT, M::OP_CLASS, L::TILE, L::LOADING, Self::SHARED_BYTES)
    };

    pub(super) fn prepare<E: EpilogueOf<SumOf<L, M>>>(
        launch: &Preparation,
        destination: &Destination<E>,
    ) -> ParamsOf<L, M, S, W, E> {
        Params {
            geometry: [Geometry::of(launch.kernel)],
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
