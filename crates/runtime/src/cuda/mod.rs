//! An NVIDIA GPU as a device, through `cust`.

mod context;
mod event;
#[cfg(feature = "cudarc")]
mod from_cudarc;
mod from_cust;
mod gpu;
mod recent;

use crate::{
    Backend, Device, DeviceError, DeviceInfo, DriverVersion, device::Shared, driver::Handle,
    error::Result,
};
use context::Context;
use cust::{CudaApiVersion, CudaFlags, device::DeviceAttribute, error::CudaError, sys};
use falchion_arch::Capability;
use gpu::Gpu;
use std::{
    any::Any,
    ffi::{CStr, c_char, c_void},
    sync::{Arc, Mutex, PoisonError, Weak},
};

#[cfg(feature = "cudarc")]
pub use from_cudarc::CudarcSlice;

/// The devices that are open, so that a context has one, and loads each kernel once.
static OPEN: Mutex<Vec<(Handle, Weak<Shared>)>> = Mutex::new(Vec::new());

impl Device {
    /// The GPU behind a `CUcontext`, for a program that does not use the primary context.
    ///
    /// # Safety
    /// The context outlives the device and all that is made from it.
    pub unsafe fn from_raw_context(context: *mut c_void) -> Result<Self> {
        // SAFETY: the caller's promise.
        device_of(unsafe { Context::borrowed(Handle(context)) })
    }
}

pub(crate) fn count() -> Result<usize> {
    match cust::init(CudaFlags::empty()) {
        Err(CudaError::NoDevice) => Ok(0),
        started => {
            started.map_err(failed("starting the driver"))?;
            Ok(cust::device::Device::num_devices().map_err(failed("counting GPUs"))? as usize)
        }
    }
}

pub(crate) fn open(ordinal: usize) -> Result<Device> {
    let count = count()?;
    if ordinal >= count {
        return Err(DeviceError::NoSuchGpu { ordinal, count });
    }
    let gpu =
        cust::device::Device::get_device(ordinal as u32).map_err(failed("opening the GPU"))?;
    device_of(Context::primary(gpu)?)
}

fn device_of(context: Context) -> Result<Device> {
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    open.retain(|(_, device)| device.strong_count() > 0);
    let handle = context.handle();
    if let Some(shared) = open.iter().filter(|it| it.0 == handle).find_map(|it| it.1.upgrade()) {
        let driver: &dyn Any = &*shared.driver;
        // It may have been opened by a borrowed handle, which keeps nothing alive.
        driver.downcast_ref::<Gpu>().expect("only GPUs are listed").context.keep(context);
        return Ok(Device(shared));
    }
    let info = context.with(|| describe().map_err(failed("describing the GPU")))?;
    info.driver.check()?;
    let driver = Box::new(Gpu::new(context, info.multiprocessors)?);
    let shared = Arc::new(Shared { info, driver });
    open.push((handle, Arc::downgrade(&shared)));
    Ok(Device(shared))
}

/// The GPU of the current context.
fn describe() -> cust::error::CudaResult<DeviceInfo> {
    let gpu = cust::context::CurrentContext::get_device()?;
    let read = |attribute| gpu.get_attribute(attribute).map(|value| value as u32);
    let mut shared_memory = 0;
    let opt_in = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
    // SAFETY: the output is a live integer. On failure it stays zero, and no kernel is accepted.
    unsafe { sys::cuDeviceGetAttribute(&raw mut shared_memory, opt_in, gpu.as_raw()) };
    let driver = CudaApiVersion::get()?;
    Ok(DeviceInfo {
        name: gpu.name()?,
        backend: Backend::Cuda,
        capability: Capability {
            major: read(DeviceAttribute::ComputeCapabilityMajor)?,
            minor: read(DeviceAttribute::ComputeCapabilityMinor)?,
        },
        multiprocessors: read(DeviceAttribute::MultiprocessorCount)?,
        shared_bytes_per_block: shared_memory as usize,
        l2_bytes: read(DeviceAttribute::L2CacheSize)? as usize,
        memory_bytes: gpu.total_memory()?,
        driver: DriverVersion { major: driver.major() as u32, minor: driver.minor() as u32 },
    })
}

/// Names what `cust` was doing when it failed.
fn failed(action: &'static str) -> impl Fn(CudaError) -> DeviceError {
    move |error| refusal(action, error as u32)
}

/// The result of a raw call.
fn check(action: &'static str, status: u32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(refusal(action, status)) }
}

fn refusal(action: &'static str, status: u32) -> DeviceError {
    // Declared here because `cust` takes an enum, which lacks the codes of newer drivers.
    unsafe extern "C" {
        fn cuGetErrorString(status: u32, text: *mut *const c_char) -> u32;
    }
    let mut text = c"unknown error".as_ptr();
    // SAFETY: the driver sets `text` to a static string, or to null for a code that it lacks.
    let text = unsafe {
        cuGetErrorString(status, &raw mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    let message = format!("{} (CUDA error {status})", text.to_string_lossy());
    DeviceError::Driver { action, message }
}
