//! The host's side of a GEMM: arguments, checks, the choice of kernel, a plan, and its launch.
//!
//! Most programs use this through the `falchion` crate, whose documentation is the guide. The features
//! `cuda`, `emulator` and `trace` are those of that crate.
//!
//! ```
//! use falchion_gemm_device::Gemm;
//! use falchion_numeric::half_t;
//!
//! let device = falchion_runtime::Device::emulator();
//! let a = device.upload(&[half_t::ONE; 15], (3, 5))?;
//! let mut d = device.zeros::<f32>((3, 3))?;
//! let gemm = Gemm::new(&a, a.t());
//! // Rows of 10 bytes are not aligned, so the plan copies both operands first.
//! assert_eq!(gemm.plan(&d)?.workspace_size(), 256 + 3 * 16);
//! gemm.run(&mut d)?;
//! assert_eq!(d.download()?, [5.0; 9]);
//! # Ok::<(), falchion_gemm_device::Error>(())
//! ```

mod argument;
mod attention;
mod block_scaled;
mod cache;
mod candidates;
mod catalogue;
mod check;
mod choice;
mod coefficient;
mod cost;
mod custom;
mod error;
mod error_kind;
mod gemm;
mod groups;
mod in_turn;
mod job;
mod launcher;
mod list;
mod matrices;
mod moe;
mod multiplicand;
mod params_cache;
mod plan;
mod planner;
mod prepass;
mod product;
mod quantised;
mod request;
mod residency;
mod select;
mod sparse;
mod steps;
mod stock;
pub mod tensor;
mod tilings;
mod tune;
mod uses;
mod verbs;
mod zero_points;

pub use attention::Attention;
pub use block_scaled::{BlockScaledMatrix, BlockScaledMut, BlockScaledRef, ScaleBlock};
pub use catalogue::{KernelInfo, kernels};
pub use choice::Choice;
pub use coefficient::Coefficient;
#[doc(hidden)]
pub use cost::Constants;
pub use custom::CustomEpilogue;
pub use error::{Error, Operand};
pub use falchion_attention::RotaryPairs;
pub use falchion_epilogue::{Activation, Gating};
pub use falchion_gemm_kernel::{
    BitOp, OpClass, Schedule, SparseElement, Tiling, Triangle, longest_i32_k,
    quantised::{BlockType, Codes, Encoding},
};
pub use gemm::{Gemm, StockEpilogue};
pub use job::EpilogueArguments;
pub use list::GemmList;
pub use matrices::{MatrixMuts, MatrixRefs};
pub use moe::{Moe, MoePass};
pub use multiplicand::Multiplicand;
pub use plan::Plan;
pub use quantised::{
    QuantisedLayout, QuantisedMatrix, QuantisedRef, Scheme, StoredTensor, StoredWeight,
};
pub use sparse::{SparseMatrix, SparseRef};
