//! Hopper's main loop: one thread feeds a pipeline with TMA, and warpgroups drain it with wgmma.

use super::{MainLoop, SHARED_MEMORY_LIMIT};
use crate::{
    Description, OpClass, Params,
    description::Loading,
    params::Operand,
    pipeline::{Consumer, Producer, Ring},
    scheduler::Work,
    sealed::Sealed,
    writer::{EpilogueOf, HopperWriter, PATCH_ROWS, StagingRow, TmaOutput, moved},
};
use core::marker::PhantomData;
use falchion_arch::{
    Param, SharedPtr, Target, cluster, field, grid, mbarrier,
    mbarrier::Mbarrier,
    tma::{self, TensorMap},
    warp,
    warpgroup::{self, WARPGROUP_SIZE},
    wgmma::{self, Accumulator, Columns, Descriptor, Major, Width},
};
use falchion_epilogue::Position;
use falchion_numeric::{TypeTraits, bf16, half_t, tf32};

const WARPS_PER_GROUP: u32 = WARPGROUP_SIZE / warp::WARP_SIZE;

/// Warp-specialised TMA and wgmma, for operands of type `T` and tiles of `M` by `N`.
///
/// The first warpgroup produces, and each further one sums 64 rows of the tile. The `CLUSTER`
/// blocks of a cluster take tiles one below the other, so each loads a share of B for all.
#[derive(Debug)]
pub struct Wgmma<T, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32>(
    PhantomData<T>,
);

/// A type that the wgmma loop multiplies.
pub trait WgmmaElement: wgmma::Operand {
    /// Its type in memory, which is also the output that the writer is fastest for.
    type Stored: TmaOutput;
}

impl WgmmaElement for half_t {
    type Stored = Self;
}

impl WgmmaElement for bf16 {
    type Stored = Self;
}

impl WgmmaElement for tf32 {
    type Stored = f32;
}

type Row = [u8; Descriptor::ROW_BYTES as usize];

/// The operands of one step. In either major, 64 indices of m or n take 64 of these rows.
#[repr(C)]
struct Stage<const M: usize, const N: usize> {
    a: [Row; M],
    b: [Row; N],
}

/// The block's shared memory. Every tile in it starts at a multiple of 1024, as its swizzle needs.
#[repr(C)]
pub struct Storage<const M: usize, const N: usize, const STAGES: usize> {
    staging: [StagingRow<f32>; M],
    ring: Ring<Stage<M, N>, STAGES>,
}

impl<T, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32> Sealed
    for Wgmma<T, M, N, STAGES, CLUSTER>
{
}

impl<T: WgmmaElement, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32>
    MainLoop for Wgmma<T, M, N, STAGES, CLUSTER>
where
    Columns<N>: Width,
{
    type Sum = f32;
    type Shared = Storage<M, N, STAGES>;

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
        Description {
            operand: T::TYPE,
            op_class: OpClass::Wgmma,
            tile: [M as u32, N as u32, Self::STEP],
            stages: STAGES as u32,
            cluster: CLUSTER,
            loading: if Self::TAKES_EITHER_MAJOR { Loading::Tma } else { Loading::TmaAlongK },
            tma_output: Some(T::Stored::TYPE),
        }
    };
    const TARGET: Target = Target::Sm90a;
    const THREADS: u32 = WARPGROUP_SIZE + Self::CONSUMER_WARPS * warp::WARP_SIZE;
    const STARTS_EARLY: bool = true;

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<f32>>(
        params: Param<'_, Params<E>>,
        shared: SharedPtr<Self::Shared>,
        work: impl Iterator<Item = Work>,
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

        // 128 * 40 + 256 * 232 registers are what the 384 threads started with.
        if warp < WARPS_PER_GROUP {
            warpgroup::shrink_registers::<40>();
            if warp == 0 && warp::elect() {
                // SAFETY: one thread produces, for the same work as the consumers.
                unsafe { Self::produce(params, shared, work) };
            }
        } else {
            warpgroup::grow_registers::<232>();
            // SAFETY: these are the warps that the ring counts.
            unsafe { Self::consume(params, shared, work, warp - WARPS_PER_GROUP) };
        }
    }
}

impl<T: WgmmaElement, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32>
    Wgmma<T, M, N, STAGES, CLUSTER>
