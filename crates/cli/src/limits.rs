//! Refuses work that a device has no room or no time for.

use anyhow::{Result, ensure};
use falchion::{Backend, DeviceInfo, ElementType, OpClass, Shape};

/// The most that a request may keep the emulator busy for.
pub(crate) const LIMIT_MINUTES: f64 = 30.0;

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
///
/// It is fitted to the CPU time of `falchion gemm --backend emulator`, in a release build on one core of
/// an AMD EPYC: on 512x512x512 and 2048x2048x8 for the wider floats, and on 256x256x2048 for the rest
/// (k = 16384 for b1). A complex product counts as four in f64.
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
        (_, ElementType::C32 | ElementType::C64) => 80.0,
        (OpClass::Mma, ElementType::Tf32) => 8.0,
        (OpClass::Mma, _) => 4.0,
        _ => 10.0,
    }
}
