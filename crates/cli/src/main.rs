//! The `falchion` program: multiplies array files, and times the library beside NVIDIA's.

mod backend;
mod bench;
mod catalogue;
mod device;
mod element;
mod failure;
mod gemm;
mod kernels;
mod limits;
mod operation;
mod profile;
mod report_file;
mod statistics;
mod workload;

use clap::{Parser, Subcommand};
use std::{io, process::ExitCode};
use tracing_subscriber::EnvFilter;

/// Matrix multiplication on NVIDIA tensor cores, or on an emulator of them
#[derive(Parser)]
#[command(name = "falchion", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compute D = alpha·A·B + beta·C on .npy, .npz, safetensors and GGUF files
    Gemm(gemm::Arguments),
    /// Time the GPU kernels beside cuBLASLt or cuSPARSELt, and check their results
    Bench(bench::Arguments),
    /// Verify and time each kernel on a sweep of problems, with cutlass_profiler's flags
    Profile(profile::Arguments),
    /// Time many kernels and schedules on drawn shapes, for fitting the cost model
    Calibrate(bench::calibrate::Arguments),
    /// List the kernels of this build
    Kernels,
    /// List the GPUs and the emulator
    Device,
}

fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::from_default_env())
        .with_writer(io::stderr)
        .init();
    let outcome = match Arguments::parse().command {
        Command::Gemm(arguments) => gemm::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Profile(arguments) => profile::run(&arguments),
        Command::Calibrate(arguments) => bench::calibrate::run(&arguments),
        Command::Kernels => kernels::run(),
        Command::Device => device::run(),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
