//! Skeletons: the roles of a block's warps, and the pipeline between them.

mod block;
mod cooperative;
mod gemv;
mod layout;
mod matvec;
mod multistage;
mod ping_pong;
mod problem_list;
mod quantised_skinny;
mod skinny;
mod staggered;
mod tiny;
mod tiny_mma;

pub use cooperative::Cooperative;
pub use gemv::Gemv;
pub use matvec::{GatedMatvec, Matvec};
pub use multistage::Multistage;
pub use ping_pong::PingPong;
pub use problem_list::ProblemList;
pub use quantised_skinny::QuantisedSkinny;
pub use skinny::Skinny;
pub use staggered::Staggered;
pub use tiny::Tiny;
pub use tiny_mma::TinyMma;

use crate::{
    description::Described,
    preparation::Preparation,
    value::{EpilogueOf, Sum},
    writer::Destination,
};
use falchion_arch::{Param, SharedPtr, Target};
use falchion_epilogue::Epilogue;

/// A GEMM kernel with all its parts, for any epilogue. It owns the block's threads and shared memory.
///
/// # Safety
/// `run` keeps to its constants and its description, from which the host sizes the launch and the
/// workspace. It touches no global memory but what `prepare` was shown.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a GEMM kernel",
    note = "one for Hopper is `Cooperative<Tma<bf16, TileShape<128, 256>, Cluster<2>>, Stages<3>>`"
)]
pub unsafe trait Skeleton: Described {
    /// The type that it sums in.
    type Sum: Sum;
    /// Its parts' parameters.
    type Params<E: Epilogue>: Copy + 'static;

    /// [`Kernel::TARGET`](falchion_arch::Kernel::TARGET).
    const TARGET: Target;
    /// [`Kernel::THREADS`](falchion_arch::Kernel::THREADS).
    const THREADS: u32;
    /// [`Kernel::SHARED_BYTES`](falchion_arch::Kernel::SHARED_BYTES).
    const SHARED_BYTES: u32;
    /// [`Kernel::STARTS_EARLY`](falchion_arch::Kernel::STARTS_EARLY).
    const STARTS_EARLY: bool;

    /// Has each part prepare its parameters for one launch.
    fn prepare<E: EpilogueOf<Self::Sum>>(
        launch: &Preparation,
        destination: &Destination<E>,
    ) -> Self::Params<E>;

    /// What each thread does.
    ///
    /// # Safety
    /// Every thread of the launch calls it, with `params` that were prepared for that launch from
    /// memory that is still live.
    unsafe fn run<E: EpilogueOf<Self::Sum>>(
        params: Param<'_, Self::Params<E>>,
        shared: SharedPtr<u8>,
    );
}
