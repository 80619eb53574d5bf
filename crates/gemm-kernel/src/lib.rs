//! GEMM kernels, each a main loop x a scheduler x an epilogue.
//!
//! ```
//! use falchion_epilogue::LinearCombination;
//! use falchion_gemm_kernel::{GemmKernel, Persistent, Wgmma};
//! use falchion_numeric::bf16;
//!
//! // 128x256 tiles, a pipeline of 4 stages, and clusters of 2 blocks that share B.
//! type Large = GemmKernel<Wgmma<bf16, 128, 256, 4, 2>, Persistent, LinearCombination>;
//! assert_eq!(Large::TILE, [128, 256, 64]);
//! ```
//!
//! A configuration that the GPU cannot run does not compile, and the error states the rule:
//!
//! ```compile_fail,E0080
//! # use falchion_epilogue::LinearCombination;
//! # use falchion_gemm_kernel::{GemmKernel, Persistent, Wgmma};
//! # use falchion_numeric::bf16;
//! type TooDeep = GemmKernel<Wgmma<bf16, 128, 256, 5, 2>, Persistent, LinearCombination>;
//! let _ = TooDeep::TILE;
//! ```
//!
//! The configuration types are this crate's interface. What is hidden from these pages is plumbing
//! between Falchion's own crates.
#![no_std]

mod ahead;
mod description;
mod divisor;
#[cfg(not(target_arch = "nvptx64"))]
#[doc(hidden)]
pub mod host;
mod kernel;
mod main_loop;
mod operand_type;
mod options;
mod packed;
mod params;
mod pipeline;
mod reduce;
mod repack;
mod scheduler;
mod set;
mod sparse;
mod wide;
mod writer;

#[doc(hidden)]
pub use description::Description;
#[doc(hidden)]
pub use falchion_arch as arch;
#[cfg(not(target_arch = "nvptx64"))]
pub use host::Kernels;
pub use kernel::GemmKernel;
pub use main_loop::{
    AsyncCopy, Fast, MainLoop, MmaSparse, MmaSync, Multistage, RegisterCopy, Simt, Sparse, Wgmma,
    Wmma, WmmaBits,
};
#[doc(hidden)]
pub use main_loop::{BitCounts, Transfer, WgmmaMath};
#[doc(hidden)]
pub use operand_type::OperandType;
pub use options::{BitOp, OpClass, Schedule};
#[doc(hidden)]
pub use packed::{CountBits, CountParams, RepackBits, WidenNibbles};
#[doc(hidden)]
pub use params::Params;
#[doc(hidden)]
pub use reduce::Reduce;
#[doc(hidden)]
pub use repack::{Repack, RepackParams};
pub use scheduler::{Persistent, Scheduler};
pub use set::DefaultLoops;
#[doc(hidden)]
pub use set::check_types;
pub use sparse::SparseElement;
#[doc(hidden)]
pub use sparse::{Compress, Expand, SparseParams};
pub use wide::{WideReduce, longest_i32_k};

mod sealed {
    pub trait Sealed {}
}
