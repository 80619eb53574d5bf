//! Main loops: how a block brings in operands and sums a tile.

mod multistage;
mod wgmma;

pub use multistage::{
    AsyncCopy, MmaSparse, MmaSync, Multistage, RegisterCopy, Simt, Transfer, Wmma, WmmaBits,
};
pub use wgmma::BitCounts;
pub(crate) use wgmma::xor_from_and;
pub use wgmma::{Fast, Sparse, Wgmma, WgmmaMath};

use crate::{
    Description, Params,
    scheduler::Work,
    sealed::Sealed,
    writer::{EpilogueOf, Sum},
};
use falchion_arch::{Param, SharedPtr, Target};

/// The most that any GPU gives a block.
const SHARED_MEMORY_LIMIT: usize = 227 << 10;

/// A way to sum tiles of A·B. It owns the block's threads and shared memory.
pub trait MainLoop: Sealed {
    /// The type that it sums in.
    type Sum: Sum;
    #[doc(hidden)]
    type Shared;
    #[doc(hidden)]
    const DESCRIPTION: Description;
    #[doc(hidden)]
    const TARGET: Target;
    #[doc(hidden)]
    const THREADS: u32;
    #[doc(hidden)]
    const STARTS_EARLY: bool;

    /// Sums each piece of `work`, and hands it to a writer. Each role makes its own iterator, so
    /// that they share no register.
    ///
    /// # Safety
    /// Every thread of a cluster calls it with the same work, and `params` were prepared for this
    /// main loop from memory that is still live.
    #[doc(hidden)]
    unsafe fn run<E: EpilogueOf<Self::Sum>, W: Iterator<Item = Work> + Clone>(
        params: Param<'_, Params<E>>,
        shared: SharedPtr<Self::Shared>,
        work: impl Fn() -> W,
    );
}
