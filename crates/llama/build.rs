//! Compiles the kernels for the GPU, if there is to be one.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "cuda")]
    if let Err(error) = falchion_build::Build::new("src/kernels.rs").run() {
        panic!("{error}");
    }
}
