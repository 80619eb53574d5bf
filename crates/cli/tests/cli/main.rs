//! Runs the `falchion` program as a user does, on the emulator.

mod array;
mod bench;
mod files;
mod gemm;
mod listings;
mod refusals;
mod sandbox;
mod tracing;
mod types;
