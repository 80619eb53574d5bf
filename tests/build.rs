//! Lists the shipped kernels, and builds the test kernels for the GPU as a user's crate builds its own.

use std::{error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    const INDEX: &str = "../kernels/ptx/index.rs";
    println!("cargo::rerun-if-changed={INDEX}");
    let index = fs::read_to_string(INDEX)?;
    let names = Vec::from_iter(index.lines().filter_map(|line| line.split('"').nth(1)));
    println!("cargo::rustc-env=FALCHION_SHIPPED_KERNELS={}", names.join(" "));

    #[cfg(feature = "cuda")]
    falchion_build::Build::new("src/kernels.rs").run()?;
    Ok(())
}
