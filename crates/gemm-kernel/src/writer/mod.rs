//! Writers: from a warp's sums, through the epilogue, to global memory.
//!
//! Their longest functions are forced inline only for the GPU, so that the host copies of all
//! kernels with one epilogue share them.

mod block_scaled;
mod cluster_reduce;
mod destination;
mod output;
mod patch;
mod registers;
mod runs;
mod single;
mod sliced_reduce;
mod slots;
mod staged;
mod tensor;
mod terms;
mod tma;

pub use block_scaled::BlockScaledStore;
pub use cluster_reduce::ClusterReduce;
pub use destination::Destination;
pub use output::Output;
pub(crate) use patch::{Patch, output_of, patches_per_warp, spans};
pub(crate) use registers::write_registers;
pub(crate) use runs::write_shared_patch;
pub(crate) use single::Pending;
pub use sliced_reduce::SlicedReduce;
pub use staged::Staged;
pub(crate) use tensor::{Runs, Tensor};
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use terms::Terms;
pub(crate) use terms::{fold_patch, read_term, reduces, write_term};
pub use tma::TmaStore;
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use tma::mode_by_tma;

use crate::{
    accumulator::Accumulator,
    description::{Described, Description},
    preparation::Preparation,
    tile::Tile,
    value::EpilogueOf,
};
use falchion_arch::{Param, SharedPtr, Target};
use falchion_epilogue::Epilogue;
use falchion_tile::TeamBarrier;

/// What a skeleton gives the writer of one team: the warps that write [some rows](Description::written_rows) of a tile together.
#[non_exhaustive]
pub struct Context<Barriers> {
    /// The kernel, which is a constant. A dynamic one is at its widest.
    pub kernel: &'static Description,
    /// Its instruction set.
    pub target: Target,
    /// The block's stages, which are free once all its teams have summed their last tiles.
    pub stages: SharedPtr<u8>,
    /// The team's shared memory. For wgmma it is aligned to 1024 bytes.
    pub staging: SharedPtr<u8>,
    /// Its size, which holds 16 rows by 32 columns of sums for each warp, or more. For wgmma it is
    /// the [launch's](Description::staging_bytes).
    pub staging_bytes: u32,
    /// The writer's own barriers.
    pub barriers: SharedPtr<Barriers>,
    /// A barrier for the team's warps.
    pub team: TeamBarrier,
}

impl<Barriers> Clone for Context<Barriers> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Barriers> Copy for Context<Barriers> {}

/// A way to take tiles that warps hold in accumulators `A` through any epilogue to memory.
///
/// Each function that is unsafe needs `params` to have been prepared, for this kernel, from memory
/// that is still live. All but `init` need the barriers to be published.
///
/// # Safety
/// Of shared memory it touches only its context's. It stores only a tile's own outputs, terms or
/// slot, once the previous kernel has ended; and all of them, before the block ends.
#[allow(clippy::missing_safety_doc, reason = "the trait states it for all")]
pub unsafe trait Writer<A: Accumulator> {
    /// What the host works out for it.
    type Params<E: Epilogue>: Copy + 'static;
    /// Its barriers in shared memory, for each team.
    type Barriers;
    /// What a warp keeps from one tile to the next.
    type State;

    /// Whether each team needs a warp beside it to [run](Self::run_store_warp) its copies.
    const HAS_STORE_WARP: bool = false;
    /// Whether it adds up the pieces of a tile that the blocks of a cluster have summed.
    const REDUCES_IN_CLUSTER: bool = false;
    /// Whether it stores codes and [their scales](Destination::scales). Its tiles are then whole, and not transposed.
    const SCALES_OUTPUT: bool = false;
    /// Whether it stores nothing outside the [triangle](Destination::triangle).
    const KEEPS_TO_TRIANGLE: bool = false;
    /// Whether it adds up the sums of the warps that [slice](crate::Step) k. Its staging holds them all.
    const ADDS_SLICES: bool = false;

    /// Its parameters for one launch.
    fn prepare<E: EpilogueOf<A::Sum>>(
        launch: &Preparation,
        destination: &Destination<E>,
    ) -> Self::Params<E>;

    /// Sets up its barriers. One whole warp calls it for each team.
    #[inline(always)]
    unsafe fn init<E: Epilogue>(
        params: Param<'_, Self::Params<E>>,
        context: Context<Self::Barriers>,
    ) {
        let _ = (params, context);
    }

    /// Brings in the inputs of the team's `tiles` while they are summed, and takes their outputs
    /// away. The whole store warp calls it, perhaps before the previous kernel has ended.
    #[inline(always)]
    unsafe fn run_store_warp<E: EpilogueOf<A::Sum>>(
        params: Param<'_, Self::Params<E>>,
        context: Context<Self::Barriers>,
        tiles: impl Iterator<Item = Tile> + Clone,
    ) {
        let _ = (params, context, tiles);
    }

    /// A warp's state before its first tile.
    unsafe fn start<E: Epilogue>(
        params: Param<'_, Self::Params<E>>,
        context: Context<Self::Barriers>,
    ) -> Self::State;

    /// Writes the `sums` that this `warp` of the team holds of `tile`. Every warp of the team calls
    /// it, for each of the team's tiles in turn, once the previous kernel has ended. `K` is the
    /// context's kernel. It may leave anything in `sums`, unless the tile has no step.
    unsafe fn write<K: Described, E: EpilogueOf<A::Sum>>(
        params: Param<'_, Self::Params<E>>,
        context: Context<Self::Barriers>,
        state: &mut Self::State,
        warp: u32,
        tile: &Tile,
        sums: &mut A,
    );
}
