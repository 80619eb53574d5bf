//! File operations that leave cargo's fingerprints alone.

use std::fs::{self, File};
use std::path::Path;

use crate::error::{IoContext, Result};

/// Writes `contents` unless the file already holds them, so that its time stamp tells the truth.
pub(crate) fn write_if_changed(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    if holds(path, &contents) {
        return Ok(());
    }
    if let Some(dir) = path.parent() {
        fs::create_dir_all(dir).at(dir)?;
    }
    fs::write(path, contents).at(path)
}

pub(crate) fn holds(path: &Path, contents: impl AsRef<[u8]>) -> bool {
    fs::read(path).is_ok_and(|found| found == contents.as_ref())
}

/// Removes the files of `dir` whose names `is_stale` picks.
pub(crate) fn remove_where(dir: &Path, is_stale: impl Fn(&str) -> bool) -> Result<()> {
    for entry in fs::read_dir(dir).at(dir)? {
        let entry = entry.at(dir)?;
        if entry.file_name().to_str().is_some_and(&is_stale) {
            fs::remove_file(entry.path()).at(&entry.path())?;
        }
    }
    Ok(())
}

/// Waits for sole use of `dir`, which lasts until the returned file is dropped.
pub(crate) fn lock(dir: &Path) -> Result<File> {
    fs::create_dir_all(dir).at(dir)?;
    let path = dir.join(".falchion-lock");
    let file = File::create(&path).at(&path)?;
    file.lock().at(&path)?;
    Ok(file)
}
