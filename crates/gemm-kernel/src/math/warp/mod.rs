//! What one warp of [`Multistage`](crate::Multistage) does with a slice of k.

mod fma;
mod instruction;
mod mma_block_scaled;
mod mma_complex;
mod mma_quantised;
mod mma_sparse;
mod mma_sync;
mod simt;
mod variant;
mod wmma;
mod wmma_bits;

pub use fma::Fma;
pub use instruction::{Instruction, Operation};
pub use mma_block_scaled::MmaBlockScaled;
pub use mma_complex::MmaComplex;
pub use mma_quantised::MmaQuantised;
pub use mma_sparse::MmaSparse;
pub use mma_sync::MmaSync;
pub use simt::Simt;
pub use variant::{AlongMn, HasVariants, OtherFormat, Usual, Variant, VariantChoice};
pub use wmma::Wmma;
pub use wmma_bits::WmmaBits;

use crate::{
    accumulator::{Accumulator, PATCH_COLUMNS, Staging},
    block_scaled::Scaling,
    load::{Feeder, Transfer},
    options::{BitOp, OpClass},
    preparation::Preparation,
    tile::Tile,
    value::Sum,
};
use bytemuck::Zeroable;
use falchion_arch::Target;
use falchion_epilogue::Position;
use falchion_numeric::TypeTraits;
use falchion_tile::{Banking, TileCursor};

/// How one warp multiplies its part of a tile.
///
/// # Safety
/// Its constants and types describe what it reads of a stage. It reads nothing else, and `stage` keeps
/// the rule of [`Accumulator`].
pub unsafe trait WarpMath {
    /// The type that it multiplies. If that is packed, every k here counts bytes.
    type Element: TypeTraits;
    /// The type that it sums in.
    type Sum: Sum;
    /// A lane's part of the warp's sums.
    type Sums: Zeroable;
    /// A lane's part of one slice of A and B.
    type Fragments<A: Variant, B: Variant>: Zeroable;
    /// Room for the padding that its banking needs, for each row of a tile.
    type Padding;
    /// The variant of A that it takes beside the usual one.
    type OtherA: Variant;
    /// The same for B.
    type OtherB: Variant;
    /// Room for a row of A in a step of `K`.
    type RowOfA<const K: usize>;
    /// What copies A.
    type FeedOfA<X: Transfer>: Feeder;
    /// What the host works out for it.
    type Params: Copy + 'static;

    /// The instructions that it multiplies with.
    const OP_CLASS: OpClass;
    /// The instruction set that those need.
    const TARGET: Target;
    /// What it can sum of bits.
    const BIT_OPS: &[BitOp] = &[];
    /// Whether A is 2:4 sparse.
    const IS_SPARSE: bool = false;
    /// Whether A is [quantised](crate::quantised).
    const IS_QUANTISED: bool = false;
    /// As for [`Math`](super::Math::SCALING).
    const SCALING: Option<Scaling> = None;
    /// Whether it takes the operands' zero points off their integers.
    const HAS_ZERO_POINTS: bool = false;
    /// How its tiles lie in shared memory.
    const BANKING: Banking;
    /// The rows of the warp's part.
    const ROWS: u32;
    /// Its columns: 32 or 64.
    const COLUMNS: u32 = PATCH_COLUMNS;
    /// The registers that a lane's sums take.
    const SUM_REGISTERS: u32 = size_of::<Self::Sums>() as u32 / 4;
    /// The k of one slice.
    const DEPTH: u32;
    /// Whether there are registers to load a slice while the one before it is multiplied.
    const LOADS_AHEAD: bool = true;
    /// Whether there is a register for the warp's index as a uniform value, without which the loop over k may get
    /// no uniform instructions. If not, ptxas reads the thread's index again wherever it is needed.
    const HOLDS_WARP_INDEX: bool = true;
    /// The most slices that a step's copies are spread over. A bunch of copies stalls the warp, but
    /// each bunch also costs three idle instructions on Hopper; the balance is found by timing.
    const COPY_SLICES: u32 = u32::MAX;
    /// The same where m and n are the contiguous axes, which may take far fewer copies.
    const COPY_SLICES_ALONG_MN: u32 = Self::COPY_SLICES;
    /// Whether `stage` can place each sum where it is told to.
    const SWIZZLES_STAGING: bool = true;

    /// Its parameters for one launch.
    fn prepare(launch: &Preparation) -> Self::Params;

    /// The fragments that come before a tile's first, whose product is zero.
    #[inline(always)]
    fn start<A: Variant, B: Variant>(_: &Self::Params) -> Self::Fragments<A, B> {
        Zeroable::zeroed()
    }

    /// Loads the slice at `k`, from tiles that start at the warp's first row and column. It may
    /// keep a part of the `last` one.
    ///
    /// # Safety
    /// The whole warp calls it, and the slice has landed.
    unsafe fn load<A: Variant, B: Variant>(
        a: TileCursor,
        b: TileCursor,
        k: u32,
        last: &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B>;

    /// Adds the product of one slice to `sums`.
    fn multiply<A: Variant, B: Variant>(fragments: &Self::Fragments<A, B>, sums: &mut Self::Sums);

    /// Does what is left after the slices of a `step`, for a warp whose part has this `origin`. If it
    /// [loads ahead](Self::LOADS_AHEAD), the last is yet to be multiplied.
    ///
    /// # Safety
    /// The operands are live, and have that step.
    #[inline(always)]
    unsafe fn end_step(
        _params: &Self::Params,
        _origin: Position,
        _step: u32,
        _sums: &mut Self::Sums,
    ) {
    }

    /// Does what is left after the last slice of a `tile`, for a warp whose part has this `origin`.
    ///
    /// # Safety
    /// The whole warp calls it, and the operands are live.
    #[inline(always)]
    unsafe fn finish(
        _params: &Self::Params,
        _origin: Position,
        _tile: &Tile,
        _sums: &mut Self::Sums,
    ) {
    }

    /// Stores 16 rows of the sums, the `patch`-th such.
    ///
    /// # Safety
    /// The whole warp calls it, and the staging is free.
    unsafe fn stage(sums: &Self::Sums, patch: usize, staging: Staging<Self::Sum>);
}

/// A lane's sums of warp math `W`.
pub struct WarpSums<W: WarpMath>(pub W::Sums);

// SAFETY: `WarpMath::stage` keeps the same rule, for a warp of this shape.
unsafe impl<W: WarpMath> Accumulator for WarpSums<W> {
    type Sum = W::Sum;

    const SHAPE: [u32; 2] = [W::ROWS, W::COLUMNS];
    const SWIZZLES_STAGING: bool = W::SWIZZLES_STAGING;

    #[inline(always)]
    fn zero() -> Self {
        Self(Zeroable::zeroed())
    }

    #[inline(always)]
    unsafe fn stage(&self, patch: usize, staging: Staging<W::Sum>) {
        // SAFETY: both functions ask for the whole warp, and for a staging that is free.
        unsafe { W::stage(&self.0, patch, staging) }
    }
}
