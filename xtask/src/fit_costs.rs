//! `cargo xtask fit-costs`

use anyhow::Result;

use crate::process::Run;
use crate::workspace::cargo;

/// Each table of timings, and the constants that it decides. The second's estimates depend on the first's too.
const FITS: [[&str; 2]; 2] = [
    ["crates/gemm-device/timings/hopper.csv", "crates/gemm-device/src/cost/hopper.rs"],
    [
        "crates/gemm-device/timings/hopper_scientific.csv",
        "crates/gemm-device/src/cost/hopper_scientific.rs",
    ],
];

/// The fitter is a program of its own, since it depends on the kernels and the xtask must not.
pub(crate) fn run() -> Result<()> {
    FITS.iter().try_for_each(|files| cargo("run --package falchion-fit-costs --").args(files).run())
}
