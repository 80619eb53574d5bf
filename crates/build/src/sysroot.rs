//! A private sysroot that holds `core`, compiled for the GPU.
//!
//! Cargo's `-Zbuild-std` would download the dependencies of all of `std`, and reads `rust-src` only
//! from the toolchain's own folder. `core` has no dependencies, so rustc alone can compile it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::{files, flags, process, tools};

/// rustc links this crate into everything. It can be empty, because a kernel may call nothing.
const COMPILER_BUILTINS: &str = "#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]";

/// Returns the sysroot in `target_dir` for this compiler, building it if it is not there.
pub(crate) fn prepare(target_dir: &Path, rust_src: Option<&Path>) -> Result<PathBuf> {
    let sysroot = target_dir.join(format!("sysroot-{:016x}", fingerprint()?));
    let finished = sysroot.join("finished");
    if finished.exists() {
        return Ok(sysroot);
    }

    let core = match rust_src {
        Some(library) => tools::core_root(library)?,
        None => tools::core_root(&tools::find_rust_src()?)?,
    };
    let compiler_builtins = sysroot.join("compiler_builtins.rs");
    files::write_if_changed(&compiler_builtins, COMPILER_BUILTINS)?;
    compile("core", &core, &sysroot)?;
    compile("compiler_builtins", &compiler_builtins, &sysroot)?;
    files::write_if_changed(&finished, "")?;
    Ok(sysroot)
}

fn fingerprint() -> Result<u64> {
    let version = process::run(process::rustc().arg("-vV"), "run rustc")?.stdout;
    let mut hasher = DefaultHasher::new();
    (version, flags::BASELINE, flags::ONE_COPY_OF_EACH_BARRIER).hash(&mut hasher);
    Ok(hasher.finish())
}

fn compile(name: &str, root: &Path, sysroot: &Path) -> Result<()> {
    let mut rustc = process::rustc();
    rustc
        .env("RUSTC_BOOTSTRAP", "1")
        .arg(root)
        .args(["--crate-name", name, "--crate-type=rlib", "--edition=2024", "--cap-lints=allow"])
        .args(["--target", flags::TRIPLE, "-Copt-level=3", "-Ccodegen-units=1"])
        .arg("-Zforce-unstable-if-unmarked")
        .args(flags::BASELINE)
        .args(flags::ONE_COPY_OF_EACH_BARRIER)
        .arg("--sysroot")
        .arg(sysroot)
        .arg("--out-dir")
        .arg(sysroot.join("lib/rustlib").join(flags::TRIPLE).join("lib"));
    let action = format!("compile `{name}` for the GPU (is rust-src of this compiler's version?)");
    process::run(&mut rustc, &action).map(drop)
}
