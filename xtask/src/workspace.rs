//! The workspace's folders and packages.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use crate::process::{Run, cargo};

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the xtask lies in the workspace")
}

/// A path under `target/`, for what the xtask itself makes or fetches.
pub(crate) fn scratch(path: &str) -> PathBuf {
    root().join("target").join(path)
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    features: BTreeMap<String, Vec<String>>,
}

impl Package {
    pub(crate) fn has_cuda_feature(&self) -> bool {
        self.features.contains_key("cuda")
    }
}

pub(crate) fn packages() -> Result<Vec<Package>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    let json = cargo("metadata --format-version=1 --no-deps").read()?;
    Ok(serde_json::from_str::<Metadata>(&json)?.packages)
}
