//! Maths: the loop over k, which turns full stages into sums.
//!
//! On Hopper that is a [`Math`]. [`Multistage`](crate::Multistage) owns its loop, since it copies
//! between the products, and takes a [`WarpMath`](warp::WarpMath) for each slice.

mod bits;
mod block_scaled;
mod by_warps;
mod dense;
mod dynamic;
mod dynamic_promoted;
mod formats;
mod gated;
mod promoted;
mod quantised;
mod registers;
mod sparse;
mod split;
mod stacked;
pub mod warp;
mod zero_points;

pub use bits::XorByAnd;
pub(crate) use bits::xor_from_and;
pub use block_scaled::{BlockScaledWgmma, DynamicBlockScaled};
pub use by_warps::ByWarps;
pub use dense::Wgmma;
pub use dynamic::DynamicWgmma;
pub use dynamic_promoted::DynamicPromoted;
pub use formats::Formats;
pub use gated::GatedWgmma;
pub use promoted::Promoted;
pub use quantised::QuantisedWgmma;
pub use registers::TransposedWgmma;
pub use sparse::SparseWgmma;
pub use split::SplitTf32;
pub use stacked::StackedWgmma;
pub use zero_points::WithZeroPoints;

use crate::{
    accumulator::Accumulator,
    block_scaled::Scaling,
    options::{BitOp, OpClass},
    preparation::Preparation,
    stage::{DenseStage, QuantisedStage, ScaledStage, SparseStage, TransposedStage},
    tile::Tile,
};
use falchion_arch::Param;
use falchion_numeric::{bf16, bin1, e4m3, e5m2, half_t, tf32};
use falchion_tile::Consumer;

/// A way for a warpgroup to sum its rows of a tile from stages of this type.
///
/// # Safety
/// `sum` waits for one stage for each step, and reads it only until it releases it, which it does
/// once. It calls `last_issued` once, after its last wait for a stage, and holding at most two.
pub unsafe trait Math<Stage> {
    /// A lane's sums.
    type Accumulator: Accumulator;
    /// What the host works out for it.
    type Params: Copy + 'static;

    /// The instructions that it multiplies with.
    const OP_CLASS: OpClass = OpClass::Wgmma;
    /// The warps that take turns along k for each sum, which the writer then adds up.
    const K_SLICES: u32 = 1;
    /// Whether it leaves the sums of 8-bit floats in the tensor core, which keeps 14 bits of them.
    /// A plan takes such a kernel only if it is allowed to.
    const HAS_FAST_ACCUMULATION: bool = false;
    /// What it can sum of bits.
    const BIT_OPS: &[BitOp] = &[];
    /// The [scales](Preparation::block_scales) that it takes, if its operands are block-scaled.
    const SCALING: Option<Scaling> = None;
    /// Whether it takes the operands' zero points off their integers.
    const HAS_ZERO_POINTS: bool = false;
    /// If it sums only the columns that a tile has, what those are a multiple of. Such a math goes
    /// with a [`Dynamic`](crate::Dynamic) load.
    const COLUMN_STEP: Option<u32> = None;

    /// Its parameters for one launch.
    fn prepare(launch: &Preparation) -> Self::Params;

    /// Replaces `sums` with this `warp`'s part of `tile`, and releases each stage that it takes. It
    /// calls `last_issued` once, when the tensor cores have been given all of that.
    ///
    /// # Safety
    /// The whole warpgroup calls it. The tile has at least one step, and those are the next `stages`.
    /// `params` were prepared from memory that is still live.
    unsafe fn sum(
        params: Param<'_, Self::Params>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<Stage>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    );
}

/// A stage that has a usual [`Math`], which never lowers precision.
pub trait DefaultMath {
    /// That one.
    type Math;
}

macro_rules! defaults {
    ($($stage:ident of $($type:ty),+: $math:ty;)*) => {$($(
        impl<const M: usize, const N: usize> DefaultMath for $stage<$type, M, N> {
            type Math = $math;
        }
    )+)*};
}

defaults! {
    DenseStage of half_t, bf16, tf32, i8, u8: Wgmma;
    DenseStage of e4m3, e5m2: Promoted;
    DenseStage of bin1: XorByAnd;
    QuantisedStage of half_t, bf16: QuantisedWgmma;
    SparseStage of half_t, bf16, i8, u8: SparseWgmma;
    SparseStage of e4m3, e5m2: Promoted;
}

impl<const M: usize, const N: usize> DefaultMath for ScaledStage<M, N> {
    type Math = BlockScaledWgmma;
}

impl<const M: usize, const N: usize> DefaultMath for TransposedStage<M, N> {
    type Math = TransposedWgmma;
}
