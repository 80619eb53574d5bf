fn main() -> Result<(), falchion_build::Error> {
    falchion_build::Build::new("src/kernels.rs").run()
}
