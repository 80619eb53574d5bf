//! The skeleton for every GPU before Hopper, and for the types that wgmma lacks.

mod ring;

use super::Skeleton;
use crate::{
    accumulator::PATCH_ROWS,
    block_scaled::BLOCK,
    cluster_shape::ClusterShape,
    config::{Stages, Step, TileShape},
    description::{Described, Description, Loading},
    load::{AsyncCopy, GlobalOperand, Transfer},
    math::warp::{Variant, WarpMath, WarpSums},
    operand_type::packing,
    preparation::Preparation,
    ragged::Ragged,
    scheduler::{Persistent, Scheduler, Worker},
    tiling,
    value::EpilogueOf,
    writer::{Context, Destination, Staged, Writer, patches_per_warp},
};
use core::marker::PhantomData;
use falchion_arch::{
    Param, SharedPtr, Target, field, hint, thread,
    warp::{self, WARP_SIZE},
    wgmma::Major,
};
use falchion_epilogue::Epilogue;
use falchion_numeric::TypeTraits;
use falchion_tile::{Banking, TeamBarrier};
use ring::Ring;

/// All threads copy operands by transfer `X` into a ring of `Depth` [`Stages`], each a [`Step`] of a
/// [`TileShape`]. Each warp multiplies its part of the tile from there by math `W`, and then runs
/// writer `O`, whose staging takes the place of some stages.
#[derive(Debug)]
pub struct Multistage<W, Shape, K, Depth, X = AsyncCopy, S = Persistent, O = Staged>(
    PhantomData<(W, Shape, K, Depth, X, S, O)>,
);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Params<W, S, O> {
    operands: [GlobalOperand; 2],
    math: W,
    scheduler: S,
    writer: O,
}

impl<
    W,
    X,
    S,
    O,
    const M: usize,
    const N: usize,
    const K: usize,
    const SLICES: u32,
    const STAGES: usize,
