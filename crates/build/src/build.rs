//! The builder, and the order of a build's steps.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};

use crate::error::{CANARY, Error, IoContext, Result};
use crate::gpu_crate::GpuCrate;
use crate::host::HostPackage;
use crate::output::Twins;
use crate::ptx::{Module, Program};
use crate::ptxas::{Ptxas, Spills, hopper_cubin};
use crate::{Kernel, canary, files, flags, output, sysroot, tools};

/// A build of all the kernels in one source file.
#[derive(Clone, Debug)]
#[must_use]
pub struct Build {
    source: PathBuf,
    package_dir: PathBuf,
    target_dir: Option<PathBuf>,
    rust_src: Option<PathBuf>,
    ptxas: Option<PathBuf>,
    later_gpus: Vec<u32>,
    spills: Spills,
    twins: Twins,
}

impl Build {
    /// Prepares to build the module in `source`, a path from the root of its package.
    pub fn new(source: impl Into<PathBuf>) -> Self {
        Self {
            source: source.into(),
            package_dir: env::var_os("CARGO_MANIFEST_DIR").map_or(".".into(), PathBuf::from),
            target_dir: env::var_os(tools::TARGET_DIR_VARIABLE).map(PathBuf::from),
            rust_src: None,
            ptxas: tools::find_ptxas(),
            later_gpus: Vec::new(),
            spills: Spills::Refused,
            twins: Twins::Apart,
        }
    }

