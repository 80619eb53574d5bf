//! The main loop for every GPU before Hopper, and for the types that wgmma lacks: all threads copy
//! operands into a ring of stages, and each warp multiplies its part of the tile from there.

mod feed;
mod instruction;
mod mma_sparse;
mod mma_sync;
mod simt;
mod tile;
mod variant;
mod wmma;
mod wmma_bits;

pub use feed::{AsyncCopy, RegisterCopy, Transfer};
pub use mma_sparse::MmaSparse;
pub use mma_sync::MmaSync;
pub use simt::Simt;
pub use wmma::Wmma;
pub use wmma_bits::WmmaBits;

use super::{MainLoop, SHARED_MEMORY_LIMIT};
use crate::{
    BitOp, Description, OpClass, Params,
    description::Loading,
    operand_type::packing,
    scheduler::{Task, Work},
    sealed::Sealed,
    writer::{
        Abilities, EpilogueOf, Goal, PATCH_COLUMNS, PATCH_ROWS, Staging, StagingSlots, Sum, moved,
        write_patches,
    },
};
use bytemuck::Zeroable;
use core::marker::PhantomData;
use falchion_arch::{
    Param, SharedPtr, Target, field, hint, thread,
    warp::{self, WARP_SIZE},
    wgmma::Major,
};
use falchion_epilogue::Position;
use falchion_numeric::TypeTraits;
use feed::{Feed, Feeder, Held};
use tile::{Arrangement, Tile};
use variant::{Variant, with_variants};

/// How one warp multiplies its part of a tile, which is [`PATCH_COLUMNS`] wide.
#[doc(hidden)]
pub trait WarpMath: Sealed {
    /// The type that it multiplies. If that is packed, every k here counts bytes.
    type Element: TypeTraits;
    type Sum: Sum;
    /// A lane's part of the warp's sums.
    type Sums: Zeroable;
    /// A lane's part of one slice of A and B.
    type Fragments<A: Variant, B: Variant>: Zeroable;
    /// Room for the padding that its arrangement needs, for each row of a tile.
    type Padding;
    /// The variant of each operand that it takes beside the usual one.
    type OtherA: Variant;
    type OtherB: Variant;
    /// Room for a row of A in a step of `K`.
    type RowOfA<const K: usize>;
    type FeedOfA<X: Transfer>: Feeder;

    const OP_CLASS: OpClass;
    const TARGET: Target;
    const BIT_OPS: &[BitOp] = &[];
    const IS_SPARSE: bool = false;
    const ARRANGEMENT: Arrangement;
    /// The rows of the warp's part.
    const ROWS: u32;
    /// The k of one slice.
    const DEPTH: u32;
    /// Whether there are registers to load a slice while the one before it is multiplied.
    const LOADS_AHEAD: bool = true;
    /// The most slices that a step's copies are spread over. A bunch of copies stalls the warp, but
    /// each bunch also costs three idle instructions on Hopper; the balance is found by timing.
    const COPY_SLICES: u32 = u32::MAX;
    /// The same where m and n are the contiguous axes, which may take far fewer copies.
    const COPY_SLICES_ALONG_MN: u32 = Self::COPY_SLICES;
    /// Whether `stage` can place each sum where it is told to.
    const SWIZZLES_STAGING: bool = true;

