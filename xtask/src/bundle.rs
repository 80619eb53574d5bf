//! `cargo xtask bundle`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::process::Run;
use crate::toolchain::Toolchain;
use crate::workspace::cargo;
use crate::{catalogue, driver, workspace};

const PROGRAMS: [&str; 4] = ["falchion", "falchion-examples", "suite", "cli"];

/// The part of one of cargo's JSON messages that tells of a built program.
#[derive(Deserialize)]
struct Artifact {
    target: Target,
    executable: PathBuf,
}

#[derive(Deserialize)]
struct Target {
    name: String,
}

pub(crate) fn run() -> Result<()> {
    let toolchain = Toolchain::prepare()?;
    let messages = cargo("build --release --message-format=json-render-diagnostics")
        .args(["--package", "falchion-cli", "--bin", "falchion", "--test", "cli"])
        .args(["--package", "falchion-examples", "--bin", "falchion-examples"])
        .args(["--package", "falchion-tests", "--test", "suite"])
        .args(["--features", "cuda"])
        .envs(toolchain.environment())
        .envs([driver::link_variable()?, catalogue::from_working_tree(&toolchain)?])
        .read()?;
    let artifacts: Vec<Artifact> =
        messages.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();

    let dist = workspace::root().join("dist");
    fs::create_dir_all(&dist)?;
    let mut bytes = fs::copy(workspace::root().join("xtask/run-tests"), dist.join("run-tests"))?;
    for program in PROGRAMS {
        let artifact = artifacts.iter().find(|artifact| artifact.target.name == program);
        let built = &artifact.with_context(|| format!("cargo built no `{program}`"))?.executable;
        // Stripping through the profile would rebuild all that a release build has already made.
        let stripped = dist.join(program);
        std::process::Command::new("strip").arg(built).arg("-o").arg(&stripped).read()?;
        bytes += fs::metadata(stripped)?.len();
    }

    let mib = bytes as f64 / f64::from(1 << 20);
    println!("dist/ holds {mib:.1} MiB. On the GPU host, run dist/run-tests or dist/falchion.");
    Ok(())
}
