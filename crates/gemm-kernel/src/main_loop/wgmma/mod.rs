//! Hopper's main loop: one thread feeds a pipeline with TMA, and warpgroups drain it with wgmma.

mod bit_counts;
mod consumer;
mod math;
mod producer;
mod source;
mod summing;

pub use bit_counts::BitCounts;
pub(crate) use bit_counts::xor_from_and;
pub use math::{Fast, Sparse, WgmmaMath};

use super::{MainLoop, SHARED_MEMORY_LIMIT};
use crate::{
    BitOp, Description, OpClass, Params,
    description::Loading,
    operand_type::packing,
    pipeline::Ring,
    scheduler::Work,
    sealed::Sealed,
    writer::{EpilogueOf, PATCH_ROWS, Style, Styled, moved},
};
use core::marker::PhantomData;
use falchion_arch::{
    Param, SharedPtr, Target, cluster, field, grid, mbarrier, warp,
    warpgroup::{self, WARPGROUP_SIZE},
    wgmma::{Columns, Descriptor, Operand, Width},
};
use falchion_epilogue::{Epilogue, Position};
use falchion_numeric::{ElementType, TypeTraits};
use math::WgmmaElement;
use summing::{PART, promotes};

const WARPS_PER_GROUP: u32 = WARPGROUP_SIZE / warp::WARP_SIZE;

/// Warp-specialised TMA and wgmma, for operands of type `T` and tiles of `M` by `N`.
///
/// One thread produces, and a warpgroup sums each 64 rows of the tile. The `CLUSTER` blocks of a
/// cluster take tiles one below the other, so each loads a share of B for all.
///
/// Two blocks of 64 rows fit a multiprocessor if each has at most 113 KiB of shared memory. Then the
/// next kernel on the stream is ready before this one ends.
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
    staging: [T::StagingRow; M],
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
        rows: M as u32 * CLUSTER,
        columns: N as u32,
        plain_type: T::Element::PLAIN_OUTPUT,
        may_be_by_columns: T::IS_SPARSE || N < 64,
        staging_columns: (size_of::<T::StagingRow>() / size_of::<SumOf<T>>()) as u32,
        spare_registers: match (T::IS_SPARSE, T::Element::PLAIN_OUTPUT) {
            _ if promotes::<T>() || M != 128 => 0,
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
        assert!(matches!(M, 64 | 128 | 192), "a wgmma tile has 64, 128 or 192 rows");
        assert!(M == 128 || N <= 128, "a wgmma tile of 64 or 192 rows has at most 128 columns");
        assert!(M == 128 || !T::IS_SPARSE, "a sparse wgmma tile has 128 rows");
        assert!(STAGES >= 2, "a pipeline has at least 2 stages");
        assert!(CLUSTER == 1 || CLUSTER == 2, "a cluster has 1 or 2 blocks");
        assert!(
            size_of::<Self::Shared>() <= SHARED_MEMORY_LIMIT,
            "the stages must fit 227 KiB of shared memory: use fewer, or a smaller tile"
        );
        assert!(
            !promotes::<T>() || N < PART || N.is_multiple_of(PART),
            "a tile of 8-bit floats has up to 128 columns or 256, unless their sums are `Fast`"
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
            blocks_per_sm: if Self::IS_LIGHT { 2 } else { 1 },
            writes_columns: Self::STYLE.may_be_by_columns,
            loading: [loading(Self::TAKES_EITHER_MAJOR[0]), loading(Self::TAKES_EITHER_MAJOR[1])],
            tma_output: Some(T::Element::PLAIN_OUTPUT),
        }
    };
    const TARGET: Target = Target::Sm90a;
    const THREADS: u32 = (Self::CONSUMER_WARPS + Self::OTHER_WARPS) * warp::WARP_SIZE;
    const STARTS_EARLY: bool = true;

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<SumOf<T>>, W: Iterator<Item = Work> + Clone>(
        params: Param<'_, Params<E>>,
        shared: SharedPtr<Self::Shared>,
        work: impl Fn() -> W,
    ) {
        // A warpgroup starts at a multiple of four warps.
        let (producer, first_consumer) =
            if M == 64 { (Self::CONSUMER_WARPS, 0) } else { (0, Self::OTHER_WARPS) };
        let (warp, ring) = (warp::index(), field!(shared, Self::Shared, ring));
        if warp == producer && warp::elect() {
            // SAFETY: one thread does this, and publishes it below.
            unsafe { Ring::init(ring, CLUSTER * Self::CONSUMER_WARPS) };
            if E::IS_STOCK {
                Ring::accept_leftovers(ring);
            }
        }
        if warp == first_consumer && params.tiling.steps > 0 && warp::elect() {
            Self::prefetch_maps(params);
        }
        // Memory is idle by now, so this does not wait even for the barriers.
        if let Some(warp) = warp.checked_sub(first_consumer).filter(|&it| it < Self::CONSUMER_WARPS)
        {
            let [of_a, of_b] = &params.get().ahead;
            // SAFETY: the caller's promise.
            unsafe {
                of_a.prefetch(warp, Self::CONSUMER_WARPS);
                of_b.prefetch(warp, Self::CONSUMER_WARPS);
            }
        }
        mbarrier::publish_to_cluster();

        // Threads start with 168 registers each for 128 rows, and with 128 for 192. Only the widest
        // tiles need the producer to give away all that it can.
        if (producer..producer + Self::OTHER_WARPS).contains(&warp) {
            match (M, N) {
                (128, 224..) => warpgroup::shrink_registers::<24>(),
                (128, _) => warpgroup::shrink_registers::<40>(),
                (192, _) => warpgroup::shrink_registers::<32>(),
                _ => (),
            }
            if warp == producer && warp::elect() {
                // SAFETY: one thread produces, for the same work as the consumers.
                unsafe { Self::produce(params, shared, work()) };
            }
        } else {
            match (M, N) {
                (128, 224..) => warpgroup::grow_registers::<240>(),
                (128, _) => warpgroup::grow_registers::<232>(),
                (192, _) => warpgroup::grow_registers::<160>(),
                _ => (),
            }
            // SAFETY: the caller's promise; and these are the warps that the ring counts.
            unsafe {
                grid::wait_for_previous();
                if !Self::IS_LIGHT {
                    grid::let_next_start();
                }
                Self::consume(params, shared, work(), warp - first_consumer);
            }
        }
    }
}

