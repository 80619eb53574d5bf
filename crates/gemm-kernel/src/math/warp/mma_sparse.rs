//! Tensor cores with a 2:4 sparse A, through `mma.sp`.

use super::{
    WarpMath,
    instruction::Instruction,
    mma_sync::MmaSync,
    variant::{HasVariants, Variant},
};
use crate::{
    accumulator::{PATCH_COLUMNS, Staging},
    load::{BandFeed, Transfer},
    options::OpClass,
    preparation::Preparation,
    sparse::{Format, SparseElement, decode},
    value::Sum,
};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{Target, mma, sparse};
use falchion_tile::{Banking, TileCursor};

/// The instructions across half of a warp's part.
const HALF: usize = PATCH_COLUMNS as usize / 16;

/// As [`MmaSync`], for an instruction `I` that is [sparse](mma::SparseProduct). A step is 128 bytes of k.
///
/// B's fragments are twice the size of dense ones, and two slices of them do not fit the registers.
/// So what it calls a slice is the left or the right half of the columns of a true one.
#[derive(Debug)]
pub struct MmaSparse<I, const DOWN: usize>(PhantomData<I>);

// SAFETY: its loads stay in the warp's bands of A and its 64 columns of B.
unsafe impl<I, const DOWN: usize> WarpMath for MmaSparse<I, DOWN>
where
    I: Instruction<
            A: SparseElement + HasVariants,
            Sum: Sum,
            Operation = mma::SparseProduct,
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
    type Params = ();

    const OP_CLASS: OpClass = OpClass::Mma;
    const TARGET: Target = I::TARGET;
    const BANKING: Banking = Banking::Swizzled;
    const IS_SPARSE: bool = true;
    const ROWS: u32 = MmaSync::<I, DOWN>::ROWS;
    const DEPTH: u32 = I::K / 2;

    fn prepare(_: &Preparation) {}

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn load<A: Variant, B: Variant>(
        a: TileCursor,
        b: TileCursor,
        k: u32,
        last: &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B> {
        let (slice, is_left) = (k / I::K, k.is_multiple_of(I::K));
        let band = |index: usize| a.moved(index as u32 * sparse::ROWS, 0).pointer();
        let b = b.moved(if is_left { 0 } else { PATCH_COLUMNS / 2 }, slice * I::K);
        // SAFETY: the whole warp is here, and the slice has landed.
        unsafe {
            let rows = if is_left {
                from_fn(|index| Format::of::<I::A>().load(band(index), slice))
            } else {
                last.0
            };
            (rows, MmaSync::<I, DOWN>::fragments_of_b(b), is_left)
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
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
    unsafe fn stage(sums: &Self::Sums, patch: usize, staging: Staging<I::Sum>) {
        // SAFETY: the whole warp is here, and the staging is free.
        unsafe { MmaSync::<I, DOWN>::stage(sums, patch, staging) }
    }
}
