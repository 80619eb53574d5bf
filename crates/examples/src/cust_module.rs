//! One of our kernels, loaded and launched by `cust` alone.

use crate::kernels::softmax::softmax;
use crate::{Outcome, compare};
use cust::memory::{DeviceBuffer, DeviceCopy, DevicePointer};
use cust::module::Module;
use cust::stream::{Stream, StreamFlags};
use falchion::Device;
use falchion_arch::Launch;
use lzma_rust2::LzmaReader;
use std::{error::Error, io};

/// The kernel's parameters, as `cust` takes them.
#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Rows {
    first: DevicePointer<f32>,
    columns: u32,
}

/// A built kernel is plain PTX, whose entry point has its name and takes its parameters by value.
pub(crate) fn module_of(kernel: &Launch) -> Result<Module, Box<dyn Error>> {
    let (compressed, [start, end]) = kernel.module.ok_or("the kernel has no PTX")?.ptx;
    let ptx = io::read_to_string(LzmaReader::new_mem_limit(compressed, u32::MAX, None)?)?;
    Ok(Module::from_ptx(&ptx[start..end], &[])?)
}

pub(crate) fn run(_: &Device) -> Outcome {
    let _context = cust::quick_init()?;
    let (rows, columns) = (3, 8);
    let scores = DeviceBuffer::from_slice(&vec![5f32; (rows * columns) as usize])?;
    let params = Rows { first: scores.as_device_ptr(), columns };

    let Launch { name, threads, shared_bytes, .. } = softmax.launch;
    let (module, stream) = (module_of(&softmax.launch)?, Stream::new(StreamFlags::DEFAULT, None)?);
    let function = module.get_function(name)?;
    // SAFETY: the buffer is dense and narrow enough, has a row for each block, and outlives the work.
    unsafe { cust::launch!(function<<<rows, threads, shared_bytes, stream>>>(params)) }?;

    stream.synchronize()?;
    compare(&scores.as_host_vec()?, 1e-6, |_| 1.0 / f64::from(columns))
}
