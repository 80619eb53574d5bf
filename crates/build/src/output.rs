//! Writes modules to folders, touching only the files that change.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::error::{IoContext, Result};
use crate::files;
use crate::ptx::Module;

pub(crate) fn write_compressed(modules: &[Module], dir: &Path) -> Result<()> {
    for module in modules {
        let path = dir.join(format!("{}.ptx.gz", module.name));
        files::write_if_changed(&path, gzip(&module.text).at(&path)?)?;
    }
    files::write_if_changed(&dir.join("index.rs"), index(modules))?;
    files::remove_where(dir, |file| {
        file.strip_suffix(".ptx.gz").is_some_and(|name| modules.iter().all(|it| it.name != name))
    })
}

/// The expression by which `entry!` finds a kernel's module, or finds that it has none.
fn index(modules: &[Module]) -> String {
    let line = |Module { name, .. }: &Module| {
        format!("    (\"{name}\", include_bytes!(\"{name}.ptx.gz\")),\n")
    };
    format!(
        "// Written by falchion-build.\n&[\n{}]\n",
        modules.iter().map(line).collect::<String>()
    )
}

pub(crate) fn plain_file(module: &Module, dir: &Path) -> PathBuf {
    dir.join(format!("{}.ptx", module.name))
}

/// Writes plain PTX. What `ptxas` made of a module stays in `dir` only while the module is the same.
pub(crate) fn write_plain(modules: &[Module], dir: &Path) -> Result<()> {
    std::fs::create_dir_all(dir).at(dir)?;
    let (unchanged, changed): (Vec<_>, Vec<_>) =
        modules.iter().partition(|module| files::holds(&plain_file(module, dir), &module.text));
    files::remove_where(dir, |file| {
        unchanged.iter().all(|module| file.split('.').next() != Some(&module.name))
    })?;
    changed.iter().try_for_each(|it| files::write_if_changed(&plain_file(it, dir), &it.text))
}

/// The header holds no name and no time, so equal text gives equal bytes.
fn gzip(text: &str) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(text.as_bytes())?;
    encoder.finish()
}
