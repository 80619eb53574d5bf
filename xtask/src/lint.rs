//! `cargo xtask lint`

use anyhow::Result;

use crate::process::Run;
use crate::python::Python;
use crate::toolchain::Toolchain;
use crate::workspace::cargo;
use crate::{catalogue, driver};

/// Each of these compiles code that the others leave out. The candle binding's `cuda` needs nvcc. It is left out of
/// the first too, since its features would have the second check everything again.
const HOST_CONFIGURATIONS: [&str; 5] = [
    "--workspace --exclude falchion-candle --all-targets",
    "--workspace --exclude falchion-candle --all-targets --features cuda",
    "--package falchion-candle --all-targets",
    "--package falchion --no-default-features --features cuda",
    "--package falchion-cli --no-default-features",
];

/// The examples' own `cuda` adds nothing public, and would compile their kernels again.
const DOCUMENTED: [&str; 2] = [
    "--workspace --exclude falchion-candle --features falchion/cudarc,falchion/cust",
    "--package falchion-candle",
];

pub(crate) fn run() -> Result<()> {
    cargo("fmt --all --check").run()?;
    Python::prepare()?.lint()?;

    let toolchain = Toolchain::prepare()?;
    eprintln!("Running clippy for the GPU target.");
    catalogue::build(&toolchain).clippy()?;
    toolchain.build("crates/examples", "src/kernels.rs").clippy()?;
    toolchain.build("crates/llama", "src/kernels.rs").clippy()?;
    toolchain.build("tests", "src/kernels.rs").clippy()?;

    let environment = [&toolchain.environment()[..], &[driver::link_variable()?]].concat();
    for configuration in HOST_CONFIGURATIONS {
        let mut clippy = cargo(&format!("clippy {configuration} -- --deny warnings"));
        clippy.envs(environment.clone()).run()?;
    }

    // Libraries only: the program has the same name as the facade, and would overwrite its pages.
    DOCUMENTED.into_iter().try_for_each(|packages| {
        let mut doc = cargo(&format!("doc --lib --no-deps {packages}"));
        doc.envs(environment.clone()).env("RUSTDOCFLAGS", "--deny warnings").run()
    })
}
