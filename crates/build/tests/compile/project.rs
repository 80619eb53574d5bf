//! Small packages to build.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use falchion_build::{Build, Defect, Error, Kernel};
use lzma_rust2::LzmaReader;

const PRELUDE: &str = "//! Kernels.\nuse core::arch::asm;\nuse falchion_arch::kernel;\n";

/// A package in `host` with kernels in `src/kernels.rs`, and a small `falchion-arch` in `arch`.
pub(crate) struct Project {
    pub(crate) dir: PathBuf,
    name: &'static str,
}

impl Project {
    pub(crate) fn new(name: &'static str, kernels: &str) -> Self {
        let project = Self { dir: Path::new(env!("CARGO_TARGET_TMPDIR")).join(name), name };
        if project.dir.exists() {
            fs::remove_dir_all(&project.dir).unwrap();
        }
        project.write("arch/Cargo.toml", &manifest("falchion-arch"));
        project.write("arch/src/lib.rs", include_str!("fixtures/arch.rs"));
        project.depend_on_arch("path = '../arch'");
        project.write("host/src/lib.rs", "");
        project.write_kernels(kernels);
        project
    }

    pub(crate) fn depend_on_arch(&self, location: &str) {
        let dependency = format!("[dependencies]\nfalchion-arch = {{ {location} }}\n");
        self.write("host/Cargo.toml", &(manifest(self.name) + &dependency));
    }

    pub(crate) fn write_kernels(&self, kernels: &str) {
        self.write("host/src/kernels.rs", &format!("{PRELUDE}{kernels}"));
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        let path = self.dir.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// A build without `ptxas`.
    pub(crate) fn builder(&self) -> Build {
        let own = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gpu");
        Build::new("src/kernels.rs")
            .package_dir(self.dir.join("host"))
            .target_dir(env::var_os("FALCHION_TARGET_DIR").map_or(own, PathBuf::from))
            .ptxas(None)
    }

    pub(crate) fn build(&self) -> Result<Vec<Kernel>, Error> {
        self.builder().write_to(self.dir.join("ptx"))
    }

    pub(crate) fn builder_with_ptxas(&self) -> Build {
        let ptxas = falchion_build::tools::find_ptxas().expect("this test needs ptxas");
        self.builder().ptxas(Some(ptxas))
    }

    pub(crate) fn build_with_ptxas(&self) -> Result<Vec<Kernel>, Error> {
        self.builder_with_ptxas().write_to(self.dir.join("ptx"))
    }

    pub(crate) fn module_file(&self, kernel: &str) -> PathBuf {
        self.dir.join(format!("ptx/{kernel}.ptx.lzma"))
    }

    pub(crate) fn module(&self, kernel: &str) -> String {
        let file = fs::File::open(self.module_file(kernel)).unwrap();
        io::read_to_string(LzmaReader::new_mem_limit(file, u32::MAX, None).unwrap()).unwrap()
    }
}

#[track_caller]
pub(crate) fn defect(result: Result<Vec<Kernel>, Error>) -> Defect {
    match result {
        Err(Error::Kernel { defect, .. }) => defect,
        other => panic!("expected a defect, got {other:?}"),
    }
}

fn manifest(name: &str) -> String {
    format!("[package]\nname = '{name}'\nedition = '2024'\n[workspace]\n")
}
