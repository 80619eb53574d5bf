//! GEMM kernels, each a main loop x a scheduler x an epilogue.
//!
//! ```
//! use falchion_epilogue::LinearCombination;
//! use falchion_gemm_kernel::{GemmKernel, Persistent, Wgmma};
//! use falchion_numeric::bf16;
//!
//! // 128x256 tiles, a pipeline of 4 stages, and clusters of 2 blocks that share B.
//! type Large = GemmKernel<Wgmma<bf16, 128, 256, 4, 2>, Persistent, LinearCombination>;
//! assert_eq!(Large::DESCRIPTION.tile, [128, 256, 64]);
//! ```
//!
//! A configuration that the GPU cannot run does not compile, and the error states the rule:
//!
//! ```compile_fail,E0080
//! # use falchion_epilogue::LinearCombination;
//! # use falchion_gemm_kernel::{GemmKernel, Persistent, Wgmma};
//! # use falchion_numeric::bf16;
//! type TooDeep = GemmKernel<Wgmma<bf16, 128, 256, 5, 2>, Persistent, LinearCombination>;
//! let _ = TooDeep::DESCRIPTION;
//! ```
//!
//! The configuration types are this crate's interface. What is hidden from these pages is plumbing
//! between Falchion's own crates.
#![no_std]

mod description;
#[cfg(not(target_arch = "nvptx64"))]
#[doc(hidden)]
pub mod host;
mod kernel;
mod main_loop;
mod params;
mod pipeline;
mod repack;
mod scheduler;
mod writer;

pub use description::{Description, OpClass};
#[doc(hidden)]
pub use falchion_arch as arch;
pub use kernel::GemmKernel;
pub use main_loop::{
    AsyncCopy, MainLoop, MmaSync, Multistage, RegisterCopy, Simt, Transfer, Wgmma, Wmma,
};
#[doc(hidden)]
pub use params::Params;
pub use repack::Repack;
#[doc(hidden)]
pub use repack::RepackParams;
pub use scheduler::{Persistent, Scheduler};

mod sealed {
    pub trait Sealed {}
}