where
    Columns<N>: Width,
{
    /// The elements of k in one step.
    const STEP: u32 = Descriptor::ROW_BYTES / size_of::<T>() as u32;
    const TAKES_EITHER_MAJOR: bool = size_of::<T>() == 2;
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
    unsafe fn produce<E: EpilogueOf<f32>>(
        params: Param<'_, Params<E>>,
        shared: SharedPtr<Storage<M, N, STAGES>>,
        work: impl Iterator<Item = Work>,
    ) {
        let a = Source { map: field!(params, Params<E>, a_map), operand: params.a, blocks: 1 };
        let b =
            Source { map: field!(params, Params<E>, b_map), operand: params.b, blocks: CLUSTER };
        let share = Self::rank() * Self::SHARE_OF_B;
        // SAFETY: the caller's promise.
        let mut pipeline = unsafe { Producer::new(field!(shared, Storage<M, N, STAGES>, ring)) };
        for work in work {
            let Position { batch, row, column, .. } = Self::origin(&work);
            for step in work.steps {
                let k = step * Self::STEP;
                let (stage, full) = pipeline.wait_empty();
                let a_rows = field!(stage, Stage<M, N>, a).at(0);
                let b_rows = field!(stage, Stage<M, N>, b).at(share);
                // SAFETY: the stage is free in every block, and the cluster's shares fill it.
                unsafe {
                    a.load(a_rows, M as u32, [k, row, batch], full);
                    b.load(b_rows, Self::SHARE_OF_B, [k, column + share, batch], full);
                }
            }
        }
        if CLUSTER > 1 {
            pipeline.drain();
        }
    }

    #[inline(always)]
    unsafe fn consume<E: EpilogueOf<f32>>(
        params: Param<'_, Params<E>>,
        shared: SharedPtr<Storage<M, N, STAGES>>,
        work: impl Iterator<Item = Work>,
        warp: u32,
    ) {
        let (warp_row, group_row) = (warp * PATCH_ROWS, warp / WARPS_PER_GROUP * wgmma::ROWS);
        let staging = field!(shared, Storage<M, N, STAGES>, staging).at(warp_row).cast();
        // SAFETY: the caller's promise; and these staging rows are this warp's alone.
        let (mut pipeline, mut writer) = unsafe {
            let ring = field!(shared, Storage<M, N, STAGES>, ring);
            (Consumer::new(ring), HopperWriter::<T::Stored, E>::new(params, staging))
        };
        let mut sums = Accumulator::zero();
        for work in work {
            let (origin, steps) =
                (moved(Self::origin(&work), warp_row, 0), work.steps.end - work.steps.start);
            writer.prefetch_inputs(origin, N as u32);
            // The majors are part of the instruction. A copy of the short loop for each pair
            // costs far less than a kernel for each.
            let mut sum_as = |majors| Self::sum(&mut pipeline, &mut sums, group_row, steps, majors);
            match (params.a.major, params.b.major) {
                // Then no tile has any, and the sums stay zero.
                _ if steps == 0 => {}
                _ if !Self::TAKES_EITHER_MAJOR => sum_as([Major::K, Major::K]),
                (Major::K, Major::K) => sum_as([Major::K, Major::K]),
                (Major::K, Major::Mn) => sum_as([Major::K, Major::Mn]),
                (Major::Mn, Major::K) => sum_as([Major::Mn, Major::K]),
                (Major::Mn, Major::Mn) => sum_as([Major::Mn, Major::Mn]),
            }
            writer.write(origin, sums.registers());
        }
        writer.finish();
    }

    /// Replaces `sums` by the product of the next `steps` stages, of which there is at least one.
    #[inline(always)]
    fn sum(
        pipeline: &mut Consumer<Stage<M, N>, STAGES, CLUSTER>,
        sums: &mut Accumulator<Columns<N>>,
        first_row: u32,
        steps: u32,
        [major_a, major_b]: [Major; 2],
    ) {
        let mut flight = sums.begin();
        for step in 0..steps {
            let stage = pipeline.wait_full();
            let a = Descriptor::new(field!(stage, Stage<M, N>, a).at(first_row), major_a);
            let b = Descriptor::new(field!(stage, Stage<M, N>, b), major_b);
            // SAFETY: the stage is full, and is held until a wait has covered this group.
            unsafe { flight.multiply::<T>(a, b, Descriptor::SLICES, step > 0) };
            // Leaving this step's group in flight keeps the tensor cores busy across the loop.
            flight.wait::<1>();
            if step > 0 {
                // SAFETY: the wait covered the group that read the previous stage.
                unsafe { pipeline.release() };
            }
        }
        flight.finish();
        // SAFETY: every group is over, and the last stage is still held.
        unsafe { pipeline.release() };
    }
}

/// An operand in global memory, and how many blocks receive each copy from it.
struct Source<'a> {
    map: Param<'a, TensorMap>,
    operand: Operand,
    blocks: u32,
}

impl Source<'_> {
    /// Starts loading one step of `count` indices of m or n, from `first` on.
    ///
    /// # Safety
    /// As for [`tma::multicast`].
    #[inline(always)]
    #[track_caller]
    unsafe fn load(
        &self,
        rows: SharedPtr<Row>,
        count: u32,
        [k, first, batch]: [u32; 3],
        full: SharedPtr<Mbarrier>,
    ) {
        let batch = if self.operand.batch_stride == 0 { 0 } else { batch };
        // SAFETY: the caller's promise.
        let copy = |rows: SharedPtr<Row>, at| unsafe {
            match self.blocks {
                1 => tma::load(rows, self.map, at, full),
                blocks => tma::multicast(rows, self.map, at, full, (1 << blocks) - 1),
            }
        };
        match self.operand.major {
            Major::K => copy(rows, [k, first, batch]),
            // A swizzled row holds only 64 elements, so this major takes a copy for each slab.
            Major::Mn => (0..count / Descriptor::SLAB_ROWS).for_each(|slab| {
                let offset = slab * Descriptor::SLAB_ROWS;
                copy(rows.byte_add(offset * Descriptor::ROW_BYTES), [first + offset, k, batch]);
            }),
        }
    }
}
