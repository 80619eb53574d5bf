//! The shipped kernels: their source, their committed PTX, and the hash that ties the two.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use falchion_build::Build;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::toolchain::Toolchain;
use crate::workspace::{root, scratch};

/// The GPU for which every kernel ships as machine code too.
pub(crate) const HOPPER: u32 = 90;

/// What the PTX is made from.
const SOURCES: [&str; 10] = [
    "crates/arch/src",
    "crates/array/src",
    "crates/attention/src",
    "crates/build/src",
    "crates/epilogue/src",
    "crates/gemm-kernel/src",
    "crates/numeric/src",
    "crates/tile/src",
    "kernels/src",
    "rust-toolchain.toml",
];

pub(crate) fn build(toolchain: &Toolchain) -> Build {
    toolchain
        .build("kernels", "src/catalogue.rs")
        .also_assemble_for([HOPPER])
        .compress_twins_together()
}

pub(crate) fn committed_dir() -> PathBuf {
    root().join("kernels/ptx")
}

/// Where PTX goes that is built from the working tree and not to be committed.
pub(crate) fn working_dir() -> PathBuf {
    scratch("ptx")
}

/// Builds the working tree's PTX. Returns the variable that makes `falchion-kernels` embed it.
pub(crate) fn from_working_tree(toolchain: &Toolchain) -> Result<(&'static str, OsString)> {
    eprintln!("Compiling the catalogue's kernels.");
    build(toolchain).write_to(working_dir())?;
    Ok(("FALCHION_CATALOGUE_PTX", working_dir().into()))
}

/// Whether the committed PTX was built from today's sources. This needs no compiler.
pub(crate) fn hash_is_current() -> Result<bool> {
    let hash = source_hash()?;
    Ok(fs::read_to_string(hash_file()).is_ok_and(|recorded| recorded.trim_end() == hash))
}

pub(crate) fn record_hash(hash: &str) -> Result<()> {
    // Writing the same text again would make cargo rebuild whatever watches the folder.
    let line = format!("{hash}\n");
    if !fs::read_to_string(hash_file()).is_ok_and(|recorded| recorded == line) {
        fs::write(hash_file(), line)?;
    }
    Ok(())
}

pub(crate) fn source_hash() -> Result<String> {
    let mut hasher = Sha256::new();
    for source in SOURCES {
        for entry in WalkDir::new(root().join(source)).sort_by_file_name() {
            let path = entry?.into_path();
            if path.extension().is_some_and(|it| it == "rs" || it == "toml") {
                hasher.update(path.strip_prefix(root())?.as_os_str().as_encoded_bytes());
                hasher.update(Sha256::digest(fs::read(&path)?));
            }
        }
    }
    Ok(format!("{:x}", hasher.finalize()))
}

fn hash_file() -> PathBuf {
    committed_dir().join("sources.sha256")
}
