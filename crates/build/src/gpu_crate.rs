//! The crate that is generated round a source file, and the cargo that compiles it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::error::{Defect, IoContext, Result, SourceLine};
use crate::host::{HostPackage, Origin};
use crate::{canary, diagnostics, files, flags, process, ptx};

const PROFILE: &str = "gpu";

pub(crate) struct GpuCrate {
    name: String,
    host: HostPackage,
    target_dir: PathBuf,
    sysroot: PathBuf,
}

impl GpuCrate {
    pub(crate) fn generate(
        host: HostPackage,
        source: &Path,
        target_dir: PathBuf,
        sysroot: PathBuf,
    ) -> Result<Self> {
        let name = format!("{}_{}", host.name, source.file_stem().unwrap_or_default().display())
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let this = Self { name, host, target_dir, sysroot };
        let dir = this.dir();
        files::write_if_changed(&dir.join("Cargo.toml"), this.manifest())?;
        files::write_if_changed(&dir.join("lib.rs"), crate_root(source))?;
        // Cargo keeps the versions of the packages that it still needs, and drops the others.
        let lock_file = fs::read(&this.host.lock_file).at(&this.host.lock_file)?;
        files::write_if_changed(&dir.join("Cargo.lock"), lock_file)?;
        Ok(this)
    }

    /// Returns the PTX of all the kernels together.
    pub(crate) fn compile(&self, flags: &[&str]) -> Result<String> {
        self.emit("all.ptx", flags, &[])
    }

    /// Compiles it again with line tables, to find where a `kernel` comes by its `defect`.
    pub(crate) fn place_of(&self, kernel: &str, defect: &Defect) -> Option<SourceLine> {
        let line_tables = ["-Cdebuginfo=line-tables-only"];
        let ptx = self.emit("lines.ptx", &flags::ONE_COPY_OF_EACH_BARRIER, &line_tables).ok()?;
        ptx::place_of(&ptx, kernel, defect, &self.host.dir)
    }

    /// `flags` are for all the layers, and `own_flags` for this crate alone.
    fn emit(&self, file: &str, flags: &[&str], own_flags: &[&str]) -> Result<String> {
        const ACTION: &str = "compile the kernels for the GPU";
        let ptx_file = self.dir().join(file);
        let mut cargo = self.cargo("rustc", &[flags, &["-Awarnings"]].concat());
        cargo
            .args(["--message-format=json", "--"])
            .arg(format!("--emit=asm={}", ptx_file.display()));
        cargo.args(flags::INLINE_AND_UNROLL).arg(flags::NO_HOISTING).args(own_flags);
        if !ptx_file.exists() {
            // Cargo does not know of that file, and would not make it again.
            let root = self.dir().join("lib.rs");
            fs::write(&root, fs::read(&root).at(&root)?).at(&root)?;
        }
        process::run_explained(&mut cargo, ACTION, diagnostics::errors)?;
        fs::read_to_string(&ptx_file).at(&ptx_file)
    }

    pub(crate) fn clippy(&self) -> Result<()> {
        // `cargo clippy` would pass over the layers, which are not members of this workspace.
        let mut cargo = self.cargo("check", &["-Dwarnings"]);
        cargo.env("RUSTC_WRAPPER", "clippy-driver");
        process::run(&mut cargo, "pass clippy on the GPU target").map(drop)
    }

    /// The files that the last compilation depended on.
    pub(crate) fn inputs(&self) -> Result<Vec<PathBuf>> {
        let artifacts = self.target_dir.join(flags::TRIPLE).join(PROFILE);
        let dep_info = artifacts.join(format!("lib{}.d", self.name));
        let mut inputs = prerequisites(&fs::read_to_string(&dep_info).at(&dep_info)?);
        inputs.retain(|input| !input.starts_with(&self.target_dir));
        inputs.push(self.host.lock_file.clone());
        Ok(inputs)
    }

    /// The folder for each kernel's plain PTX and machine code.
    pub(crate) fn modules_dir(&self) -> PathBuf {
        self.dir().join("modules")
    }

    fn dir(&self) -> PathBuf {
        self.target_dir.join(&self.name)
    }

