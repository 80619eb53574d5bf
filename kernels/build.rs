//! Says where the PTX is: the committed copy, unless the xtask has built a newer one.

use std::env;

fn main() {
    println!("cargo::rerun-if-env-changed=FALCHION_CATALOGUE_PTX");
    let committed = || format!("{}/ptx", env!("CARGO_MANIFEST_DIR"));
    let folder = env::var("FALCHION_CATALOGUE_PTX").unwrap_or_else(|_| committed());
    println!("cargo::rustc-cfg=falchion_ptx");
    println!("cargo::rustc-check-cfg=cfg(falchion_ptx)");
    println!("cargo::rustc-env=FALCHION_PTX_DIR={folder}");
}
