//! Finding NVIDIA's libraries in a toolkit that is not on the loader's path.

use itertools::iproduct;
use libloading::Library;
use std::{env, mem, path::PathBuf};

/// Loads the first of these `files` that the toolkit at `CUDA_HOME` or `CUDA_PATH` has, if any.
/// The loader then finds it by its name.
pub(super) fn preload(files: &[&str]) {
    let toolkits =
        ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let mut paths = iproduct!(toolkits, ["lib64", "lib"], files)
        .map(|(toolkit, folder, file)| toolkit.join(folder).join(file));
    // SAFETY: NVIDIA's libraries are sound to load at any time.
    mem::forget(paths.find_map(|path| unsafe { Library::new(path) }.ok()));
}
