//! Runs the `falchion` program as a user does, on the emulator.

mod array;
mod bench;
mod files;
mod fp8;
mod gemm;
mod integers;
mod listings;
mod profile;
mod refusals;
mod sandbox;
mod sparse;
mod tracing;
mod types;