    fn cargo(&self, subcommand: &str, flags: &[&str]) -> Command {
        let sysroot = format!("--sysroot={}", self.sysroot.display());
        let rustflags = [&flags::BASELINE, flags, &[&sysroot]].concat().join("\x1f");

        let mut cargo = process::cargo();
        // A build script's environment describes the host's build, and none of that holds here.
        for (variable, _) in env::vars_os() {
            let has_prefix = |prefix| variable.to_string_lossy().starts_with(prefix);
            if ["CARGO_CFG_", "CARGO_FEATURE_", "CARGO_PROFILE_"].into_iter().any(has_prefix) {
                cargo.env_remove(&variable);
            }
        }
        // Such as clippy. An empty one wins over configuration files, but stops cargo from remembering what rustc is.
        if env::var_os("RUSTC_WORKSPACE_WRAPPER").is_some() {
            cargo.env("RUSTC_WORKSPACE_WRAPPER", "");
        }
        cargo
            // The host's cargo configuration says where packages come from, if they are vendored.
            .current_dir(&self.host.dir)
            .args([subcommand, "--quiet", "--offline", "--profile", PROFILE])
            .args(["--target", flags::TRIPLE, "--manifest-path"])
            .arg(self.dir().join("Cargo.toml"))
            .env("RUSTC_BOOTSTRAP", "1")
            // Set, not just removed, so that they win over configuration files too.
            .env("CARGO_ENCODED_RUSTFLAGS", rustflags)
            .env("CARGO_INCREMENTAL", "0")
            // The host's cargo holds the locks of its own folders until this one is done.
            .env("CARGO_TARGET_DIR", &self.target_dir)
            .env("CARGO_BUILD_BUILD_DIR", &self.target_dir);
        cargo
    }

    fn manifest(&self) -> String {
        let packages = &self.host.gpu_packages;
        let mut dependencies = String::new();
        let mut patches = String::new();
        // If the host has patched some packages, those from the registry must see the same ones.
        let has_registry_layer = packages.iter().any(|(name, origin)| {
            name.starts_with("falchion") && matches!(origin, Origin::Registry { .. })
        });
        for (name, origin) in packages {
            let location = match origin {
                Origin::Registry { index, version } => {
                    format!("version = \"={version}\", registry-index = {}", toml_string(index))
                }
                Origin::Folder(dir) => format!("path = {}", toml_string(&dir.to_string_lossy())),
            };
            dependencies += &format!("{name} = {{ {location}, default-features = false }}\n");
            if has_registry_layer && matches!(origin, Origin::Folder(_)) {
                patches += &format!("{name} = {{ {location} }}\n");
            }
        }
        let name = &self.name;
        // A static library is optimised as a whole, like a program, but needs no linker.
        format!(
            r#"[package]
name = "{name}"
edition = "2024"

[lib]
path = "lib.rs"
crate-type = ["staticlib"]

[dependencies]
{dependencies}
[patch.crates-io]
{patches}
[profile.{PROFILE}]
inherits = "release"
opt-level = 3
lto = "fat"
codegen-units = 1
debug = false
debug-assertions = false
overflow-checks = false

[workspace]
"#
        )
    }
}

/// JSON's escapes are also TOML's.
fn toml_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn crate_root(source: &Path) -> String {
    let module = module_declaration(source);
    let canary = canary::SOURCE;
    format!(
        r#"#![no_std]
#![feature(abi_ptx, asm_experimental_arch)]
#![allow(dead_code, unused_features, reason = "some of the source may be for the host alone")]
#![deny(unexpected_cfgs, reason = "the GPU's copy of the source has none of the host's features")]

{module}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {{
    unsafe {{ core::arch::asm!("trap;", options(noreturn)) }}
}}

{canary}"#
    )
}

/// Declares `source` so that its submodules are found where the host's `mod` finds them.
fn module_declaration(source: &Path) -> String {
    let module =
        if source.ends_with("mod.rs") { source.parent().unwrap_or(source) } else { source };
    let name = module.file_stem().unwrap_or_default().to_string_lossy();
    let is_identifier = name.chars().all(|c| c.is_alphanumeric() || c == '_')
        && !name.starts_with(|c: char| c.is_ascii_digit());
    match module.parent() {
        // `#[path]` on the file itself would look for submodules beside it, not below it.
        Some(dir) if is_identifier => {
            format!("#[path = {dir:?}]\nmod host {{ pub mod r#{name}; }}\npub use host::r#{name};")
        }
        _ => format!("#[path = {source:?}]\npub mod kernels;"),
    }
}

/// The files after the colon of a Makefile rule.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let (_, files) = rule.split_once(": ").unwrap_or_default();
    let files = files.trim_end().replace("\\ ", "\0");
    files.split(' ').map(|file| file.replace('\0', " ").into()).collect()
}
