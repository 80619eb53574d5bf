//! The kernels that pass over an operand before its GEMM.

mod gather;
mod packed;
mod repack;
mod tiled;

pub use gather::Gather;
pub use packed::{CountBits, CountParams, RepackBits, WidenNibbles};
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use repack::THREADS;
pub use repack::{Repack, RepackParams};
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use tiled::SIDE;
pub use tiled::{RepackTiles, SplitLines};
pub(crate) use tiled::{SPLIT_DEPTH, SPLIT_SCALE};