    /// Sets the package that owns the source file. In a build script it is the script's own.
    pub fn package_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { package_dir: dir.into(), ..self }
    }

    /// Sets the folder for intermediate files. Builds that share one compile `core` only once.
    pub fn target_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { target_dir: Some(dir.into()), ..self }
    }

    /// Sets the `library` folder of the `rust-src` component.
    pub fn rust_src(self, dir: impl Into<PathBuf>) -> Self {
        Self { rust_src: Some(dir.into()), ..self }
    }

    /// Sets the `ptxas` program. With `None`, the checks that need it are left out.
    pub fn ptxas(self, program: Option<PathBuf>) -> Self {
        Self { ptxas: program, ..self }
    }

    /// Has `ptxas` also assemble each kernel for GPUs of these capabilities, such as 86 and 120,
    /// wherever its target runs on them. That is what their drivers will do, so a refusal fails the
    /// build. With 90 among them, every kernel is written with its machine code for Hopper.
    pub fn also_assemble_for(self, capabilities: impl IntoIterator<Item = u32>) -> Self {
        Self { later_gpus: capabilities.into_iter().collect(), ..self }
    }

    /// Lets kernels pass that have more values live than registers. Their results are the same, and
    /// a few bytes spilled outside the main loop cost little.
    pub fn allow_spills(self) -> Self {
        Self { spills: Spills::Allowed, ..self }
    }

    /// Puts kernels whose names differ only as `_f16_` and `_bf16_`, or by `_deep` or `_sm90` at the end, in one file. That has
    /// `_f16-bf16_` in its name, and no such ending. Each after the first then takes about a sixth of the room.
    pub fn compress_twins_together(self) -> Self {
        Self { twins: Twins::Together, ..self }
    }

    /// Builds from a build script: writes the modules under `OUT_DIR`, gives their folder to the
    /// crate as `FALCHION_PTX_DIR`, and tells cargo when to run the script again.
    pub fn run(self) -> Result<(), Error> {
        let ptx_dir = out_dir()?.join("ptx");
        let (_, inputs) = self.build(&ptx_dir)?;
        for input in inputs {
            println!("cargo::rerun-if-changed={}", input.display());
        }
        for variable in
            [tools::TARGET_DIR_VARIABLE, tools::RUST_SRC_VARIABLE, tools::PTXAS_VARIABLE]
        {
            println!("cargo::rerun-if-env-changed={variable}");
        }
        println!("cargo::rustc-cfg=falchion_ptx");
        println!("cargo::rustc-check-cfg=cfg(falchion_ptx)");
        println!("cargo::rustc-env=FALCHION_PTX_DIR={}", ptx_dir.display());
        Ok(())
    }

    /// Builds from any program, and returns the kernels in order of name.
    ///
    /// Afterwards `ptx_dir` holds a `NAME.ptx.lzma` for each kernel, perhaps with a
    /// `NAME.sm_90.cubin.lzma`, and no other file of those kinds.
    /// If a check fails, it is left as it was.
    pub fn write_to(self, ptx_dir: impl AsRef<Path>) -> Result<Vec<Kernel>, Error> {
        self.build(ptx_dir.as_ref()).map(|(kernels, _)| kernels)
    }

    /// Runs clippy on the source file and the layers under it as the GPU sees them, which a lint of
    /// the host crate never does. Warnings are errors.
    pub fn clippy(self) -> Result<(), Error> {
        let (gpu_crate, _lock) = self.generate()?;
        gpu_crate.clippy()
    }

    /// Returns the kernels, and the files that they were made from.
    fn build(&self, ptx_dir: &Path) -> Result<(Vec<Kernel>, Vec<PathBuf>)> {
        let (gpu_crate, _lock) = self.generate()?;
        let program = Program::parse(&gpu_crate.compile(&flags::ONE_COPY_OF_EACH_BARRIER)?);
        canary::check(&program)?;

        let mut modules: Vec<_> = program
            .entries()
            .filter(|entry| entry.name != CANARY && entry.has_threads())
            .map(|entry| Module::extract(&program, entry))
            .collect::<Result<_>>()?;
        if modules.is_empty() {
            return Err(Error::NoKernels { path: self.source.clone() });
        }
        modules.sort_by(|a, b| a.name.cmp(&b.name));

        let kernels = self.check(&modules, &gpu_crate)?;
        output::write_compressed(&kernels, self.twins, ptx_dir)?;
        Ok((kernels, gpu_crate.inputs()?))
    }

    fn check(&self, modules: &[Module], gpu_crate: &GpuCrate) -> Result<Vec<Kernel>> {
        let dir = &gpu_crate.modules_dir();
        // Written first, so that an error can point to the PTX that it is about.
        output::write_plain(modules, dir)?;
        let mut kernels = Vec::new();
        for module in modules {
            let ptx_file = output::plain_file(module, dir);
            let name = module.name.clone();
            if let Err(defect) = module.check() {
                let place = gpu_crate.place_of(&name, &defect);
                return Err(Error::Kernel { name, defect, place, ptx_file });
            }
            kernels.push(Kernel::new(name, module.target, ptx_file));
        }
        if let Some(program) = &self.ptxas {
            let ptxas = Ptxas::new(program)?;
            ptxas.check_all(&mut kernels, self.spills)?;
            ptxas.assemble_for(&self.later_gpus, &kernels)?;
            for kernel in &mut kernels {
                kernel.hopper_cubin_file = hopper_cubin(kernel, &self.later_gpus);
            }
        }
        Ok(kernels)
    }

    /// Returns the crate round the source file, and a lock that keeps other builds away from it.
    pub(crate) fn generate(&self) -> Result<(GpuCrate, File)> {
        let host = HostPackage::resolve(&self.package_dir)?;
        let source = host.dir.join(&self.source);
        source.metadata().at(&source)?;

        let target_dir = match &self.target_dir {
            Some(dir) => std::path::absolute(dir).at(dir)?,
            None => out_dir()?.join("target"),
        };
        let lock = files::lock(&target_dir)?;
        let sysroot = sysroot::prepare(&target_dir, self.rust_src.as_deref())?;
        Ok((GpuCrate::generate(host, &source, target_dir, sysroot)?, lock))
    }
}

fn out_dir() -> Result<PathBuf> {
    env::var_os("OUT_DIR").map(PathBuf::from).ok_or(Error::NotInBuildScript)
}
