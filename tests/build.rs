//! Builds the test kernels for the GPU, as a user's crate builds its own.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "cuda")]
    if let Err(error) = falchion_build::Build::new("src/kernels.rs").run() {
        panic!("{error}");
    }
}