> Described for Multistage<W, TileShape<M, N>, Step<K, SLICES>, Stages<STAGES>, X, S, O>
where
    W: WarpMath,
    X: Transfer,
    S: Scheduler,
    O: Writer<WarpSums<W>, Barriers = ()>,
{
    const DESCRIPTION: Description = {
        let (m, n, k) = (M as u32, N as u32, K as u32);
        assert!(
            M.is_power_of_two() && m >= W::ROWS,
            "a tile's rows are a power of two, of whole warps"
        );
        assert!(
            N.is_power_of_two() && n >= W::COLUMNS,
            "a tile's columns are a power of two, of whole warps"
        );
        assert!(
            SLICES.is_power_of_two() && Self::THREADS <= 256,
            "a tile has at most 8 warps, since each needs 255 registers"
        );
        assert!(
            K.is_power_of_two() && k >= 2 * W::DEPTH * SLICES,
            "a step is a power of two, of two or more slices for each warp"
        );
        assert!(O::ADDS_SLICES == (SLICES > 1), "a step in slices and `SlicedReduce` go together");
        assert!(
            SLICES == 1 || size_of::<W::Element>() >= 4,
            "only types of 32 bits or more are sliced"
        );
        assert!(
            !S::COVERAGE.has_triangle() || O::KEEPS_TO_TRIANGLE,
            "a triangle needs a writer such as `Staged`"
        );
        assert!(
            2 <= STAGES && STAGES <= X::MOST_STAGES,
            "there are 2 to 8 stages, and 2 without cp.async"
        );
        assert!(
            Self::SHARED_BYTES <= tiling::SHARED_BYTES[0],
            "the stages must fit 227 KiB of shared memory"
        );
        let padding = size_of::<W::Padding>() as u32 * if m < n { m } else { n };
        let lines = if W::BANKING.transposes() { k } else { if m < n { m } else { n } };
        let fits = match W::BANKING {
            Banking::Swizzled => true,
            Banking::Squares => k * size_of::<W::Element>() as u32 >= 128,
            Banking::Slabs => k <= lines,
            _ => padding >= 16 * lines && padding >= 16 * k,
        };
        assert!(fits, "the step is too deep for this tile, or too shallow for its math");
        assert!(
            X::IS_ALIGNED || size_of::<W::Element>() >= 4 && !W::BANKING.transposes(),
            "`UnalignedCopy` is for `Fma`, and for tensor cores on 32 bits or more"
        );
        assert!(
            !W::IS_SPARSE && !W::IS_QUANTISED || X::IS_ASYNC && K * size_of::<W::Element>() == 128,
            "a sparse or quantised step is 128 bytes of k, and needs cp.async"
        );
        assert!(W::SCALING.is_none() || k == BLOCK, "a block-scaled step is 128 of k");
        assert!(!O::HAS_STORE_WARP, "this skeleton has no store warp");
        let loading = match (W::BANKING.transposes(), W::OtherB::MAJOR) {
            _ if !X::IS_ALIGNED => Loading::Elements,
            (true, _) => Loading::UnitsOrElements,
            (false, Major::Mn) => Loading::Units,
            (false, Major::K) => Loading::UnitsAlongK,
        };
        assert!(S::RAGGED.is_none() || !O::SCALES_OUTPUT, "groups have no block-scaled output");
        // A unit cannot start or end with a group.
        let loading = match (S::RAGGED, loading) {
            (None, _) => [loading; 2],
            (Some(Ragged::Rows), Loading::Units | Loading::UnitsAlongK) => {
                [loading, Loading::UnitsAlongK]
            }
            (Some(Ragged::K), Loading::Units) if !W::IS_SPARSE && !W::IS_QUANTISED => {
                [Loading::UnitsAcrossK; 2]
            }
            _ => panic!(
                "ragged rows need tensor cores, and ragged k dense operands of 16 bits or more too"
            ),
        };
        let tile = [m, n, k * packing(W::Element::TYPE)];
        // Beside its sums a thread needs about a hundred registers, for the epilogue or for fragments.
        let most_threads = match W::SUM_REGISTERS {
            // Copies of single elements need some more.
            ..=32 if !X::IS_ALIGNED && size_of::<W::Element>() == 4 => 384,
            ..=32 => 512,
            _ if size_of::<W::Element>() < 4 => Self::THREADS,
            _ => 256,
        };
        let [by_registers, by_memory] =
            [most_threads / Self::THREADS, (228 << 10) / (Self::SHARED_BYTES + 1024)];
        Description {
            is_sparse: W::IS_SPARSE,
            is_quantised: W::IS_QUANTISED,
            scaling: W::SCALING,
            scales_output: O::SCALES_OUTPUT,
            has_zero_points: W::HAS_ZERO_POINTS,
            ragged: S::RAGGED,
            bit_ops: W::BIT_OPS,
            stages: STAGES as u32,
            stage_bytes: Ring::<W, M, N, K, SLICES, STAGES, X>::STAGE_BYTES,
            blocks_per_sm: if by_registers < by_memory { by_registers } else { by_memory },
            writes_columns: W::IS_SPARSE
                || W::IS_QUANTISED
                || matches!(S::RAGGED, Some(Ragged::Rows))
                || SLICES > 1 && M != N,
            cuts_tiles: S::CUTS_TILES,
            writes_every_tile: S::GIVES_EVERY_TILE,
            coverage: S::COVERAGE,
            k_slices: SLICES,
            is_tiny: Self::THREADS == WARP_SIZE,
            ..Description::plain(W::Element::TYPE, W::OP_CLASS, tile, loading, Self::SHARED_BYTES)
        }
    };
}

// SAFETY: its constants are the ring's, the staging lies within that, and only its parts touch global
// memory.
unsafe impl<
    W,
    X,
    S,
    O,
    const M: usize,
    const N: usize,
    const K: usize,
    const SLICES: u32,
    const STAGES: usize,
