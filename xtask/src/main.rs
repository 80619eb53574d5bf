//! The workspace's commands, run as `cargo xtask <command>`. Each fetches the tools that it needs.

mod build_ptx;
mod bundle;
mod catalogue;
mod demo;
mod driver;
mod fit_costs;
mod lint;
mod process;
mod python;
mod test;
mod toolchain;
mod workspace;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Builds, tests and packages Falchion.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run a checked GEMM: on the GPU beside cuBLAS if there is one, else on the emulator
    Demo,
    /// Run every package's tests, on the GPU too if there is one
    Test,
    /// Compile and check the shipped kernels, and write their PTX to kernels/ptx
    BuildPtx {
        /// Change nothing, and fail if kernels/ptx is not what the sources give, or if a portable
        /// kernel does not assemble for sm_86, sm_90, sm_100 and sm_120
        #[arg(long)]
        check: bool,
        /// Write to this folder instead
        #[arg(long, value_name = "DIR", conflicts_with = "check")]
        out: Option<PathBuf>,
    },
    /// Put the program and the GPU tests in dist/, for a GPU host that has no Rust
    Bundle,
    /// Fit the cost model's constants to the committed timings, and rewrite them
    FitCosts,
    /// Run rustfmt, clippy, rustdoc, ruff and mypy, with warnings denied
    Lint,
    /// Fetch rust-src and ptxas now, so that other commands can run side by side
    Tools,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo => demo::run(),
        Task::Test => test::run(),
        Task::BuildPtx { check: true, .. } => build_ptx::check(),
        Task::BuildPtx { check: false, out } => build_ptx::write(out),
        Task::Bundle => bundle::run(),
        Task::FitCosts => fit_costs::run(),
        Task::Lint => lint::run(),
        Task::Tools => toolchain::Toolchain::prepare().and_then(|mut it| it.fetch_ptxas()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
