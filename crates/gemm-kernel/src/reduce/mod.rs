//! The kernels that follow a GEMM's: they add up tiles that were cut along k, and end reductions.
//!
//! Each is a launch of its own so that no block waits for another, the workspace needs no clearing,
//! and every multiprocessor helps however few the tiles are.

mod params;
mod rows;
mod split_k;
mod wide;

pub use params::ReduceParams;
pub use rows::{ReduceRows, ReduceRowsOf, RowsParams};
pub use split_k::Reduce;
pub use wide::{WideReduce, longest_i32_k};
