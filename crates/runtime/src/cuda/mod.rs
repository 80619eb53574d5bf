//! An NVIDIA GPU as a device.

mod api;
mod context;
mod event;
#[cfg(feature = "cudarc")]
mod from_cudarc;
#[cfg(feature = "cust")]
mod from_cust;
mod gate;
mod gpu;
mod graph;
mod module;
mod tensor_map;

use crate::{
    device::{Device, Shared},
    driver::Handle,
    error::{DeviceError, Result},
};
use api::{Api, code};
use context::Context;
use gpu::Gpu;
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    ffi::c_void,
    sync::{Arc, Weak},
};

#[cfg(feature = "cudarc")]
pub use from_cudarc::CudarcSlice;

impl Device {
    /// The GPU behind a `CUcontext`, for a program that does not use the primary context.
    ///
    /// # Safety
    /// The context outlives the device and all that is made from it, and the device outlives any
    /// graph of another library's that has captured its launches.
    pub unsafe fn from_raw_context(context: *mut c_void) -> Result<Self> {
        // SAFETY: the context outlives all that is made from the device.
        device_of(unsafe { Context::borrowed(Api::get()?, Handle::of(context)) })
    }
}

pub(crate) fn count() -> Result<usize> {
    let (api, mut count) = (Api::get()?, 0);
    match api.cuInit(0).and_then(|()| api.cuDeviceGetCount(&mut count)) {
        Err(failure) if failure.code != code::NO_DEVICE => Err(failure.into()),
        _ => Ok(count as usize),
    }
}

pub(crate) fn open(ordinal: usize) -> Result<Device> {
    static PRIMARY: Mutex<BTreeMap<usize, Device>> = Mutex::new(BTreeMap::new());
    let mut primary = PRIMARY.lock();
    if let Some(device) = primary.get(&ordinal) {
        return Ok(device.clone());
    }
    let count = count()?;
    if ordinal >= count {
        return Err(DeviceError::NoSuchGpu { ordinal, count });
    }
    let device = device_of(Context::primary(Api::get()?, ordinal)?)?;
    Ok(primary.entry(ordinal).or_insert(device).clone())
}

/// A context has one device, so that it loads each kernel once.
fn device_of(context: Context) -> Result<Device> {
    static OPEN: Mutex<Vec<(Handle, Weak<Shared>)>> = Mutex::new(Vec::new());
    let (mut open, handle) = (OPEN.lock(), context.handle());
    open.retain(|(_, device)| device.strong_count() > 0);
    if let Some(shared) = open.iter().filter(|it| it.0 == handle).find_map(|it| it.1.upgrade()) {
        return Ok(Device(shared));
    }
    let gpu = Gpu::new(context)?;
    let device = Device::new(gpu.info.clone(), Arc::new(gpu));
    open.push((handle, Arc::downgrade(&device.0)));
    Ok(device)
}
