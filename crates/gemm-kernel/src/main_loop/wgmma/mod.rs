//! Hopper's main loop: one thread feeds a pipeline with TMA, and warpgroups drain it with wgmma.

mod bit_counts;
mod consumer;
mod math;
mod source;
mod summing;

pub use bit_counts::BitCounts;
pub use math::{Fast, Sparse, WgmmaMath};

use super::{MainLoop, SHARED_MEMORY_LIMIT};
use crate::{
    BitOp, Description, OpClass, Params,
    description::Loading,
    operand_type::packing,
    pipeline::{Producer, Ring},
    scheduler::Work,
    sealed::Sealed,
    sparse::Format,
    writer::{EpilogueOf, PATCH_ROWS, StagingRow, Style, Styled},
};
use core::marker::PhantomData;
use falchion_arch::{
    Param, SharedPtr, Target, cluster, field, grid, mbarrier, tma, warp,
    warpgroup::{self, WARPGROUP_SIZE},
    wgmma::{Columns, Descriptor, Operand, Width},
};
use falchion_epilogue::Position;
use falchion_numeric::{ElementType, TypeTraits};
use math::WgmmaElement;
use source::Source;
use summing::{PART, promotes};

const WARPS_PER_GROUP: u32 = WARPGROUP_SIZE / warp::WARP_SIZE;

/// Warp-specialised TMA and wgmma, for operands of type `T` and tiles of `M` by `N`.
///
/// The first warpgroup produces, and each further one sums 64 rows of the tile. The `CLUSTER`
/// blocks of a cluster take tiles one below the other, so each loads a share of B for all.
#[derive(Debug)]
pub struct Wgmma<T, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32>(
    PhantomData<T>,
);

type SumOf<T> = <<T as WgmmaMath>::Element as Operand>::Sum;

type Row = [u8; Descriptor::ROW_BYTES as usize];

/// The operands of one step. In either major, 64 indices of m or n take 64 of these rows.
#[repr(C)]
struct Stage<T: WgmmaMath, const M: usize, const N: usize> {
    a: [T::RowOfA; M],
    b: [Row; N],
}

/// The block's shared memory. Every tile in it starts at a multiple of 1024, as its swizzle needs.
#[repr(C)]
pub struct Storage<T: WgmmaMath, const M: usize, const N: usize, const STAGES: usize> {
    staging: [StagingRow<SumOf<T>>; M],
    ring: Ring<Stage<T, M, N>, STAGES>,
}

impl<T, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32> Sealed
    for Wgmma<T, M, N, STAGES, CLUSTER>
{
}

impl<T: WgmmaMath, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32> Styled
    for Wgmma<T, M, N, STAGES, CLUSTER>
where
    Columns<N>: Width,
{
    const STYLE: Style = Style {
        columns: N as u32,
        plain_type: T::Element::PLAIN_OUTPUT,
        may_be_by_columns: T::IS_SPARSE,
        spare_registers: match (T::IS_SPARSE, T::Element::PLAIN_OUTPUT) {
            _ if promotes::<T>() => 0,
            (true, ElementType::S32) => 0,
            (true, _) => 32,
            (false, ElementType::S32) => 48,
            (false, _) => 64,
        },
    };
}

impl<T: WgmmaMath, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32> MainLoop
    for Wgmma<T, M, N, STAGES, CLUSTER>
