//! The CUDA driver: whether it has a GPU, and what to link against.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::toolchain::{CUDA_VERSION, CondaFile};
use crate::workspace::scratch;

const LIBRARY_PATH_VARIABLE: &str = "CUDA_LIBRARY_PATH";

const STUB: CondaFile = CondaFile { environment: "driver-stub", path: "lib/stubs/libcuda.so" };

pub(crate) fn gpu_is_present() -> bool {
    let is_hidden =
        env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|it| it.is_empty() || it == "-1");
    let listing = Command::new("nvidia-smi").arg("--list-gpus").output();
    !is_hidden && listing.is_ok_and(|it| it.status.success() && it.stdout.starts_with(b"GPU "))
}

/// The variable that lets `cust` link: it names a folder that holds `lib64/libcuda.so`.
pub(crate) fn link_variable() -> Result<(&'static str, OsString)> {
    if let Some(chosen) = env::var_os(LIBRARY_PATH_VARIABLE) {
        return Ok((LIBRARY_PATH_VARIABLE, chosen));
    }
    let dir = scratch("tools/link");
    let link = dir.join("lib64/libcuda.so");
    if !link.exists() {
        let library = match toolkit_stub().or_else(installed_driver).or_else(|| STUB.installed()) {
            Some(library) => library,
            None => STUB.install(&[CUDA_VERSION, "cuda-driver-dev"]).context(
                "no libcuda to link against; install the driver, the CUDA toolkit or micromamba",
            )?,
        };
        fs::create_dir_all(dir.join("lib64"))?;
        // A copy serves on any system, and programs load the real driver by its own name.
        fs::copy(&library, &link)
            .with_context(|| format!("could not copy {}", library.display()))?;
    }
    Ok((LIBRARY_PATH_VARIABLE, dir.into()))
}

fn toolkit_stub() -> Option<PathBuf> {
    let chosen = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let toolkits = chosen.chain(["/usr/local/cuda".into(), "/opt/cuda".into()]);
    toolkits.map(|dir| dir.join("lib64/stubs/libcuda.so")).find(|stub| stub.exists())
}

/// Looks for the driver's library where the dynamic loader does.
fn installed_driver() -> Option<PathBuf> {
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut on_path = env::split_paths(&search_path).map(|dir| dir.join("libcuda.so.1"));
    on_path.find(|library| library.exists()).or_else(|| {
        let list_cache = |ldconfig| Command::new(ldconfig).arg("-p").output().ok();
        let cache = ["ldconfig", "/sbin/ldconfig"].into_iter().find_map(list_cache)?;
        driver_in_cache(&String::from_utf8_lossy(&cache.stdout)).map(Path::to_owned)
    })
}

fn driver_in_cache(listing: &str) -> Option<&Path> {
    listing.lines().find_map(|line| {
        let (description, path) = line.trim().split_once(" => ")?;
        // The 32-bit driver is often installed too.
        description.strip_prefix("libcuda.so.1 ")?.contains("64").then(|| Path::new(path))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_64_bit_driver_is_picked_from_the_loader_cache() {
        let listing = "3 libs found in cache `/etc/ld.so.cache'
            libcudart.so.13 (libc6,x86-64) => /usr/lib64/libcudart.so.13
            libcuda.so.1 (libc6) => /usr/lib/libcuda.so.1
            libcuda.so.1 (libc6,x86-64) => /usr/lib64/libcuda.so.1";
        assert_eq!(driver_in_cache(listing), Some(Path::new("/usr/lib64/libcuda.so.1")));
    }
}
