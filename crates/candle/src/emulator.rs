//! Work on the CPU, which the emulator runs on copies.

use crate::{
    error::{Error, Name},
    work::{Few, Work, with_type},
};
use candle_core::{CpuStorage, InplaceOp1, Layout, Tensor, WithDType};
use falchion::{AnyMatrix, Device, Workspace};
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

/// The results, and then the `elements` of each updated input, for [`write_back`].
pub(crate) fn run(work: &impl Work, storages: &[&CpuStorage]) -> Result<Few<CpuStorage>, Error> {
    let device = device(work.inputs().next().expect("it has an input").name)?;
    let mut copies = Few::new();
    for (input, storage) in zip(work.inputs(), storages) {
        copies.push(with_type!(input.dtype, |T| {
            let elements = storage.as_slice::<T>()?.get(input.elements.clone());
            let elements = elements.ok_or(Error::OutOfBounds(input.name))?;
            device.upload(elements, (1, elements.len()))?.erase()
        }));
    }
    let zeros =
        |(dtype, len)| with_type!(dtype, |T| device.zeros::<T>((1, len)).map(|it| it.erase()));
    let results: Few<_> = work.results().map(zeros).collect::<Result<_, _>>()?;
    let addresses = |all: &[AnyMatrix]| Few::from_iter(all.iter().map(|it| it.view().address()));
    let stream = device.default_stream();
    let allocate = &mut |bytes| Ok(Workspace::new(&stream, bytes)?);
    // SAFETY: each copy holds its input's elements, and each result is a matrix of its own. Their addresses have
    // been taken, so their downloads and drops wait for the default stream.
    unsafe { work.launch(&stream, [&addresses(&copies), &addresses(&results)], allocate) }?;
    let download = |(result, dtype): (AnyMatrix, _)| {
        with_type!(dtype, |T| Ok(T::to_cpu_storage_owned(result.downcast::<T>()?.download()?)))
    };
    let updated = zip(copies, work.inputs()).filter(|it| it.1.is_updated);
    let results = zip(results, work.results().map(|it| it.0));
    results.chain(updated.map(|(copy, input)| (copy, input.dtype))).map(download).collect()
}

/// Gives `tensor` its values from a `copy` of all between its first element and its last.
pub(crate) fn write_back(tensor: &Tensor, copy: &CpuStorage) -> candle_core::Result<()> {
    struct WriteBack<'a>(&'a Tensor, &'a CpuStorage);

    impl InplaceOp1 for WriteBack<'_> {
        fn name(&self) -> &'static str {
            "falchion"
        }

        fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> candle_core::Result<()> {
            // What lies between its elements may be another tensor's.
            let (places, start) = (self.0.strided_index(), layout.start_offset());
            match (storage, self.1) {
                (CpuStorage::F16(to), CpuStorage::F16(from)) => {
                    places.for_each(|it| to[it] = from[it - start])
                }
                (CpuStorage::BF16(to), CpuStorage::BF16(from)) => {
                    places.for_each(|it| to[it] = from[it - start])
                }
                _ => unreachable!("only attention's cache is updated, which has 16 bits"),
            }
            Ok(())
        }
    }

    tensor.inplace_op1(&WriteBack(tensor, copy))
}
