//! Compiling, loading and launching kernels.

use super::{
    api::{Api, LaunchAttribute, LaunchConfig},
    context::{Context, Owned},
};
use crate::{
    driver::{Call, Handle, Loaded, RawStream},
    error::{DeviceError, Result},
    info::DeviceInfo,
};
use falchion_arch::{Blocks, Code, Launch};
use parking_lot::Mutex;
use std::{collections::BTreeMap, ffi::CString, io::Read, ptr, sync::Arc};

/// The kernels of one context.
pub(super) struct Modules {
    context: Context,
    multiprocessors: u32,
    is_hopper: bool,
    /// By the address of a kernel's static, since two may have the same name. Each has a lock of its
    /// own, which is held while it is compiled.
    slots: Mutex<BTreeMap<usize, Arc<Mutex<Option<Module>>>>>,
}

struct Module {
    loaded: Loaded,
    _module: Owned,
}

impl Modules {
    pub(super) fn new(context: Context, device: &DeviceInfo) -> Self {
        let (multiprocessors, is_hopper) = (device.multiprocessors, device.capability.major == 9);
        Self { context, multiprocessors, is_hopper, slots: Mutex::default() }
    }

    pub(super) fn load(&self, launch: &'static Launch) -> Result<Loaded> {
        let slot = self.slots.lock().entry(ptr::from_ref(launch).addr()).or_default().clone();
        match &mut *slot.lock() {
            Some(module) => Ok(module.loaded),
            empty => Ok(empty.insert(self.compile(launch)?).loaded),
        }
    }

    fn module_of(&self, launch: &Launch) -> Result<Owned> {
        let kernel = launch.name;
        let code = launch.module.ok_or(DeviceError::NoPtx { kernel })?;
        let mut ptx = decompress(kernel, code.ptx)?;
        if !ptx.ends_with(format!("// fingerprint {}\n", launch.fingerprint).as_bytes()) {
            return Err(DeviceError::AnotherKernel { kernel });
        }
        ptx.push(0);
        // SAFETY: it makes a module, from a whole cubin or from text that ends with a zero.
        let load = |image: &[u8]| unsafe {
            Owned::new(self.context, Api::cuModuleUnload, |api, it| {
                api.cuModuleLoadData(it, image.as_ptr())
            })
        };
        match code.hopper_cubin.filter(|_| self.is_hopper) {
            // A driver from before the assembler's major release refuses its machine code.
            Some(cubin) => load(&decompress(kernel, cubin)?).or_else(|_| load(&ptx)),
            None => load(&ptx),
        }
    }

    fn compile(&self, launch: &Launch) -> Result<Module> {
        const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
        let (module, name) =
            (self.module_of(launch)?, CString::new(launch.name).expect("it is an identifier"));
        let (mut function, mut count) = (Handle::default(), 0);
        // SAFETY: `module` keeps itself and so its function live, and the name ends with a zero.
        self.context.beside_captures(|api| unsafe {
            let (threads, bytes) = (launch.threads as i32, launch.shared_bytes);
            api.cuModuleGetFunction(&mut function, module.handle, name.as_ptr())?;
            api.cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED_BYTES, bytes as i32)?;
            if launch.cluster > 1 {
                count = count_clusters(api, launch, function, launch.cluster)? as i32;
            } else {
                api.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    &mut count,
                    function,
                    threads,
                    bytes as usize,
                )?;
                count *= self.multiprocessors as i32;
            }
            Ok(())
        })?;
        if count == 0 {
            return Err(refusal(format!("no cluster of {} fits this GPU", launch.name)));
        }
        Ok(Module { loaded: Loaded { function, resident_clusters: count as u32 }, _module: module })
    }
}

impl Drop for Modules {
    fn drop(&mut self) {
        if !self.slots.get_mut().is_empty() {
            // A kernel may still be running on memory that another library owns.
            _ = self.context.with(|api| Ok(api.cuCtxSynchronize()?));
        }
    }
}

fn decompress(kernel: &str, (compressed, [start, end]): Code) -> Result<Vec<u8>> {
    let mut bytes = vec![0; end];
    let read = lzma_rust2::LzmaReader::new_mem_limit(compressed, u32::MAX, None)
        .and_then(|mut reader| reader.read_exact(&mut bytes));
    read.map(|()| bytes.split_off(start))
        .map_err(|error| refusal(format!("the code of {kernel} is damaged: {error}")))
}

fn refusal(message: String) -> DeviceError {
    DeviceError::Driver { action: "loading a kernel", message }
}

/// Calls `then` with the driver's form of a launch.
fn with_config<R>(
    launch: &Launch,
    blocks: Blocks,
    stream: RawStream,
    then: impl FnOnce(&LaunchConfig) -> R,
) -> R {
    const CLUSTER_DIMENSION: u32 = 4;
    const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
    let attribute = |id, [x, y, z]: [u32; 3]| LaunchAttribute {
        id,
        padding: 0,
        value: [x, y, z, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
    };
    let both = [
        attribute(CLUSTER_DIMENSION, [blocks.cluster, 1, 1]),
        attribute(PROGRAMMATIC_STREAM_SERIALIZATION, [1, 0, 0]),
    ];
    let (first, end) = (usize::from(blocks.cluster == 1), 1 + usize::from(launch.starts_early));
    then(&LaunchConfig {
        blocks: blocks.counts,
        threads: [launch.threads, 1, 1],
        shared_bytes: blocks.shared_bytes,
        stream,
        attributes: both[first..].as_ptr(),
        attribute_count: (end - first) as u32,
    })
}

/// How many clusters of so many `blocks`, which are more than one, the GPU holds.
///
/// # Safety
/// `function` is that kernel, and its context is current.
pub(super) unsafe fn count_clusters(
    api: &Api,
    launch: &Launch,
    function: Handle,
    blocks: u32,
) -> Result<u32> {
    let (mut count, mut one) = (0, launch.blocks([blocks, 1, 1]));
    one.cluster = blocks;
    // SAFETY: the function is loaded, and the configuration's attributes outlive the call.
    with_config(launch, one, RawStream::NULL, |config| unsafe {
        let config = LaunchConfig { attribute_count: 1, ..*config };
        api.cuOccupancyMaxActiveClusters(&mut count, function, &config)
    })?;
    Ok(count as u32)
}

/// # Safety
/// As for [`Driver::launch`](crate::driver::Driver::launch), with the kernel's context current.
pub(super) unsafe fn launch(api: &Api, stream: RawStream, call: Call) -> Result<()> {
    // SAFETY: the function is loaded, and `params` points to its one parameter.
    Ok(with_config(call.launch, call.blocks, stream, |config| unsafe {
        api.cuLaunchKernelEx(config, call.loaded.function, &[call.params], ptr::null_mut())
    })?)
}
