//! Loads: how operands get from global memory to the stages.
//!
//! On Hopper that is a [`Load`], on warps of its own. In [`Multistage`](crate::Multistage) every
//! thread has a [`Feeder`], and copies by a [`Transfer`] between its products.

mod bands;
mod box_tma;
mod copy;
mod gated_tma;
mod gather_tma;
mod l2_prefetch;
mod quantised_feed;
mod quantised_tma;
mod ragged_k_tma;
mod ragged_tma;
mod scaled_tma;
mod source;
mod sparse_tma;
mod split_tma;
pub(crate) mod squares;
mod tma;
mod transposed_tma;
mod unaligned;

pub(crate) use bands::BandFeed;
pub use box_tma::BoxTma;
pub use copy::{AsyncCopy, Feed, Feeder, GlobalOperand, Held, RegisterCopy, Transfer};
pub use gated_tma::GatedTma;
pub use gather_tma::GatherTma;
pub(crate) use quantised_feed::QuantisedFeed;
pub use quantised_tma::QuantisedTma;
pub use ragged_k_tma::RaggedKTma;
pub use ragged_tma::RaggedTma;
pub use scaled_tma::ScaledTma;
pub use source::{Share, Source};
pub use sparse_tma::SparseTma;
pub use split_tma::SplitTma;
pub use tma::{Tma, TmaParams};
pub use transposed_tma::TransposedTma;
pub use unaligned::UnalignedCopy;

use crate::{description::Loading, preparation::Preparation, ragged::Ragged, tile::Tile};
use falchion_arch::Param;
use falchion_numeric::ElementType;
use falchion_tile::Producer;

/// A way for producer warps to fill the stages.
///
/// # Safety
/// Its constants describe its `Stage`. `load` fills one stage for each step, in each warp of every block
/// of the cluster, and brings all the bytes that it tells that stage to expect. It writes nothing else.
pub unsafe trait Load {
    /// The operands of one step. Its size is a multiple of 1024 bytes.
    type Stage;
    /// What the host works out for it.
    type Params: Copy + 'static;

    /// The warps that each fill a part of every stage: 1 or 2, or 3 in a [`Cooperative`](crate::Cooperative) kernel.
    const WARPS: u32;
    /// Their arrivals at each stage. A warp that [fills by lanes](Producer::fill_by_lanes) may make more than one.
    const ARRIVALS: u32 = Self::WARPS;
    /// The type of the operands.
    const ELEMENT: ElementType;
    /// The axis of the [groups](crate::ragged) that it is for, which is also its scheduler's.
    const RAGGED: Option<Ragged> = None;
    /// Whether it copies those rows by `cp.async`, from where an index says.
    const GATHERS: bool = false;
    /// Whether A is 2:4 sparse.
    const IS_SPARSE: bool = false;
    /// Whether A is [quantised](crate::quantised).
    const IS_QUANTISED: bool = false;
    /// Whether it loads the launch's [gate](Preparation::gate) beside A.
    const IS_GATED: bool = false;
    /// The m, n and k of one step of a block.
    const TILE: [u32; 3];
    /// The blocks of a cluster, one below the other. With `None`, each launch chooses its
    /// [`Tiling`](crate::Tiling): a stage then ends after the columns that its tile has.
    const CLUSTER: Option<u32>;
    /// What it needs of A and of B. An operand that lies otherwise is copied first.
    const LOADING: [Loading; 2];

    /// Its parameters for one launch.
    fn prepare(launch: &Preparation) -> Self::Params;

    /// Brings what it will need nearer, while the previous kernel may still run. It is called by
    /// each `warp` of this many `warps`, which have nothing else to do yet.
    ///
    /// # Safety
    /// `params` were prepared from memory that is still live.
    #[inline(always)]
    unsafe fn prefetch(params: Param<'_, Self::Params>, warp: u32, warps: u32) {
        let _ = (params, warp, warps);
    }

    /// Fills this `warp`'s part of a stage for each step of `tile`. The whole warp calls it. Until its
    /// first [`Producer::fill`], the previous kernel may still be writing memory.
    ///
    /// # Safety
    /// As for `prefetch`, and every block of the cluster does so for its part of the same tile.
    unsafe fn load(
        params: Param<'_, Self::Params>,
        tile: &Tile,
        warp: u32,
        stages: &mut Producer<Self::Stage>,
    );
}
