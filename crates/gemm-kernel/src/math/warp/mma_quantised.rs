//! Tensor cores with a quantised A, through `mma.sync`.

use super::{
    WarpMath,
    instruction::Instruction,
    mma_sync::MmaSync,
    variant::{HasVariants, Usual, Variant},
};
use crate::{
    accumulator::Staging,
    load::{GlobalOperand, QuantisedFeed, Transfer},
    options::OpClass,
    preparation::Preparation,
    quantised::{Activations, BAND_ROWS, Format, StagedBand},
    stage::QuantisedTile,
    tile::Tile,
};
use bytemuck::Zeroable;
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{Target, mma::Mma};
use falchion_epilogue::Position;
use falchion_tile::{Banking, TileCursor};

type Atom<T> = Mma<T, T, f32, 16, 8, 16>;
type Dense<T, const DOWN: usize> = MmaSync<Atom<T>, DOWN>;

/// As [`MmaSync`] for activations of type `T`, by `DOWN` bands that the warp decodes. A step is 64 of k, and
/// what it calls a slice is half of that.
#[derive(Debug)]
pub struct MmaQuantised<T, const DOWN: usize>(PhantomData<T>);

// SAFETY: its loads stay in the warp's bands of A and its 64 columns of B.
unsafe impl<T: Activations + HasVariants, const DOWN: usize> WarpMath for MmaQuantised<T, DOWN>
where
    Atom<T>: Instruction<A = T, Sum = f32, FragmentA = [u32; 4], Sums = [f32; 4]>,
{
    type Element = T;
    type Sum = f32;
    type Sums = <Dense<T, DOWN> as WarpMath>::Sums;
    type Fragments<A: Variant, B: Variant> =
        ([<Dense<T, DOWN> as WarpMath>::Fragments<A, B>; 2], Format);
    type Padding = ();
    type OtherA = Usual;
    type OtherB = Usual;
    type RowOfA<const K: usize> = QuantisedTile<1>;
    type FeedOfA<X: Transfer> = QuantisedFeed;
    type Params = GlobalOperand;

    const OP_CLASS: OpClass = OpClass::Mma;
    const TARGET: Target = Target::Sm80;
    const BANKING: Banking = Banking::Swizzled;
    const IS_QUANTISED: bool = true;
    const ROWS: u32 = Dense::<T, DOWN>::ROWS;
    const DEPTH: u32 = 32;

    fn prepare(launch: &Preparation) -> GlobalOperand {
        GlobalOperand::prepare(launch, 0)
    }

    #[inline(always)]
    fn start<A: Variant, B: Variant>(a: &GlobalOperand) -> Self::Fragments<A, B> {
        (Zeroable::zeroed(), a.bands.format)
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn load<A: Variant, B: Variant>(
        a: TileCursor,
        b: TileCursor,
        k: u32,
        &(_, format): &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B> {
        let mut slices = [<Dense<T, DOWN> as WarpMath>::Fragments::<A, B>::zeroed(); 2];
        // SAFETY: the whole warp is here, and the slice has landed.
        unsafe {
            [slices[0].1, slices[1].1] =
                from_fn(|it| Dense::<T, DOWN>::fragments_of_b(b.moved(0, k + 16 * it as u32)));
            for index in 0..DOWN {
                let codes = a.moved(index as u32 * BAND_ROWS, 0).pointer();
                let band =
                    StagedBand { codes, scales: codes.byte_add(QuantisedFeed::SCALES), format };
                [slices[0].0[index], slices[1].0[index]] = band.fragments::<T>(k / Self::DEPTH);
            }
        }
        (slices, format)
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn multiply<A: Variant, B: Variant>(
        (slices, _): &Self::Fragments<A, B>,
        sums: &mut Self::Sums,
    ) {
        Dense::<T, DOWN>::multiply::<A, B>(&slices[0], sums);
        Dense::<T, DOWN>::multiply::<A, B>(&slices[1], sums);
    }

    #[inline(always)]
    unsafe fn finish(a: &GlobalOperand, origin: Position, _: &Tile, sums: &mut Self::Sums) {
        for (band, sums) in (0..).zip(sums) {
            // SAFETY: A is quantised, and live.
            let factors = unsafe { a.factors(origin.batch, origin.row + band * BAND_ROWS) };
            *sums = sums.map(|four| from_fn(|index| four[index] * factors[index / 2]));
        }
    }

    #[inline(always)]
    unsafe fn stage(sums: &Self::Sums, patch: usize, staging: Staging<f32>) {
        // SAFETY: the whole warp is here, and the staging is free.
        unsafe { Dense::<T, DOWN>::stage(sums, patch, staging) }
    }
}
