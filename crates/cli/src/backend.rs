//! Opens the device that `--backend` asks for, and refuses work that it cannot do.

use anyhow::{Result, anyhow, ensure};
use falchion::{Backend, Device, DeviceError, DeviceInfo, ElementType, OpClass, Shape};

/// The most that a request may keep the emulator busy for.
pub(crate) const LIMIT_MINUTES: f64 = 30.0;

/// The value of `--backend`.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Choice {
    /// The first GPU if it can be used, or else the emulator
    Auto,
    /// The first GPU, or an error
    Cuda,
    /// The same kernels, run on the CPU
    Emulator,
}

impl Choice {
    /// The device, and why there is no GPU if the emulator stands in for one.
    pub(crate) fn open(self) -> Result<(Device, Option<anyhow::Error>)> {
        Ok(match self {
            Self::Cuda => (open_gpu()?, None),
            Self::Emulator => (Device::emulator(), None),
            Self::Auto => match open_gpu() {
                Ok(gpu) => (gpu, None),
                Err(reason) => (Device::emulator(), Some(reason)),
            },
        })
    }
}

/// The first GPU, provided that some kernel runs on it.
pub(crate) fn open_gpu() -> Result<Device> {
    let gpu = Device::cuda(0).map_err(explain)?;
    let info = gpu.info();
    ensure!(
        falchion::kernels().any(|kernel| kernel.runs_on(info)),
        "no kernel runs on the {} (compute capability {}, driver for CUDA {})",
        info.name,
        info.capability,
        info.driver
    );
    Ok(gpu)
}

/// Says why there is no GPU in the terms of this program, not of the library.
pub(crate) fn explain(error: DeviceError) -> anyhow::Error {
    match error {
        DeviceError::CudaNotBuilt => not_built(),
        other => other.into(),
    }
}

/// The error of a build without the `cuda` feature.
pub(crate) fn not_built() -> anyhow::Error {
    anyhow!(
        "this build has no GPU support; to install one that has, run \
         `cargo install --locked --path crates/cli --features cuda` in Falchion's repository"
    )
}

/// Refuses a job whose arrays, given as shapes and bits per element, exceed the device's memory.
pub(crate) fn check_memory(
    device: &DeviceInfo,
    arrays: impl IntoIterator<Item = (Shape, usize)>,
) -> Result<()> {
    const GIB: f64 = (1u64 << 30) as f64;
    // In floats, since extents come from files and their product may fit no integer.
    let bytes = |(shape, bits): (Shape, usize)| {
        shape.batch as f64 * shape.rows as f64 * shape.columns as f64 * bits as f64 / 8.0
    };
    let needed = arrays.into_iter().map(bytes).sum::<f64>() / GIB;
    let available = device.memory_bytes as f64 / GIB;
    ensure!(
        needed <= available,
        "the arrays need {needed:.1} GiB, and the device ({}) has {available:.1} GiB",
        device.name
    );
    Ok(())
}

/// Refuses a job that would keep the emulator busy for too long.
pub(crate) fn check_duration(
    device: &DeviceInfo,
    operand: ElementType,
    class: OpClass,
    d: Shape,
    k: usize,
) -> Result<()> {
    let minutes = emulated_minutes(operand, class, d, k);
    ensure!(
        device.backend != Backend::Emulator || minutes <= LIMIT_MINUTES,
        "a {d} result with k = {k} would take the emulator about {minutes:.0} minutes \
         with {class}, and its limit is {LIMIT_MINUTES}; use a GPU or smaller operands"
    );
    Ok(())
}

/// About how long the emulator takes for one GEMM.
pub(crate) fn emulated_minutes(operand: ElementType, class: OpClass, d: Shape, k: usize) -> f64 {
    const NANOSECONDS_PER_ELEMENT: f64 = 150.0;
    // A partial tile costs as much as a whole one.
    let padded = |extent: usize, tile: usize| extent.div_ceil(tile) as f64 * tile as f64;
    let elements = d.batch as f64 * padded(d.rows, 128) * padded(d.columns, 256);
    let summing = padded(k, 32) * nanoseconds_per_multiply_add(operand, class);
    elements * (NANOSECONDS_PER_ELEMENT + summing) / 60e9
}

/// The emulator's measured pace. The less one instruction does, the more time goes to emulating
/// each thread's loads.
fn nanoseconds_per_multiply_add(operand: ElementType, class: OpClass) -> f64 {
    match (class, operand) {
        (OpClass::Wgmma, ElementType::B1) => 0.1,
        (OpClass::Wgmma, _) if operand.is_integer() => 0.6,
        (OpClass::Wgmma, ElementType::E4m3 | ElementType::E5m2) => 1.8,
        (OpClass::Wgmma, ElementType::Tf32) => 1.4,
        (OpClass::Wgmma, _) => 1.0,
        (OpClass::Wmma, ElementType::B1) => 1.1,
        (OpClass::Wmma, _) => 3.0,
        (OpClass::Mma, ElementType::B1) => 0.7,
        (OpClass::Mma, _) if operand.is_integer() => 1.4,
        (OpClass::Mma, ElementType::F64) => 20.0,
        (OpClass::Mma, ElementType::Tf32) => 8.0,
        (OpClass::Mma, _) => 4.0,
        _ => 10.0,
    }
}
