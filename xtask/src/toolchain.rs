//! Finds the tools that turn kernels into PTX, and fetches those that are missing.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use falchion_build::{Build, tools};

use crate::process::Run;
use crate::workspace::{self, scratch};

/// Pins conda-forge's CUDA packages, so that register counts are the same for everyone.
pub(crate) const CUDA_VERSION: &str = "cuda-version=13.0";

const PTXAS: CondaFile = CondaFile { environment: "assembler", path: "bin/ptxas" };

pub(crate) struct Toolchain {
    rust_src: PathBuf,
    pub(crate) ptxas: Option<PathBuf>,
}

impl Toolchain {
    /// Fetches `rust-src` if it is missing, and takes `ptxas` only if it is at hand.
    pub(crate) fn prepare() -> Result<Self> {
        let ptxas = if env::var_os(tools::PTXAS_VARIABLE).is_some() {
            tools::find_ptxas()
        } else {
            tools::find_ptxas().or_else(|| PTXAS.installed())
        };
        Ok(Self { rust_src: rust_src()?, ptxas })
    }

    /// Fetches `ptxas` if it is not at hand, and `nvdisasm` with it.
    pub(crate) fn fetch_ptxas(&mut self) -> Result<()> {
        if self.ptxas.is_none() {
            ensure!(env::var_os(tools::PTXAS_VARIABLE).is_none(), "FALCHION_PTXAS turns ptxas off");
            let fetched = PTXAS.install(&[CUDA_VERSION, "cuda-nvcc-tools", "cuda-nvdisasm"]);
            self.ptxas = Some(fetched.context("no ptxas; install the CUDA toolkit or micromamba")?);
        }
        Ok(())
    }

    /// A build of the kernels in `source`, a file of the package in the folder `package`.
    pub(crate) fn build(&self, package: &str, source: &str) -> Build {
        Build::new(source)
            .package_dir(workspace::root().join(package))
            .target_dir(target_dir())
            .rust_src(&self.rust_src)
            .ptxas(self.ptxas.clone())
    }

    /// The environment that gives the same tools to build scripts and tests.
    pub(crate) fn environment(&self) -> [(&'static str, OsString); 3] {
        [
            (tools::RUST_SRC_VARIABLE, self.rust_src.clone().into()),
            (tools::PTXAS_VARIABLE, self.ptxas.clone().unwrap_or_default().into()),
            (tools::TARGET_DIR_VARIABLE, target_dir().into()),
        ]
    }
}

/// One folder for all GPU builds, so that `core` is compiled once.
fn target_dir() -> PathBuf {
    env::var_os(tools::TARGET_DIR_VARIABLE).map_or_else(|| scratch("gpu"), PathBuf::from)
}

fn rust_src() -> Result<PathBuf> {
    let installed = tools::find_rust_src();
    if installed.is_ok() || env::var_os(tools::RUST_SRC_VARIABLE).is_some() {
        return Ok(installed?);
    }

    let version = Command::new("rustc").arg("--version").read()?;
    let version = version.split(' ').nth(1).context("rustc printed no version")?;
    let environment = format!("rust-src-{version}");
    let library = CondaFile { environment: &environment, path: "lib/rustlib/src/rust/library" };
    if let Some(library) = library.installed() {
        return Ok(library);
    }

    eprintln!("Fetching rust-src, the source of `core`.");
    let rustup = Command::new("rustup").args(["component", "add", "rust-src"]).output();
    if rustup.is_ok_and(|rustup| rustup.status.success()) {
        return Ok(tools::find_rust_src()?);
    }
    library.install(&["--no-deps", &format!("rust-src={version}")]).context(
        "no rust-src: `rustup component add rust-src` failed, and so did conda-forge; install \
         the component and set FALCHION_RUST_SRC to its `library` folder",
    )
}

/// A file from conda-forge's packages, in an environment under `target/tools`.
pub(crate) struct CondaFile<'a> {
    pub(crate) environment: &'a str,
    pub(crate) path: &'a str,
}

impl CondaFile<'_> {
    pub(crate) fn installed(&self) -> Option<PathBuf> {
        Some(self.prefix().join(self.path)).filter(|file| file.exists())
    }

    pub(crate) fn install(&self, packages: &[&str]) -> Result<PathBuf> {
        Command::new("micromamba")
            .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
            .arg(self.prefix())
            .args(packages)
            .run()?;
        self.installed().with_context(|| format!("the packages hold no {}", self.path))
    }

    fn prefix(&self) -> PathBuf {
        scratch("tools").join(self.environment)
    }
}
