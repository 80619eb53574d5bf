//! Tensor cores with a 2:4 sparse A, through `mma.sp`.

use super::{
    MmaSync, Transfer, WarpMath,
    feed::{Feeder, Held},
    instruction::Instruction,
    tile::{Arrangement, Tile},
    variant::{HasVariants, Variant},
};
use crate::{
    OpClass, SparseElement,
    params::Operand,
    repack::UNIT_BYTES,
    sealed::Sealed,
    sparse::{Format, decode},
    writer::{PATCH_COLUMNS, StagingSlots, Sum},
};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{GlobalPtr, Target, async_copy, hint, mma, sparse, thread, wgmma::Major};

/// The instructions across half of a warp's part.
const HALF: usize = PATCH_COLUMNS as usize / 16;

/// As [`MmaSync`], for an instruction `I` that is [sparse](mma::Sparse). A step is 128 bytes of k.
///
/// B's fragments are twice the size of dense ones, and two slices of them do not fit the registers.
/// So what it calls a slice is the left or the right half of the columns of a true one.
#[derive(Debug)]
pub struct MmaSparse<I, const DOWN: usize>(PhantomData<I>);

impl<I, const DOWN: usize> Sealed for MmaSparse<I, DOWN> {}

impl<I, const DOWN: usize> WarpMath for MmaSparse<I, DOWN>
where
    I: Instruction<
            A: SparseElement + HasVariants,
            Sum: Sum,
            Operation = mma::Sparse,
            FragmentA = sparse::Fragment,
        >,
{
    type Element = I::A;
    type Sum = I::Sum;
    type Sums = <MmaSync<I, DOWN> as WarpMath>::Sums;
    /// The last is whether they are for the left half. The loop starts from zeros, as from a right.
    type Fragments<A: Variant, B: Variant> = ([sparse::Fragment; DOWN], [I::FragmentB; HALF], bool);
    type Padding = ();
    type OtherA = <I::A as HasVariants>::Sparse;
    type OtherB = <I::A as HasVariants>::Dense;
    type RowOfA<const K: usize> = <I::A as SparseElement>::Row;
    type FeedOfA<X: Transfer> = BandFeed;

    const OP_CLASS: OpClass = OpClass::Mma;
    const TARGET: Target = I::TARGET;
    const ARRANGEMENT: Arrangement = Arrangement::Swizzled;
    const IS_SPARSE: bool = true;
    const ROWS: u32 = MmaSync::<I, DOWN>::ROWS;
    const DEPTH: u32 = I::K / 2;

    #[inline(always)]
    unsafe fn load<A: Variant, B: Variant>(
        a: Tile,
        b: Tile,
        k: u32,
        last: &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B> {
        let (slice, is_left) = (k / I::K, k.is_multiple_of(I::K));
        let band = |index: usize| a.moved(index as u32 * sparse::ROWS, 0).pointer();
        let b = b.moved(if is_left { 0 } else { PATCH_COLUMNS / 2 }, slice * I::K);
        // SAFETY: the caller's promise.
        unsafe {
            let rows = if is_left {
                from_fn(|index| Format::of::<I::A>().load(band(index), slice))
            } else {
                last.0
            };
            (rows, MmaSync::<I, DOWN>::fragments_of_b(b), is_left)
        }
    }

    #[inline(always)]
    fn multiply<A: Variant, B: Variant>(
        (a, b, is_left): &Self::Fragments<A, B>,
        sums: &mut Self::Sums,
    ) {
        let mut multiply_from = |first: usize| {
            for row in 0..DOWN {
                for step in 0..HALF {
                    let column = if row % 2 == 0 { step } else { HALF - 1 - step };
                    I::multiply_as::<A, B>(
                        &decode(a[row]),
                        &b[column],
                        &mut sums[row][first + column],
                    );
                }
            }
        };
        if *is_left { multiply_from(0) } else { multiply_from(HALF) }
    }

    #[inline(always)]
    unsafe fn stage(sums: &Self::Sums, patch: usize, staging: StagingSlots<I::Sum>) {
        // SAFETY: the caller's promise.
        unsafe { MmaSync::<I, DOWN>::stage(sums, patch, staging) }
    }
}

/// One thread's share of copying a sparse matrix, whose bands lie in a tile as they do in memory.
pub struct BandFeed {
    /// The threads that share a band, and which band and unit of it this one starts at.
    across: u32,
    first: [u32; 2],
    source: GlobalPtr<u8>,
    /// The steps from there to the operand's edge, or none if the band is outside it.
    steps_left: i32,
}

impl Feeder for BandFeed {
    #[inline(always)]
    fn new(
        operand: &Operand,
        _: Major,
        tile: Tile,
        threads: u32,
        [batch, row, k]: [u32; 3],
    ) -> Self {
        let (format, me) = (Format { element_bytes: tile.element_bytes }, thread::thread_idx_x());
        let across = threads / (tile.extents[0] / sparse::ROWS);
        let (first, step) = ([me / across, me % across], k / tile.extents[1]);
        let band = row / sparse::ROWS + first[0];
        let source = operand
            .base
            .add(
                u64::from(batch) * operand.batch_stride
                    + u64::from(band) * hint::computed_here(operand.line_stride),
            )
            .add((step * format.step_bytes() + first[1] * UNIT_BYTES as u32).into());
        let [bands, words] = operand.extents;
        let steps_left =
            if band < bands { (words / format.step_words()) as i32 - step as i32 } else { 0 };
        Self { across, first, source, steps_left }
    }

    #[inline(always)]
    unsafe fn start(&mut self, tile: Tile, _: &mut Held, part: u32, parts: u32) {
        let bytes = sparse::ROWS * tile.pitch;
        let (units, [band, unit]) = (bytes / UNIT_BYTES as u32, self.first);
        let target = tile
            .moved(band * sparse::ROWS, 0)
            .pointer::<[u32; 4]>()
            .byte_add(unit * UNIT_BYTES as u32);
        let copies = units.div_ceil(self.across);
        for copy in 0..copies {
            let (further, is_whole) = (copy * self.across, (copy + 1) * self.across <= units);
            if copy / copies.div_ceil(parts) == part && (is_whole || unit + further < units) {
                let offset = further * UNIT_BYTES as u32;
                let source = self.source.add(offset.into()).cast();
                // SAFETY: the caller's promise; and a band is whole steps of whole units.
                unsafe { async_copy::copy(target.byte_add(offset), source, self.steps_left > 0) };
            }
        }
        if part + 1 == parts {
            (self.source, self.steps_left) = (self.source.add(bytes.into()), self.steps_left - 1);
        }
    }
}
