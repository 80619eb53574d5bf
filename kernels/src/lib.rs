//! The catalogue of kernels that Falchion ships, with their PTX.
//!
//! It is plumbing for `falchion-gemm-device`: kernels come and go between releases.
//! `falchion::kernels()` lists them.

mod catalogue;

#[doc(hidden)]
pub use catalogue::{F32_GEMMS, F64_GEMMS, repack_16, repack_32, repack_64};