> Skeleton for Multistage<W, TileShape<M, N>, Step<K, SLICES>, Stages<STAGES>, X, S, O>
where
    W: WarpMath,
    X: Transfer,
    S: Scheduler,
    O: Writer<WarpSums<W>, Barriers = ()>,
{
    type Sum = W::Sum;
    type Params<E: Epilogue> = Params<W::Params, S::Params, O::Params<E>>;

    const TARGET: Target =
        if (W::TARGET as u32) < X::TARGET as u32 { X::TARGET } else { W::TARGET };
    const THREADS: u32 = Ring::<W, M, N, K, SLICES, STAGES, X>::THREADS;
    const SHARED_BYTES: u32 = Ring::<W, M, N, K, SLICES, STAGES, X>::STAGE_BYTES * STAGES as u32;
    const STARTS_EARLY: bool = X::STARTS_EARLY;

    fn prepare<E: EpilogueOf<W::Sum>>(
        launch: &Preparation,
        to: &Destination<E>,
    ) -> Self::Params<E> {
        let operands = [0, 1].map(|index| GlobalOperand::prepare(launch, index));
        Params {
            operands,
            math: W::prepare(launch),
            scheduler: S::prepare(launch),
            writer: O::prepare(launch, to),
        }
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<W::Sum>>(
        params: Param<'_, Self::Params<E>>,
        shared: SharedPtr<u8>,
    ) {
        // If the last stage has room for the staging, the others fill for the next tile meanwhile.
        let (fills_early, staging) = const {
            let rows = if O::ADDS_SLICES { W::ROWS } else { patches_per_warp::<E>() * PATCH_ROWS };
            let needed = Self::THREADS / WARP_SIZE * rows * W::COLUMNS * size_of::<W::Sum>() as u32;
            assert!(
                needed <= Self::SHARED_BYTES,
                "the stages must have room for 16 rows of each warp's sums, or if k is sliced for all"
            );
            let stage = Ring::<W, M, N, K, SLICES, STAGES, X>::STAGE_BYTES;
            if X::IS_ASYNC && needed <= stage {
                (true, Self::SHARED_BYTES - stage)
            } else {
                (false, 0)
            }
        };
        let context = Context {
            kernel: const { &Self::DESCRIPTION },
            target: Self::TARGET,
            staging: shared.byte_add(staging),
            staging_bytes: Self::SHARED_BYTES - staging,
            stages: shared,
            barriers: shared.cast(),
            team: TeamBarrier::Block,
        };
        let warp =
            if W::HOLDS_WARP_INDEX { warp::index() } else { thread::thread_idx_x() / WARP_SIZE };
        let writer = field!(params, Self::Params<E>, writer);
        let ring = Ring::<W, M, N, K, SLICES, STAGES, X>::new(
            &params.get().operands,
            &params.get().math,
            shared,
        );
        let worker = Worker {
            index: thread::block_idx_x(),
            count: thread::grid_dim_x(),
            tile: [M as u32, N as u32],
            starts_early: Self::STARTS_EARLY,
        };
        let scheduler = field!(params, Self::Params<E>, scheduler);
        let mut tile_ids = S::tile_ids(scheduler, worker);
        // Found afresh at each call, so that it takes no registers in the loop over k.
        let tile = |id: u32| {
            let id = hint::computed_here(id.into()) as u32;
            S::tile(scheduler, worker, id).of_block(worker.tile, ClusterShape::ONE)
        };
        // SAFETY: the whole block takes every step, and barriers part each use of a stage from the next.
        unsafe {
            let mut state = O::start(writer, context);
            if fills_early {
                tile_ids.clone().take(1).for_each(|first| ring.fill(&tile(first)));
            }
            while let Some(id) = tile_ids.next() {
                let mut sums = WarpSums(ring.sum(&tile(id), warp, fills_early));
                X::wait_for_all();
                thread::sync_threads();
                if fills_early {
                    tile_ids.clone().take(1).for_each(|next| ring.fill(&tile(next)));
                }
                O::write::<Self, E>(writer, context, &mut state, warp, &tile(id), &mut sums);
                // Otherwise a barrier comes before the staging's stage is filled: the writer's, or the first step's.
                if !fills_early && !O::ADDS_SLICES {
                    thread::sync_threads();
                }
            }
        }
    }
}
