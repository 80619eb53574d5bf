//! Asks cargo which copies of the GPU layers the host package is built with.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::env;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Error, IoContext, Result};
use crate::{flags, process};

/// The packages that a kernel's source file may name.
const GPU_PACKAGES: [&str; 9] = [
    "bytemuck",
    "falchion",
    "falchion-arch",
    "falchion-array",
    "falchion-attention",
    "falchion-epilogue",
    "falchion-gemm-kernel",
    "falchion-numeric",
    "falchion-tile",
];

/// The package that owns a kernel source file.
pub(crate) struct HostPackage {
    pub(crate) name: String,
    pub(crate) dir: PathBuf,
    pub(crate) lock_file: PathBuf,
    /// The GPU packages that it depends on, directly or not, by name.
    pub(crate) gpu_packages: BTreeMap<String, Origin>,
}

/// Where the host's copy of a package comes from.
#[derive(Debug, PartialEq)]
pub(crate) enum Origin {
    Registry {
        index: String,
        version: String,
    },
    /// A path dependency, or cargo's checkout of a git dependency.
    Folder(PathBuf),
}

impl HostPackage {
    pub(crate) fn resolve(dir: &Path) -> Result<Self> {
        let dir = std::path::absolute(dir).at(dir)?;
        let action = format!("read the dependencies of the package in {}", dir.display());
        let mut cargo = process::cargo();
        cargo
            .current_dir(&dir)
            .args(["metadata", "--format-version=1", "--manifest-path=Cargo.toml"])
            .args(["--filter-platform=host-tuple", "--filter-platform", flags::TRIPLE]);
        // In a build script, these may be what turns the dependency on Falchion on.
        if let Ok(features) = env::var("CARGO_CFG_FEATURE") {
            cargo.args(["--features", &features]);
        }

        let failure = |output: String| Error::Tool { action: action.clone(), output };
        let metadata: Metadata = serde_json::from_str(&process::run(&mut cargo, &action)?.stdout)
            .map_err(|error| failure(error.to_string()))?;
        let reachable = metadata.reachable_packages();
        let root = reachable.first().ok_or_else(|| failure("it holds no package".to_owned()))?;

        let mut gpu_packages = BTreeMap::new();
        for package in reachable.iter().filter(|package| GPU_PACKAGES.contains(&&*package.name)) {
            // Of two versions, the one nearer to the host is the one that its source means.
            gpu_packages.entry(package.name.clone()).or_insert_with(|| package.origin());
        }
        let lock_file = metadata.workspace_root.join("Cargo.lock");
        Ok(Self { name: root.name.clone(), dir, lock_file, gpu_packages })
    }
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    resolve: Graph,
    workspace_root: PathBuf,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    version: String,
    source: Option<String>,
    manifest_path: PathBuf,
}

#[derive(Deserialize)]
struct Graph {
    root: Option<String>,
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    id: String,
    dependencies: Vec<String>,
}

impl Metadata {
    /// The root package and all that it depends on, nearest first.
    fn reachable_packages(&self) -> Vec<&Package> {
        let packages: HashMap<_, _> = self.packages.iter().map(|it| (&it.id, it)).collect();
        let nodes: HashMap<_, _> = self.resolve.nodes.iter().map(|it| (&it.id, it)).collect();
        let mut queue: VecDeque<_> = self.resolve.root.iter().collect();
        let mut seen = HashSet::new();
        let mut reachable = Vec::new();
        while let Some(id) = queue.pop_front() {
            if seen.insert(id) {
                reachable.push(packages[id]);
                queue.extend(&nodes[id].dependencies);
            }
        }
        reachable
    }
}

impl Package {
    fn origin(&self) -> Origin {
        let source = self.source.as_deref().unwrap_or_default();
        let index = match source.split_once('+') {
            Some(("registry", url)) => url,
            Some(("sparse", _)) => source,
            _ => return Origin::Folder(self.manifest_path.with_file_name("")),
        };
        Origin::Registry { index: index.to_owned(), version: self.version.clone() }
    }
}
