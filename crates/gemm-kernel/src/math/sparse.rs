//! The loop over k for a 2:4 sparse A.

use super::{
    Math,
    formats::{Formats, in_formats, loses_bits},
    registers::sum,
};
use crate::{
    preparation::Preparation,
    sparse::SparseElement,
    stage::{SparseStage, WgmmaElement},
    tile::Tile,
};
use falchion_arch::{
    Param,
    wgmma::{Accumulator, Columns, Descriptor, InputType, Width},
};
use falchion_tile::Consumer;

/// Sparse wgmma, with A in registers. So it waits for each step, and another warpgroup fills the
/// gap. For 8-bit floats this is the fast accumulation.
#[derive(Debug)]
pub struct SparseWgmma;

// SAFETY: each step releases its stage once its group is over.
unsafe impl<T: WgmmaElement + SparseElement, const M: usize, const N: usize>
    Math<SparseStage<T, M, N>> for SparseWgmma
where
    Columns<N>: Width,
{
    type Accumulator = Accumulator<Columns<N>, <T as InputType>::Sum>;
    type Params = Formats;

    const HAS_FAST_ACCUMULATION: bool = loses_bits(T::TYPE);

    fn prepare(launch: &Preparation) -> Formats {
        Formats::of(launch)
    }

    #[inline(always)]
    unsafe fn sum(
        formats: Param<'_, Formats>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<SparseStage<T, M, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        let may_be_mn = [false, (N as u32).is_multiple_of(Descriptor::SLAB_ROWS)];
        // SAFETY: the formats are those of the operands that fill the stages.
        unsafe {
            in_formats!(formats, T, may_be_mn, sum::<_, T, N>(tile.steps, warp, stages, sums))
        };
        last_issued();
    }
}