    /// Loads the slice at `k`, from tiles that start at the warp's first row and column. It may
    /// keep a part of the `last` one.
    ///
    /// # Safety
    /// The whole warp calls it, and the slice has landed.
    unsafe fn load<A: Variant, B: Variant>(
        a: Tile,
        b: Tile,
        k: u32,
        last: &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B>;

    fn multiply<A: Variant, B: Variant>(fragments: &Self::Fragments<A, B>, sums: &mut Self::Sums);

    /// Stores 16 rows of the sums, the `patch`-th such.
    ///
    /// # Safety
    /// The whole warp calls it, and the staging is free.
    unsafe fn stage(sums: &Self::Sums, patch: usize, staging: StagingSlots<Self::Sum>);
}

/// Tiles of `M` by `N`, multiplied by warps of math `W` in steps of `K`, with `STAGES` steps in
/// shared memory, which they reach by transfer `X`. For types of less than a byte `K` counts bytes.
#[derive(Debug)]
pub struct Multistage<
    W,
    const M: usize,
    const N: usize,
    const K: usize,
    const STAGES: usize,
    X = AsyncCopy,
>(PhantomData<(W, X)>);

#[repr(C, align(128))]
struct TileStorage<W: WarpMath, Row, const EXTENT: usize> {
    rows: [Row; EXTENT],
    padding: [W::Padding; EXTENT],
}

/// The operands of one step.
#[repr(C)]
pub struct Stage<W: WarpMath, const M: usize, const N: usize, const K: usize> {
    a: TileStorage<W, W::RowOfA<K>, M>,
    b: TileStorage<W, [W::Element; K], N>,
}

impl<W, const M: usize, const N: usize, const K: usize, const STAGES: usize, X> Sealed
    for Multistage<W, M, N, K, STAGES, X>
{
}

impl<W: WarpMath, const M: usize, const N: usize, const K: usize, const STAGES: usize, X: Transfer>
    MainLoop for Multistage<W, M, N, K, STAGES, X>
{
    type Sum = W::Sum;
    /// Once a tile is summed, its writer's staging takes the place of some stages.
    type Shared = [Stage<W, M, N, K>; STAGES];

    const DESCRIPTION: Description = {
        let (m, n, k) = (M as u32, N as u32, K as u32);
        assert!(
            M.is_power_of_two() && m >= W::ROWS,
            "a tile's rows are a power of two, of whole warps"
        );
        assert!(
            N.is_power_of_two() && n >= PATCH_COLUMNS,
            "a tile's columns are a power of two, from 64"
        );
        assert!(Self::THREADS <= 256, "a tile has at most 8 warps, since each needs 255 registers");
        assert!(
            K.is_power_of_two() && k >= 2 * W::DEPTH,
            "a step is a power of two, of two or more slices"
        );
        assert!(
            2 <= STAGES && STAGES <= X::MOST_STAGES,
            "there are 2 to 8 stages, and 2 without cp.async"
        );
        let (shared, warps) = (size_of::<Self::Shared>(), (Self::THREADS / WARP_SIZE) as usize);
        assert!(shared <= SHARED_MEMORY_LIMIT, "the stages must fit 227 KiB of shared memory");
        assert!(
            shared >= warps * size_of::<Staging<W::Sum>>(),
            "the stages must have room for 16 rows of each warp's sums"
        );
        let padding = size_of::<W::Padding>() as u32 * if m < n { m } else { n };
        let lines = if W::ARRANGEMENT.transposes() { k } else { if m < n { m } else { n } };
        let fits = match W::ARRANGEMENT {
            Arrangement::Swizzled => true,
            Arrangement::Slabs => k <= lines,
            _ => padding >= 16 * lines && padding >= 16 * k,
        };
        assert!(fits, "the step is too deep for this tile");
        assert!(
            !W::IS_SPARSE || X::IS_ASYNC && K * size_of::<W::Element>() == 128,
            "a sparse step is 128 bytes of k, and needs cp.async"
        );
        Description {
            operand: W::Element::TYPE,
            is_sparse: W::IS_SPARSE,
            has_fast_accumulation: false,
            bit_ops: W::BIT_OPS,
            op_class: W::OP_CLASS,
            tile: [m, n, k * packing(W::Element::TYPE)],
            stages: STAGES as u32,
            cluster: 1,
            blocks_per_sm: 1,
            writes_columns: W::IS_SPARSE,
            loading: [if W::ARRANGEMENT.transposes() {
                Loading::UnitsOrElements
            } else if matches!(W::OtherB::MAJOR, Major::Mn) {
                Loading::Units
            } else {
                Loading::UnitsAlongK
            }; 2],
            tma_output: None,
        }
    };
    const TARGET: Target = if matches!(W::TARGET, Target::Sm75) { X::TARGET } else { W::TARGET };
    const THREADS: u32 = M as u32 / W::ROWS * (N as u32 / PATCH_COLUMNS) * WARP_SIZE;
    const STARTS_EARLY: bool = false;

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<W::Sum>, I: Iterator<Item = Work> + Clone>(
        params: Param<'_, Params<E>>,
        shared: SharedPtr<Self::Shared>,
        work: impl Fn() -> I,
    ) {
        let warp = warp::index();
        let across = N as u32 / PATCH_COLUMNS;
        let corner = (warp / across * W::ROWS, warp % across * PATCH_COLUMNS);
        let staging = shared.at(if Self::FILLS_EARLY { STAGES as u32 - 1 } else { 0 });
        let staging = staging.cast::<[Staging<W::Sum>; 8]>().at(warp);
        let staging = StagingSlots::new(staging, W::SWIZZLES_STAGING);
        let (output, params) = (field!(params, Params<E>, output), params.get());
        // SAFETY: the caller's promise; and barriers part each use of the stages from the next.
        unsafe {
            if Self::FILLS_EARLY {
                work().take(1).for_each(|first| Self::fill(params, shared, first));
            }
            let mut all = work();
            while let Some(work) = all.next() {
                let Task { tile, steps, .. } = params.tiling.task(work);
                let origin = params.tiling.corner(tile, Self::ABILITIES.tile);
                let sums =
                    with_variants!(W, params, Self::sum(params, shared, origin, steps, corner));
                X::wait_for_all();
                thread::sync_threads();
                if Self::FILLS_EARLY {
                    all.clone().take(1).for_each(|next| Self::fill(params, shared, next));
                }
                // Found again, so that it takes no registers in the loop over k.
                let work = Work(hint::computed_here(work.0.into()) as u32);
                let Task { tile, slot, .. } = params.tiling.task(work);
                let origin = params.tiling.corner(tile, Self::ABILITIES.tile);
                let goal = Goal::new(moved(origin, corner.0, corner.1), slot);
                let (patches, offset_of) =
                    ((goal, W::ROWS / PATCH_ROWS), |it| (it * PATCH_ROWS, 0));
                let stage = |patch| W::stage(&sums, patch, staging);
                write_patches(output, staging, Self::ABILITIES, patches, offset_of, stage);
                // Otherwise the first step's barrier comes before the staging's stage is filled.
                if !Self::FILLS_EARLY {
                    thread::sync_threads();
                }
            }
        }
    }
}

impl<W: WarpMath, const M: usize, const N: usize, const K: usize, const STAGES: usize, X: Transfer>
    Multistage<W, M, N, K, STAGES, X>
{
    const ABILITIES: Abilities = Abilities {
        target: Self::TARGET,
        tile: [M as u32, N as u32],
        plain_type: None,
        may_be_by_columns: W::IS_SPARSE,
    };

    /// Whether the last stage has room for the staging, so that the others fill for the next tile
    /// while this one is written.
    const FILLS_EARLY: bool = X::IS_ASYNC
        && size_of::<Stage<W, M, N, K>>()
            >= (Self::THREADS / WARP_SIZE) as usize * size_of::<Staging<W::Sum>>();

    #[inline(always)]
    fn tiles<A: Variant, B: Variant>(stage: SharedPtr<Stage<W, M, N, K>>) -> (Tile, Tile) {
        let bytes = size_of::<W::Element>() as u32;
        let (a, b) = (field!(stage, Stage<W, M, N, K>, a), field!(stage, Stage<W, M, N, K>, b));
        let a = Tile::new(a.cast(), W::ARRANGEMENT, A::MAJOR, [M as u32, K as u32], bytes);
        let a = if W::IS_SPARSE { a.banded(size_of::<W::RowOfA<K>>() as u32) } else { a };
        (a, Tile::new(b.cast(), W::ARRANGEMENT, B::MAJOR, [N as u32, K as u32], bytes))
    }

    /// For the tile at `origin`, from this `step` on.
    #[inline(always)]
    fn feeds<A: Variant, B: Variant, E: EpilogueOf<W::Sum>>(
        params: &Params<E>,
        shared: SharedPtr<[Stage<W, M, N, K>; STAGES]>,
        Position { batch, row, column, .. }: Position,
        step: u32,
    ) -> (W::FeedOfA<X>, Feed<X>) {
        let ((a, b), k) = (Self::tiles::<A, B>(shared.at(0)), step * K as u32);
        (
            Feeder::new(&params.a, A::MAJOR, a, Self::THREADS, [batch, row, k]),
            Feeder::new(&params.b, B::MAJOR, b, Self::THREADS, [batch, column, k]),
        )
    }

    /// Starts filling all stages but the last with the first steps of `work`.
    ///
    /// # Safety
    /// The whole block calls it, and those stages are free.
    #[inline(always)]
    unsafe fn fill<E: EpilogueOf<W::Sum>>(
        params: &Params<E>,
        shared: SharedPtr<[Stage<W, M, N, K>; STAGES]>,
        work: Work,
    ) {
        let Task { tile, steps, .. } = params.tiling.task(work);
        let origin = params.tiling.corner(tile, Self::ABILITIES.tile);
        // Asynchronous copies hold nothing in registers.
        let held = &mut Zeroable::zeroed();
        // SAFETY: the caller's promise.
        unsafe {
            with_variants!(W, params, Self::fill_as(params, shared, origin, steps.start, held))
        };
    }

    /// The same for these variants, and the tile at `origin` from this `step` on. It gives the feeds.
    ///
    /// # Safety
    /// As for [`fill`](Self::fill).
    #[inline(always)]
    unsafe fn fill_as<A: Variant, B: Variant, E: EpilogueOf<W::Sum>>(
        params: &Params<E>,
        shared: SharedPtr<[Stage<W, M, N, K>; STAGES]>,
        origin: Position,
        step: u32,
        [held_a, held_b]: &mut [Held; 2],
    ) -> (W::FeedOfA<X>, Feed<X>) {
        let (mut feed_a, mut feed_b) = Self::feeds::<A, B, E>(params, shared, origin, step);
        for stage in 0..STAGES as u32 - 1 {
            let (a, b) = Self::tiles::<A, B>(shared.at(stage));
            // SAFETY: the caller's promise.
            unsafe {
                feed_a.start(a, held_a, 0, 1);
                feed_b.start(b, held_b, 0, 1);
            }
            X::commit();
        }
        (feed_a, feed_b)
    }

    /// This lane's part of the sums over `steps`, for the tile at `origin` and the warp's `corner`.
    ///
    /// While one slice is multiplied a share of a later step is copied and, where registers allow,
    /// the next slice is loaded, across the barrier too.
    #[inline(always)]
    unsafe fn sum<A: Variant, B: Variant, E: EpilogueOf<W::Sum>>(
        params: &Params<E>,
        shared: SharedPtr<[Stage<W, M, N, K>; STAGES]>,
        origin: Position,
        steps: core::ops::Range<u32>,
        corner: (u32, u32),
    ) -> W::Sums {
        let (tiles, slices) = (|stage| Self::tiles::<A, B>(shared.at(stage)), K as u32 / W::DEPTH);
        let mut held = Zeroable::zeroed();
        let (mut sums, mut loaded) = (W::Sums::zeroed(), W::Fragments::<A, B>::zeroed());
        // SAFETY: a stage is filled only after the barrier that follows its last read, and is read
        // only after the barrier that follows its landing.
        unsafe {
            let (mut feed_a, mut feed_b) = if Self::FILLS_EARLY {
                Self::feeds::<A, B, E>(params, shared, origin, steps.start + STAGES as u32 - 1)
            } else {
                Self::fill_as::<A, B, E>(params, shared, origin, steps.start, &mut held)
            };
            let [mut held_a, mut held_b] = held;
            let copy_slices = slices.min(match (A::MAJOR, B::MAJOR) {
                (Major::Mn, Major::Mn) => W::COPY_SLICES_ALONG_MN,
                _ => W::COPY_SLICES,
            });
            let (mut reading, mut filling) = (0, STAGES as u32 - 1);
            for _ in steps {
                let ((a, b), (next_a, next_b)) = (tiles(reading), tiles(filling));
                feed_a.land(a, &held_a);
                feed_b.land(b, &held_b);
                X::wait_for_oldest::<STAGES>();
                thread::sync_threads();
                let (a, b) = (a.moved(corner.0, 0), b.moved(corner.1, 0));
                for slice in 0..slices {
                    let next = W::load::<A, B>(a, b, slice * W::DEPTH, &loaded);
                    feed_a.start(next_a, &mut held_a, slice, copy_slices);
                    feed_b.start(next_b, &mut held_b, slice, copy_slices);
                    W::multiply::<A, B>(if W::LOADS_AHEAD { &loaded } else { &next }, &mut sums);
                    loaded = next;
                }
                X::commit();
                (filling, reading) =
                    (reading, if reading + 1 == STAGES as u32 { 0 } else { reading + 1 });
            }
        }
        if W::LOADS_AHEAD {
            W::multiply::<A, B>(&loaded, &mut sums);
        }
        sums
    }
}
