//! The checks that only the assembler can make, because it allocates the registers.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{fs, panic, thread};

use crate::error::{Defect, Error, Result};
use crate::{Kernel, Target, files, process};

pub(crate) struct Ptxas<'a> {
    program: &'a Path,
    version: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spills {
    Refused,
    Allowed,
}

impl<'a> Ptxas<'a> {
    pub(crate) fn new(program: &'a Path) -> Result<Self> {
        let version = process::run(Command::new(program).arg("--version"), "run ptxas")?.stdout;
        Ok(Self { program, version })
    }

    /// Checks the kernels on all cores, and fills in their register counts.
    pub(crate) fn check_all(&self, kernels: &mut [Kernel], spills: Spills) -> Result<()> {
        on_all_cores(kernels.iter_mut(), |kernel| self.check(kernel, spills))
    }

    /// Assembles each kernel for those of the `capabilities` that come after its own target.
    pub(crate) fn assemble_for(&self, capabilities: &[u32], kernels: &[Kernel]) -> Result<()> {
        let jobs = kernels.iter().flat_map(|kernel| {
            capabilities.iter().filter_map(move |&it| Some((kernel, kernel.target.successor(it)?)))
        });
        on_all_cores(jobs, |(kernel, gpu)| self.report(kernel, gpu).map(drop))
    }

    fn check(&self, kernel: &mut Kernel, spills: Spills) -> Result<()> {
        let report = self.report(kernel, kernel.target)?;
        if let Some(defect) = find_defect(&report, spills) {
            let Kernel { name, ptx_file, .. } = kernel.clone();
            return Err(Error::Kernel { name, defect, place: None, ptx_file });
        }
        kernel.registers = number_before(" registers", &report);
        Ok(())
    }

    /// Assembles the kernel, unless this version's report on the same text is still there.
    fn report(&self, kernel: &Kernel, gpu: Target) -> Result<String> {
        let log_file = output_file(kernel, gpu, "log");
        let log = fs::read_to_string(&log_file).unwrap_or_default();
        if let Some(report) = log.strip_prefix(&self.version) {
            return Ok(report.to_owned());
        }
        let mut ptxas = Command::new(self.program);
        ptxas.args(["--verbose", "--gpu-name", &gpu.to_string()]).arg(&kernel.ptx_file);
        ptxas.arg("--output-file").arg(output_file(kernel, gpu, "cubin"));
        let action = format!("assemble kernel {} for {gpu}", kernel.name);
        let report = process::run(&mut ptxas, &action)?.stderr;
        files::write_if_changed(&log_file, format!("{}{report}", self.version))?;
        Ok(report)
    }
}

/// What `ptxas` has left of `kernel` for Hopper, once it has been assembled for these `later_gpus` too.
pub(crate) fn hopper_cubin(kernel: &Kernel, later_gpus: &[u32]) -> Option<PathBuf> {
    let own = [Target::SM_90, Target::SM_90A].into_iter().find(|&it| it == kernel.target);
    let gpu = own.or(kernel.target.successor(90).filter(|_| later_gpus.contains(&90)))?;
    Some(output_file(kernel, gpu, "cubin"))
}

fn output_file(kernel: &Kernel, gpu: Target, extension: &str) -> PathBuf {
    let infix = if gpu == kernel.target { String::new() } else { format!("{gpu}.") };
    kernel.ptx_file.with_extension(format!("{infix}{extension}"))
}

fn on_all_cores<T>(
    jobs: impl Iterator<Item = T> + Send,
    run: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let queue = Mutex::new(jobs);
    let next = || queue.lock().ok()?.next();
    let work = || std::iter::from_fn(next).try_for_each(&run);
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|it| it.join().unwrap_or_else(|e| panic::resume_unwind(e)))
    })
}

fn find_defect(report: &str, spills: Spills) -> Option<Defect> {
    let nonzero = |unit| number_before(unit, report).filter(|&bytes| bytes > 0);
    let notice = report.lines().find_map(|line| line.find("(C75").map(|at| line[at..].to_owned()));
    let on_the_stack = match nonzero(" bytes spill stores") {
        Some(bytes) => (spills == Spills::Refused).then_some(Defect::Spill { bytes }),
        None => nonzero(" bytes stack frame").map(|bytes| Defect::StackFrame { bytes }),
    };
    on_the_stack.or_else(|| notice.map(|notice| Defect::Degraded { notice }))
}

fn number_before(unit: &str, report: &str) -> Option<u32> {
    report.match_indices(unit).find_map(|(at, _)| report[..at].rsplit(' ').next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools;

    /// Written by hand, because a build refuses `.local` before it gets as far as `ptxas`.
    const STACKED: &str = ".version 8.4\n.target sm_80\n.address_size 64
        .visible .entry stacked(.param .u64 out) {
            .local .align 8 .b8 frame[64];
            .reg .u64 address, pointer;
            ld.param.u64 pointer, [out];
            cvta.local.u64 address, frame;
            st.u64 [pointer], address;
        }";

    #[test]
    #[ignore = "needs ptxas"]
    fn a_stack_frame_is_found_with_ptxas_and_again_in_its_cached_report() {
        let dir = tempfile::tempdir().unwrap();
        let ptx_file = dir.path().join("stacked.ptx");
        fs::write(&ptx_file, STACKED).unwrap();
        let (name, target) = ("stacked".to_owned(), Target::SM_80);
        let mut kernels = [Kernel::new(name, target, ptx_file)];

        let program = tools::find_ptxas().expect("this test needs ptxas");
        for _ in 0..2 {
            let result = Ptxas::new(&program).unwrap().check_all(&mut kernels, Spills::Allowed);
            assert!(
                matches!(
                    result,
                    Err(Error::Kernel { defect: Defect::StackFrame { bytes: 64 }, .. })
                ),
                "{result:?}"
            );
        }
    }

    #[test]
    #[ignore = "needs ptxas"]
    fn later_gpus_are_tried_with_ptxas_where_the_target_runs_on_them() {
        let dir = tempfile::tempdir().unwrap();
        let kernel = |name: &str, target: Target, body: &str| {
            let ptx_file = dir.path().join(format!("{name}.ptx"));
            let header = format!(".version 8.4\n.target {target}\n.address_size 64");
            fs::write(&ptx_file, format!("{header}\n.entry {name}() {{ {body} }}")).unwrap();
            Kernel::new(name.to_owned(), target, ptx_file)
        };
        let program = tools::find_ptxas().expect("this test needs ptxas");
        let ptxas = Ptxas::new(&program).unwrap();

        let kernels = [kernel("ada", Target::SM_89, "ret;"), kernel("own", Target::SM_90A, "ret;")];
        ptxas.assemble_for(&[86, 120], &kernels).unwrap();
        let files = ["ada.sm_86.cubin", "ada.sm_120.cubin", "own.sm_120.cubin"];
        assert_eq!(files.map(|file| dir.path().join(file).exists()), [false, true, false]);
        let for_hopper = |gpus: &[u32]| kernels.each_ref().map(|it| hopper_cubin(it, gpus));
        let [ada, own] = ["ada.sm_90.cubin", "own.cubin"].map(|file| Some(dir.path().join(file)));
        assert_eq!([for_hopper(&[86]), for_hopper(&[90])], [[None, own.clone()], [ada, own]]);

        let refused = [kernel("refused", Target::SM_80, "wgmma.fence.sync.aligned;")];
        let message = ptxas.assemble_for(&[86], &refused).unwrap_err().to_string();
        assert!(message.starts_with("could not assemble kernel refused for sm_86"), "{message}");
    }
}
