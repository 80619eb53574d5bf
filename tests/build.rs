//! Lists the shipped kernels, and builds the test kernels for the GPU as a user's crate builds its own.

use std::{error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    const SHIPPED: &str = "../kernels/ptx";
    println!("cargo::rerun-if-changed={SHIPPED}");
    let mut names = Vec::new();
    for entry in fs::read_dir(SHIPPED)? {
        let file = entry?.file_name();
        names.extend(file.to_string_lossy().strip_suffix(".ptx.lzma").map(str::to_owned));
    }
    names.sort();
    println!("cargo::rustc-env=FALCHION_SHIPPED_KERNELS={}", names.join(" "));

    #[cfg(feature = "cuda")]
    falchion_build::Build::new("src/kernels.rs").run()?;
    Ok(())
}
