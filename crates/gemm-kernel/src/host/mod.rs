//! The host's half of each kernel: from matrices to parameters.

mod gemm;
mod repack;
mod view;

pub use gemm::{MAX_EXTENT, MAX_TILES, Problem, stored_types};
pub use repack::{MAX_REPACKED_BYTES, Repacking};
pub use view::View;

use crate::{Description, Params};
use falchion_arch::Entry;
use falchion_epilogue::Epilogue;

/// A GEMM kernel with epilogue `E`.
pub struct GemmEntry<E: Epilogue> {
    /// What to load and launch.
    pub entry: &'static Entry<Params<E>>,
    /// Its type and tiling.
    pub description: Description,
}
