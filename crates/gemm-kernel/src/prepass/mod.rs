//! The kernels that pass over an operand before its GEMM.

mod packed;
mod repack;

pub use packed::{CountBits, CountParams, RepackBits, WidenNibbles};
pub(crate) use repack::THREADS;
pub use repack::{Repack, RepackParams};
