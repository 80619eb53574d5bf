//! Jobs on the CPU, which the emulator runs on copies.

use crate::{
    error::{Error, Name},
    job::{Job, PerInput},
};
use candle_core::{CpuStorage, WithDType};
use falchion::{Device, Element, ElementType, Workspace, bf16, half_t};
use std::{cell::Cell, iter::zip, sync::LazyLock};

thread_local! {
    static IS_ALLOWED: Cell<bool> = const { Cell::new(false) };
}

/// Calls `work`, within which this thread's tensors on the CPU go through the GPU's kernels, on an emulator.
///
/// The emulator is a test bench, and far slower than candle's own CPU code. So outside this, such a tensor is
/// an error. [`Tensor::backward`](candle_core::Tensor::backward) needs it too.
pub fn with_emulator<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ALLOWED.set(self.0);
        }
    }

    let _even_after_a_panic = Restore(IS_ALLOWED.replace(true));
    work()
}

/// The one device, which keeps its plans from call to call, for the tensor of this `name`.
pub(crate) fn device(name: Name) -> Result<&'static Device, Error> {
    static DEVICE: LazyLock<Device> = LazyLock::new(Device::emulator);
    if IS_ALLOWED.get() { Ok(&DEVICE) } else { Err(Error::OnCpu(name)) }
}

pub(crate) fn run(job: &Job, storages: &[&CpuStorage]) -> Result<CpuStorage, Error> {
    match job.element {
        ElementType::F16 => run_as::<half_t>(job, storages),
        ElementType::Bf16 => run_as::<bf16>(job, storages),
        ElementType::F32 => run_as::<f32>(job, storages),
        ElementType::F64 => run_as::<f64>(job, storages),
        other => unreachable!("no job has type {other}"),
    }
}

fn run_as<T: Element + WithDType>(
    job: &Job,
    storages: &[&CpuStorage],
) -> Result<CpuStorage, Error> {
    let (device, mut copies) = (device(job.a.name)?, PerInput::new());
    for (input, storage) in zip(job.inputs(), storages) {
        let elements = storage.as_slice::<T>()?.get(input.elements.clone());
        let elements = elements.ok_or(Error::OutOfBounds(input.name))?;
        copies.push(device.upload(elements, (1, elements.len()))?);
    }
    let inputs = PerInput::from_iter(copies.iter().map(|copy| copy.view().address()));
    let mut result = device.zeros::<T>((1, job.len))?;
    let stream = device.default_stream();
    let allocate = |bytes| Ok(Workspace::new(&stream, bytes)?);
    // SAFETY: each copy holds its input's elements, and the result is a matrix of its own. Their addresses have
    // been taken, so their downloads and drops wait for the default stream.
    unsafe { job.launch(&stream, &inputs, result.view_mut().view().address(), allocate) }?;
    Ok(T::to_cpu_storage_owned(result.download()?))
}
