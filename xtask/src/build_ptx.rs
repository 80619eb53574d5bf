//! `cargo xtask build-ptx`

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use falchion_build::{Build, Kernel};
use lzma_rust2::LzmaReader;

use crate::catalogue;
use crate::toolchain::Toolchain;

const REMEDY: &str = "run `cargo xtask build-ptx` and commit kernels/ptx";

/// GPUs that also run the portable kernels: GeForce Ampere, Hopper, and both Blackwells.
const LATER_GPUS: [u32; 4] = [86, catalogue::HOPPER, 100, 120];

/// Writes the PTX to `out`, or else over the committed PTX.
pub(crate) fn write(out: Option<PathBuf>) -> Result<()> {
    let mut toolchain = Toolchain::prepare()?;
    if let Err(error) = toolchain.fetch_ptxas() {
        eprintln!(
            "warning: no machine code, and no check for spills or serialised wgmma: {error:#}"
        );
    }
    match out {
        Some(dir) => build(catalogue::build(&toolchain), &dir),
        None => {
            // Taken first, so that an edit during the build leaves the hash stale and not wrong.
            let hash = catalogue::source_hash()?;
            build(catalogue::build(&toolchain), &catalogue::committed_dir())?;
            catalogue::record_hash(&hash)
        }
    }
}

pub(crate) fn check() -> Result<()> {
    let mut toolchain = Toolchain::prepare()?;
    toolchain.fetch_ptxas()?;
    build(catalogue::build(&toolchain).also_assemble_for(LATER_GPUS), &catalogue::working_dir())?;

    let stale = differing_kernels(&catalogue::working_dir(), &catalogue::committed_dir())?;
    ensure!(stale.is_empty(), "the committed PTX is stale for {}; {REMEDY}", stale.join(", "));
    ensure!(
        catalogue::hash_is_current()?,
        "the PTX is current but its source hash is not; {REMEDY}"
    );
    println!("The committed PTX is up to date.");
    Ok(())
}

fn build(catalogue: Build, dir: &Path) -> Result<()> {
    eprintln!("Compiling the catalogue's kernels.");
    let kernels = catalogue.write_to(dir)?;

    let width = kernels.iter().map(|kernel| kernel.name.len()).fold("kernel".len(), usize::max);
    println!("{:width$}  target  registers", "kernel");
    for Kernel { name, target, registers, .. } in &kernels {
        let registers = registers.map_or("?".to_owned(), |count| count.to_string());
        println!("{name:width$}  {target:6}  {registers:>9}");
    }
    let sizes = fs::read_dir(dir)?.map(|entry| Ok(entry?.metadata()?.len()));
    let total = sizes.sum::<io::Result<u64>>()?;
    println!("{} kernels, {} KiB in {}", kernels.len(), total.div_ceil(1024), dir.display());
    if let Some(plain_dir) = kernels.first().and_then(|kernel| kernel.ptx_file.parent()) {
        println!("Plain PTX and machine code: {}", plain_dir.display());
    }
    Ok(())
}

/// The kernels that only one folder has, or whose text differs. Compressed bytes may differ freely.
fn differing_kernels(left: &Path, right: &Path) -> Result<Vec<String>> {
    let (left, right) = (read_modules(left)?, read_modules(right)?);
    let names: BTreeSet<_> = left.keys().chain(right.keys()).collect();
    Ok(names.into_iter().filter(|&name| left.get(name) != right.get(name)).cloned().collect())
}

fn read_modules(dir: &Path) -> Result<BTreeMap<String, String>> {
    let unreadable = |path: &Path| format!("could not read {}; {REMEDY}", path.display());
    let mut modules = BTreeMap::new();
    for entry in fs::read_dir(dir).with_context(|| unreadable(dir))? {
        let entry = entry?;
        if entry.file_name() == "index.rs" {
            modules.insert("their index".to_owned(), fs::read_to_string(entry.path())?);
        } else if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".ptx.lzma") {
            let text = LzmaReader::new_mem_limit(&*fs::read(entry.path())?, u32::MAX, None)
                .and_then(io::read_to_string);
            modules.insert(name.to_owned(), text.with_context(|| unreadable(&entry.path()))?);
        }
    }
    Ok(modules)
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Write;

    use lzma_rust2::{LzmaOptions, LzmaWriter};
    use tempfile::TempDir;

    use super::*;

    fn folder(preset: u32, modules: &[(&str, &str)]) -> TempDir {
        let dir = TempDir::new().unwrap();
        for (name, text) in modules {
            let file = File::create(dir.path().join(format!("{name}.ptx.lzma"))).unwrap();
            let mut writer =
                LzmaWriter::new_use_header(file, &LzmaOptions::with_preset(preset), None).unwrap();
            writer.write_all(text.as_bytes()).unwrap();
            writer.finish().unwrap();
        }
        dir
    }

    #[test]
    fn changed_added_and_removed_kernels_are_stale_and_recompressed_ones_are_not() {
        let built = folder(6, &[("same", "a"), ("changed", "b"), ("added", "")]);
        let kept = folder(0, &[("same", "a"), ("changed", "c"), ("removed", "")]);
        let stale = differing_kernels(built.path(), kept.path()).unwrap();
        assert_eq!(stale, ["added", "changed", "removed"]);
    }
}
