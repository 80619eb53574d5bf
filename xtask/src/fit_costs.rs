//! `cargo xtask fit-costs`

use anyhow::Result;

use crate::process::Run;
use crate::workspace::cargo;

const TIMINGS: &str = "crates/gemm-device/timings/hopper.csv";
const CONSTANTS: &str = "crates/gemm-device/src/cost/hopper.rs";

/// The fitter is a program of its own, since it depends on the kernels and the xtask must not.
pub(crate) fn run() -> Result<()> {
    cargo("run --package falchion-fit-costs --").args([TIMINGS, CONSTANTS]).run()
}
