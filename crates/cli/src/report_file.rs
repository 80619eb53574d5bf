//! A file for a command's report.

use anyhow::{Context, Result, ensure};
use falchion_formats::Destination;
use std::path::{Path, PathBuf};

/// A [`Destination`] whose errors name it.
pub(crate) struct ReportFile {
    path: PathBuf,
    destination: Destination,
}

impl ReportFile {
    pub(crate) fn new(path: &Path) -> Result<Self> {
        let destination = Destination::new(path).with_context(|| cannot_write(path))?;
        Ok(Self { path: path.into(), destination })
    }

    /// Checks that it is not the `other` file, which this `flag` names.
    pub(crate) fn check_spares(&self, other: &Path, flag: &str) -> Result<()> {
        ensure!(
            !self.destination.replaces(other),
            "{}: it is also the file of {flag}, which would be lost",
            cannot_write(&self.path)
        );
        Ok(())
    }

    pub(crate) fn write(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        self.destination.write(contents).with_context(|| cannot_write(&self.path))
    }
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
