//! The host's side of a GEMM: arguments, checks, the choice of kernel, a plan, and its launch.
//!
//! Most programs use this through the `falchion` crate, whose documentation is the guide.

mod arguments;
mod catalogue;
mod check;
mod error;
mod plan;
mod select;

pub use arguments::Gemm;
pub use catalogue::{KernelInfo, kernels};
pub use error::{Error, Operand};
pub use plan::Plan;
