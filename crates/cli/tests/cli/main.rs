//! Runs the `falchion` program as a user does.
//!
//! `FALCHION_TEST_BACKEND` is the `--backend`, or else `emulator`, and `FALCHION_TEST_PROGRAM` is the
//! program, or else the one that cargo built. Nothing is read from the repository.

mod array;
mod bench;
mod broadcasting;
mod checkpoints;
mod defaults;
mod files;
mod fp8;
mod gemm;
mod integers;
mod listings;
mod manual;
mod outputs;
mod profile;
mod quantised;
mod refusals;
mod sandbox;
mod scientific;
mod sparse;
mod tracing;
mod types;
