//! Replaces a file whole or not at all.

use anyhow::{Context, Result, ensure};
use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};
use tempfile::NamedTempFile;

/// A path that could be written when it was checked, so that a typo costs no long run.
#[derive(Debug)]
pub(crate) struct Destination {
    path: PathBuf,
    /// A pipe or a device such as `/dev/null`, which is written to and never replaced.
    is_stream: bool,
}

impl Destination {
    pub(crate) fn new(path: &Path) -> Result<Self> {
        Self::check(path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn check(path: &Path) -> Result<Self> {
        let destination = match fs::metadata(path) {
            Ok(existing) if existing.is_file() => {
                ensure!(!existing.permissions().readonly(), "it is read-only");
                // Replace what a link points to, not the link.
                Self { path: path.canonicalize()?, is_stream: false }
            }
            Ok(existing) => {
                ensure!(!existing.is_dir(), "it is a folder");
                return Ok(Self { path: path.into(), is_stream: true });
            }
            Err(_) => Self { path: path.into(), is_stream: false },
        };
        destination.draft()?;
        Ok(destination)
    }

    /// Makes the file hold `parts`, one after another.
    pub(crate) fn write(&self, parts: &[&[u8]]) -> Result<()> {
        self.replace(parts).with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn replace(&self, parts: &[&[u8]]) -> io::Result<()> {
        let fill = |mut file: &File| parts.iter().try_for_each(|part| file.write_all(part));
        if self.is_stream {
            return fill(&File::create(&self.path)?);
        }
        let draft = self.draft()?;
        if let Ok(existing) = fs::metadata(&self.path) {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        fill(draft.as_file())?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        Ok(())
    }

    /// A new file in the same folder, since a rename cannot cross file systems.
    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(Path::new(""));
        // Unlike `tempfile_in`, this gives the permissions of any other new file.
        tempfile::Builder::new().prefix(".falchion").make_in(folder, |path| File::create_new(path))
    }
}
