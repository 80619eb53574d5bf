//! `falchion device`: the GPUs and the emulator.

use crate::{
    backend,
    failure::{Failure, say},
};
use falchion::{Backend, Device, DeviceInfo};

pub(crate) fn run() -> Result<(), Failure> {
    match Device::cuda_count() {
        Ok(0) => say!("cuda: no GPU found\n")?,
        Ok(count) => (0..count).try_for_each(describe_gpu)?,
        Err(error) => say!("cuda: {:#}\n", backend::explain(error))?,
    }
    describe("emulator", Device::emulator().info())
}

fn describe_gpu(ordinal: usize) -> Result<(), Failure> {
    let label = format!("cuda {ordinal}");
    match Device::cuda(ordinal) {
        Ok(gpu) => describe(&label, gpu.info())?,
        Err(error) => say!("{label}: {:#}", backend::explain(error))?,
    }
    say!()
}

fn describe(label: &str, device: &DeviceInfo) -> Result<(), Failure> {
    let usable = falchion::kernels().filter(|kernel| kernel.runs_on(device)).count();
    say!("{label}: {}", device.name)?;
    say!("  compute capability  {}", device.capability)?;
    say!("  multiprocessors     {}", device.multiprocessors)?;
    say!("  shared memory       {} KiB per block", device.shared_bytes_per_block >> 10)?;
    say!("  memory              {} MiB", device.memory_bytes >> 20)?;
    if device.backend == Backend::Cuda {
        say!("  L2 cache            {} MiB", device.l2_bytes >> 20)?;
        say!("  driver              CUDA {}", device.driver)?;
    }
    say!("  usable kernels      {usable} of {}", falchion::kernels().count())
}
