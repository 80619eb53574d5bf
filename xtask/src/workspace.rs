//! The workspace's folders and packages.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;

use crate::process::Run;

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the xtask lies in the workspace")
}

/// A path under `target/`, for what the xtask itself makes or fetches.
pub(crate) fn scratch(path: &str) -> PathBuf {
    root().join("target").join(path)
}

/// Cargo, in the workspace's root, with arguments that are separated by spaces.
pub(crate) fn cargo(arguments: &str) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root()).args(arguments.split(' '));
    // `cargo run` set these to describe the xtask. A build script that watches one of them would
    // run again whenever a build by hand follows one from here.
    for (variable, _) in env::vars_os() {
        let name = variable.to_string_lossy();
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&variable);
        }
    }
    cargo
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    features: BTreeMap<String, Vec<String>>,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
}

impl Package {
    pub(crate) fn has_cuda_feature(&self) -> bool {
        self.features.contains_key("cuda")
    }

    /// Whether it is the package of this `name`, or needs that one through those of the `workspace`.
    pub(crate) fn reaches(&self, name: &str, workspace: &[Self]) -> bool {
        let is_needed = |other: &&Self| self.dependencies.iter().any(|it| it.name == other.name);
        self.name == name
            || workspace.iter().filter(is_needed).any(|it| it.reaches(name, workspace))
    }
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    target_directory: PathBuf,
}

fn metadata() -> Result<Metadata> {
    Ok(serde_json::from_str(&cargo("metadata --format-version=1 --no-deps").read()?)?)
}

pub(crate) fn packages() -> Result<Vec<Package>> {
    Ok(metadata()?.packages)
}

/// Where cargo builds.
pub(crate) fn target_directory() -> Result<PathBuf> {
    Ok(metadata()?.target_directory)
}