where
    Columns<N>: Width,
{
    type Sum = SumOf<T>;
    type Shared = Storage<T, M, N, STAGES>;

    const DESCRIPTION: Description = {
        assert!(M == 128, "a wgmma tile has 128 rows");
        assert!(STAGES >= 2, "a pipeline has at least 2 stages");
        assert!(CLUSTER == 1 || CLUSTER == 2, "a cluster has 1 or 2 blocks");
        assert!(
            Self::SHARE_OF_B.is_multiple_of(Descriptor::SLAB_ROWS),
            "each block of a cluster loads a multiple of 64 of the tile's columns"
        );
        assert!(
            size_of::<Self::Shared>() <= SHARED_MEMORY_LIMIT,
            "the stages must fit 227 KiB of shared memory: use fewer, or a smaller tile"
        );
        assert!(
            !promotes::<T>() || N.is_multiple_of(PART),
            "a tile of 8-bit floats has 128 or 256 columns, unless their sums are `Fast`"
        );
        Description {
            operand: T::Element::TYPE,
            is_sparse: T::IS_SPARSE,
            has_fast_accumulation: T::IS_FAST,
            bit_ops: if Self::HAS_BITS { &[BitOp::Xor, BitOp::And, BitOp::SignDot] } else { &[] },
            op_class: OpClass::Wgmma,
            tile: [M as u32, N as u32, Self::STEP * packing(T::Element::TYPE)],
            stages: STAGES as u32,
            cluster: CLUSTER,
            loading: if Self::TAKES_EITHER_MAJOR { Loading::Tma } else { Loading::TmaAlongK },
            tma_output: Some(T::Element::PLAIN_OUTPUT),
        }
    };
    const TARGET: Target = Target::Sm90a;
    const THREADS: u32 = WARPGROUP_SIZE + Self::CONSUMER_WARPS * warp::WARP_SIZE;
    const STARTS_EARLY: bool = true;

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<SumOf<T>>, W: Iterator<Item = Work>>(
        params: Param<'_, Params<E>>,
        shared: SharedPtr<Self::Shared>,
        work: impl Fn() -> W,
    ) {
        let warp = warp::index();
        if warp == 0 && warp::elect() {
            if params.tiling.steps > 0 {
                tma::prefetch_map(field!(params, Params<E>, a_map));
                tma::prefetch_map(field!(params, Params<E>, b_map));
            }
            // SAFETY: one thread does this, and publishes it below.
            unsafe {
                Ring::init(field!(shared, Self::Shared, ring), CLUSTER * Self::CONSUMER_WARPS)
            };
        }
        mbarrier::publish_to_cluster();
        grid::wait_for_previous();
        grid::let_next_start();

        // 128 * 24 + 256 * 240 registers are what the 384 threads started with.
        if warp < WARPS_PER_GROUP {
            warpgroup::shrink_registers::<24>();
            if warp == 0 && warp::elect() {
                // SAFETY: one thread produces, for the same work as the consumers.
                unsafe { Self::produce(params, shared, work()) };
            }
        } else {
            warpgroup::grow_registers::<240>();
            // SAFETY: these are the warps that the ring counts.
            unsafe { Self::consume(params, shared, work(), warp - WARPS_PER_GROUP) };
        }
    }
}

impl<T: WgmmaMath, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32>
    Wgmma<T, M, N, STAGES, CLUSTER>
where
    Columns<N>: Width,
{
    /// The elements of k in one step, or its bytes if they are packed.
    const STEP: u32 = Descriptor::ROW_BYTES / size_of::<T::Element>() as u32;
    const TAKES_EITHER_MAJOR: bool = size_of::<T::Element>() == 2;
    const HAS_BITS: bool = matches!(T::Element::TYPE, ElementType::B1);
    const CONSUMER_WARPS: u32 = M as u32 / PATCH_ROWS;
    const SHARE_OF_B: u32 = N as u32 / CLUSTER;

    #[inline(always)]
    fn rank() -> u32 {
        if CLUSTER == 1 { 0 } else { cluster::rank() }
    }

    /// The first element of this block's part of a cluster's tile.
    #[inline(always)]
    fn origin(work: &Work) -> Position {
        let row = (work.row * CLUSTER + Self::rank()) * M as u32;
        Position::new(work.batch, row, work.column * N as u32)
    }

    #[inline(always)]
    unsafe fn produce<E: EpilogueOf<SumOf<T>>>(
        params: Param<'_, Params<E>>,
        shared: SharedPtr<Storage<T, M, N, STAGES>>,
        work: impl Iterator<Item = Work>,
    ) {
        let a = Source { map: field!(params, Params<E>, a_map), operand: params.a, blocks: 1 };
        let b =
            Source { map: field!(params, Params<E>, b_map), operand: params.b, blocks: CLUSTER };
        let share = Self::rank() * Self::SHARE_OF_B;
        // SAFETY: the caller's promise.
        let mut pipeline = unsafe { Producer::new(field!(shared, Storage<T, M, N, STAGES>, ring)) };
        for work in work {
            let Position { batch, row, column, .. } = Self::origin(&work);
            for step in work.steps {
                let k = step * Self::STEP;
                let (stage, full) = pipeline.wait_empty();
                let a_rows = field!(stage, Stage<T, M, N>, a).at(0);
                let b_rows = field!(stage, Stage<T, M, N>, b).at(share);
                // SAFETY: the stage is free in every block, and the cluster's shares fill it.
                unsafe {
                    if T::IS_SPARSE {
                        a.load_sparse(a_rows, Format::of::<T::Element>(), [step, row, batch], full);
                    } else {
                        a.load(a_rows.cast(), M as u32, [k, row, batch], full);
                    }
                    b.load(b_rows, Self::SHARE_OF_B, [k, column + share, batch], full);
                }
            }
        }
        if CLUSTER > 1 {
            pipeline.drain();
        }
    }
}
