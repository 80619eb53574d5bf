//! The catalogue of kernels that Falchion ships, with their PTX.
//!
//! It is plumbing for `falchion-gemm-device`: kernels come and go between releases.
//! `falchion::kernels()` lists them.

mod catalogue;

pub use catalogue::*;
