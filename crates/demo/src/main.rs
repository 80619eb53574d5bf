//! Multiplies activations by weights, and checks every element of the result.

use falchion::{Backend, Device, Gemm, Layout, bf16};
use falchion_reference::{Expected, HostMatrix, normal};
use std::{error::Error, time::Instant};

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::cuda(0).unwrap_or_else(|why| {
        println!("Using the emulator, which runs the GPU's kernel on the CPU ({why}).");
        Device::emulator()
    });
    let size = if device.info().backend == Backend::Cuda { 1024 } else { 512 };
    let (m, n, k) = (size, size, size);
    let (activations, weights) = (normal::<bf16>(m * k, 1), normal::<bf16>(n * k, 2));

    let a = device.upload(&activations, (m, k))?;
    let w = device.upload(&weights, (n, k))?;
    let mut d = device.zeros::<bf16>((m, n))?;
    let gemm = Gemm::new(&a, w.t());
    let started = Instant::now();
    gemm.run(&mut d)?;
    let elapsed = started.elapsed();

    let a = HostMatrix::new(&activations, Layout::row_major((m, k)));
    let b = HostMatrix::new(&weights, Layout::column_major((k, n)));
    Expected::new(a, b).check(HostMatrix::new(&d.download()?, Layout::row_major((m, n))))?;
    let plan = gemm.plan(&d)?;
    let (name, kernel) =
        (&device.info().name, plan.kernel().map_or("none", |kernel| kernel.name()));
    println!("{m}x{n}x{k} in bf16 on {name}, kernel {kernel}: every element is right.");
    println!("The call took {elapsed:.2?}, loading the kernel included.");
    Ok(())
}
