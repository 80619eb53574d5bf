//! Looks for installed tools as a build does, for a program that fetches what is missing.

use std::env;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::process;

/// The environment variable that names the `library` folder of `rust-src`.
pub const RUST_SRC_VARIABLE: &str = "FALCHION_RUST_SRC";
/// The environment variable that names the `ptxas` program.
pub const PTXAS_VARIABLE: &str = "FALCHION_PTXAS";
/// The environment variable that names the folder for intermediate files.
pub const TARGET_DIR_VARIABLE: &str = "FALCHION_TARGET_DIR";

/// Finds the `library` folder of the `rust-src` component.
pub fn find_rust_src() -> Result<PathBuf> {
    let library = match env::var_os(RUST_SRC_VARIABLE) {
        Some(dir) => PathBuf::from(dir),
        None => {
            let printed = process::run(process::rustc().arg("--print=sysroot"), "run rustc")?;
            Path::new(printed.stdout.trim()).join("lib/rustlib/src/rust/library")
        }
    };
    core_root(&library)?;
    Ok(library)
}

/// The root source file of `core`.
pub(crate) fn core_root(library: &Path) -> Result<PathBuf> {
    let root = library.join("core/src/lib.rs");
    if root.is_file() { Ok(root) } else { Err(Error::RustSrcMissing { searched: library.into() }) }
}

/// Finds `ptxas`.
pub fn find_ptxas() -> Option<PathBuf> {
    if let Some(program) = env::var_os(PTXAS_VARIABLE) {
        return (!program.is_empty()).then(|| program.into());
    }
    let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os);
    let path = env::var_os("PATH").unwrap_or_default();
    toolkits
        .map(|dir| Path::new(&dir).join("bin"))
        .chain(env::split_paths(&path))
        .map(|dir| dir.join("ptxas").with_extension(env::consts::EXE_EXTENSION))
        .find(|program| program.is_file())
}
