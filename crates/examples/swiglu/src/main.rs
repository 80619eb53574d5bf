//! The gate and up projections of a SwiGLU layer, in one GEMM.

mod kernels;

use falchion::{Device, Error, Gemm, bf16};
use kernels::{SWIGLU, SwiGlu};

fn main() -> Result<(), Error> {
    let device = if cfg!(feature = "cuda") { Device::cuda(0)? } else { Device::emulator() };
    println!("{:?} on {}", layer(&device)?, device.info().name);
    Ok(())
}

fn layer(device: &Device) -> Result<Vec<f32>, Error> {
    let token = device.upload(&[1.0, 2.0].map(bf16::from_f32), (1, 2))?;
    let rows = [[1.0, 0.0], [0.0, 5.0], [0.0, -1.0], [1.0, 1.0]]; // gate, up, gate, up
    let weights = device.upload(rows.map(|row| row.map(bf16::from_f32)).as_flattened(), (4, 2))?;
    let mut outputs = device.zeros::<f32>((1, 2))?;
    Gemm::new(&token, weights.t()).epilogue(&SWIGLU, SwiGlu, ()).run(&mut outputs)?;
    Ok(outputs.download()?)
}

#[test]
fn each_gate_meets_its_own_up() -> Result<(), Error> {
    let silu = |x: f32| x / (1.0 + (-x).exp());
    let (found, expected) = (layer(&Device::emulator())?, [silu(1.0) * 10.0, silu(-2.0) * 3.0]);
    assert!(found.iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-5), "{found:?}");
    Ok(())
}
