//! The host's half of each kernel: from matrices to parameters.

mod bit_counts;
mod gemm;
mod repack;
mod sparse;
mod view;

pub use bit_counts::{Counting, MAX_COUNT_BYTES};
pub use gemm::{MAX_EXTENT, MAX_TILES, Problem, stored_types};
pub use repack::{MAX_REPACKED_BYTES, Repacking};
pub use sparse::{Bands, MAX_SPARSE_BYTES, MAX_SPARSE_COLUMNS};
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