const fn loading(takes_either_major: bool) -> Loading {
    if takes_either_major { Loading::Tma } else { Loading::TmaAlongK }
}

impl<T: WgmmaMath, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32>
    Wgmma<T, M, N, STAGES, CLUSTER>
where
    Columns<N>: Width,
{
    /// The elements of k in one step, or its bytes if they are packed.
    const STEP: u32 = Descriptor::ROW_BYTES / size_of::<T::Element>() as u32;
    /// For A and for B. Along m or n, a block loads whole slabs.
    const TAKES_EITHER_MAJOR: [bool; 2] = {
        let has_16_bits = size_of::<T::Element>() == 2;
        [has_16_bits, has_16_bits && Self::SHARE_OF_B.is_multiple_of(Descriptor::SLAB_ROWS)]
    };
    const IS_LIGHT: bool = M == 64 && size_of::<Storage<T, M, N, STAGES>>() <= 113 << 10;
    const HAS_BITS: bool = matches!(T::Element::TYPE, ElementType::B1);
    const CONSUMER_WARPS: u32 = M as u32 / PATCH_ROWS;
    /// Only a whole warpgroup can give its registers away.
    const OTHER_WARPS: u32 = if M == 64 { 1 } else { WARPS_PER_GROUP };
    const SHARE_OF_B: u32 = N as u32 / CLUSTER;

    #[inline(always)]
    fn rank() -> u32 {
        if CLUSTER == 1 { 0 } else { cluster::rank() }
    }

    /// The first element of this block's part of a cluster's tile.
    #[inline(always)]
    fn origin<E: Epilogue>(params: Param<'_, Params<E>>, tile: u32) -> Position {
        let corner = params.tiling.corner(tile, [M as u32 * CLUSTER, N as u32]);
        moved(corner, Self::rank() * M as u32, 0)
    }
}
