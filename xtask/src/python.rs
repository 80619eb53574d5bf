//! The Python package's checks and tests, in a virtual environment under `target/`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;
use crate::workspace;

const TOOLS: [&str; 5] = ["ml_dtypes", "mypy~=2.0", "numpy>=2.1", "pytest", "ruff~=0.17.0"];

pub(crate) struct Python(PathBuf);

impl Python {
    /// It keeps whatever else has been installed there, such as PyTorch.
    pub(crate) fn prepare() -> Result<Self> {
        let folder = workspace::scratch("python");
        let python = Self(folder.join("bin/python"));
        if !folder.join("bin/pip").exists() {
            let made = Command::new("python3").args(["-m", "venv"]).arg(&folder).run();
            made.context("Python 3.10 or later is needed, with its `venv`")?;
        }
        python.module("pip install --quiet --disable-pip-version-check").args(TOOLS).run()?;
        Ok(python)
    }

    pub(crate) fn lint(&self) -> Result<()> {
        [
            "ruff format --check --config pyproject.toml ..",
            "ruff check --config pyproject.toml ..",
            "mypy",
        ]
        .iter()
        .try_for_each(|it| self.module(it).run())
    }

    /// With the extension that cargo has just built. To install the package would compile the kernels again.
    pub(crate) fn test(&self) -> Result<()> {
        let source = package().join("python");
        let built = workspace::target_directory()?.join("debug/lib_native.so");
        fs::copy(built, source.join("falchion/_native.abi3.so"))?;
        self.module("pytest --quiet").env("PYTHONPATH", source).run()
    }

    fn module(&self, arguments: &str) -> Command {
        let mut python = Command::new(&self.0);
        python.current_dir(package()).arg("-m").args(arguments.split(' '));
        python
    }
}

fn package() -> PathBuf {
    workspace::root().join("crates/python")
}
