//! The checks that only the assembler can make, because it allocates the registers.

use std::num::NonZero;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::{fs, panic, thread};

use crate::error::{Defect, Error, Result};
use crate::{Kernel, files, process};

pub(crate) struct Ptxas<'a> {
    program: &'a Path,
    version: String,
}

impl<'a> Ptxas<'a> {
    pub(crate) fn new(program: &'a Path) -> Result<Self> {
        let version = process::run(Command::new(program).arg("--version"), "run ptxas")?.stdout;
        Ok(Self { program, version })
    }

    /// Checks the kernels on all cores, and fills in their register counts.
    pub(crate) fn check_all(&self, kernels: &mut [Kernel]) -> Result<()> {
        let queue = Mutex::new(kernels.iter_mut());
        let next = || queue.lock().ok()?.next();
        let work = || std::iter::from_fn(next).try_for_each(|kernel| self.check(kernel));
        thread::scope(|scope| {
            let cores = thread::available_parallelism().map_or(1, NonZero::get);
            let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .try_for_each(|it| it.join().unwrap_or_else(|e| panic::resume_unwind(e)))
        })
    }

    fn check(&self, kernel: &mut Kernel) -> Result<()> {
        let report = self.report(kernel)?;
        if let Some(defect) = find_defect(&report) {
            let Kernel { name, ptx_file, .. } = kernel.clone();
            return Err(Error::Kernel { name, defect, ptx_file });
        }
        kernel.registers = number_before(" registers", &report);
        Ok(())
    }

    /// Assembles the kernel, unless this version's report on the same text is still there.
    fn report(&self, kernel: &Kernel) -> Result<String> {
        let log_file = kernel.ptx_file.with_extension("log");
        let log = fs::read_to_string(&log_file).unwrap_or_default();
        if let Some(report) = log.strip_prefix(&self.version) {
            return Ok(report.to_owned());
        }
        let mut ptxas = Command::new(self.program);
        ptxas.args(["--verbose", "--gpu-name", &kernel.target.to_string()]).arg(&kernel.ptx_file);
        ptxas.arg("--output-file").arg(kernel.ptx_file.with_extension("cubin"));
        let report = process::run(&mut ptxas, &format!("assemble kernel {}", kernel.name))?.stderr;
        files::write_if_changed(&log_file, format!("{}{report}", self.version))?;
        Ok(report)
    }
}

fn find_defect(report: &str) -> Option<Defect> {
    let nonzero = |unit| number_before(unit, report).filter(|&bytes| bytes > 0);
    let notice = report.lines().find_map(|line| line.find("(C75").map(|at| line[at..].to_owned()));
    nonzero(" bytes spill stores")
        .map(|bytes| Defect::Spill { bytes })
        .or_else(|| nonzero(" bytes stack frame").map(|bytes| Defect::StackFrame { bytes }))
        .or_else(|| notice.map(|notice| Defect::Degraded { notice }))
}

fn number_before(unit: &str, report: &str) -> Option<u32> {
    report.match_indices(unit).find_map(|(at, _)| report[..at].rsplit(' ').next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Target, tools};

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
        let mut kernels = [Kernel { name, target, registers: None, ptx_file }];

        let program = tools::find_ptxas().expect("this test needs ptxas");
        for _ in 0..2 {
            let result = Ptxas::new(&program).unwrap().check_all(&mut kernels);
            assert!(
                matches!(
                    result,
                    Err(Error::Kernel { defect: Defect::StackFrame { bytes: 64 }, .. })
                ),
                "{result:?}"
            );
        }
    }
}
