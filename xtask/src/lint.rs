//! `cargo xtask lint`

use anyhow::Result;

use crate::process::Run;
use crate::python::Python;
use crate::toolchain::Toolchain;
use crate::workspace::cargo;
use crate::{catalogue, driver};

/// Each of these compiles code that the others leave out.
const HOST_CONFIGURATIONS: [&str; 4] = [
    "--workspace --all-targets",
    "--workspace --all-targets --features cuda",
    "--package falchion --no-default-features --features cuda",
    "--package falchion-cli --no-default-features",
];

pub(crate) fn run() -> Result<()> {
    cargo("fmt --all --check").run()?;
    Python::prepare()?.lint()?;

    let toolchain = Toolchain::prepare()?;
    eprintln!("Running clippy for the GPU target.");
    catalogue::build(&toolchain).clippy()?;
    toolchain.build("crates/examples", "src/kernels.rs").clippy()?;
    toolchain.build("tests", "src/kernels.rs").clippy()?;

    let environment = [&toolchain.environment()[..], &[driver::link_variable()?]].concat();
    for configuration in HOST_CONFIGURATIONS {
        let mut clippy = cargo(&format!("clippy {configuration} -- --deny warnings"));
        clippy.envs(environment.clone()).run()?;
    }

    // Libraries only: the program has the same name as the facade, and would overwrite its pages.
    cargo("doc --workspace --lib --no-deps --features cuda")
        .envs(environment)
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()
}
