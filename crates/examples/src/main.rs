//! Runs the example that is named.

use falchion::Device;
use falchion_examples::{INTEROP, OWN_KERNELS, TIMINGS};
use std::{env, error::Error, process::ExitCode};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let (wanted, examples) = (env::args().nth(1), [OWN_KERNELS, INTEROP, TIMINGS].concat());
    let Some((name, run)) = examples.iter().find(|(name, _)| Some(*name) == wanted.as_deref())
    else {
        let names: Vec<_> = examples.iter().map(|(name, _)| *name).collect();
        eprintln!("Name an example: {}.", names.join(", "));
        return Ok(ExitCode::from(2));
    };
    let device = if cfg!(feature = "cuda") { Device::cuda(0)? } else { Device::emulator() };
    run(&device)?;
    println!("{name} is right on {}.", device.info().name);
    Ok(ExitCode::SUCCESS)
}
