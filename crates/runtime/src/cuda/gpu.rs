//! Memory, streams and kernels in one CUDA context.

use super::{
    check,
    context::Context,
    event::{self, Clock, Event},
    failed,
    recent::Recent,
};
use crate::{
    DeviceError,
    driver::{Call, Driver, Handle, Loaded},
    error::Result,
};
use cust::{
    error::CudaError,
    memory::{DeviceBuffer, DevicePointer},
    module::Module,
    stream::{Stream, StreamFlags},
    sys,
};
use falchion_arch::{
    Launch,
    tma::{TensorMap, TensorMapSpec},
};
use std::{
    collections::HashMap,
    io::Read,
    mem::ManuallyDrop,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

struct LoadedModule {
    loaded: Loaded,
    _module: Module,
}

// SAFETY: a module is not tied to a thread, and is unloaded with its context current.
unsafe impl Send for LoadedModule {}

pub(super) struct Gpu {
    pub(super) context: Context,
    recent: Recent,
    multiprocessors: u32,
    /// Whether safe code has a stream that the null stream does not wait for.
    pub(super) has_non_blocking_stream: AtomicBool,
    /// By name, the address of the PTX and fingerprint, since two kernels may have the same name.
    modules: Mutex<HashMap<(&'static str, usize, u32), LoadedModule>>,
}

impl Gpu {
    pub(super) fn new(context: Context, multiprocessors: u32) -> Result<Self> {
        Ok(Self {
            context,
            recent: Recent::find()?,
            multiprocessors,
            has_non_blocking_stream: false.into(),
            modules: Mutex::default(),
        })
    }

    /// The context must be current.
    fn wait_for_non_blocking_streams(&self) -> Result<()> {
        if !self.has_non_blocking_stream.load(Ordering::Acquire) {
            return Ok(());
        }
        cust::context::CurrentContext::synchronize().map_err(failed("running the device's work"))
    }

    /// Runs a transfer on the null stream, and waits for it.
    fn transfer(&self, action: &'static str, call: impl FnOnce() -> sys::CUresult) -> Result<()> {
        self.context.with(|| {
            self.wait_for_non_blocking_streams()?;
            check(action, call() as u32)?;
            // SAFETY: the null stream is always there.
            check(action, unsafe { sys::cuStreamSynchronize(std::ptr::null_mut()) } as u32)
        })
    }

    fn compile(&self, launch: &Launch, compressed: &[u8]) -> Result<LoadedModule> {
        const ACTION: &str = "loading a kernel";
        let refuse = |message| DeviceError::Driver { action: ACTION, message };
        let mut ptx = String::new();
        flate2::read::GzDecoder::new(compressed)
            .read_to_string(&mut ptx)
            .map_err(|error| refuse(format!("the PTX of {} is damaged: {error}", launch.name)))?;
        if !ptx.ends_with(&format!("// fingerprint {}\n", launch.fingerprint)) {
            return Err(DeviceError::AnotherKernel { kernel: launch.name });
        }
        let module = Module::from_ptx(ptx, &[]).map_err(failed(ACTION))?;
        let function = module.get_function(launch.name).map_err(failed(ACTION))?;
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let (raw, shared_bytes) = (function.to_raw(), launch.shared_bytes);
        // SAFETY: the function is live, and its context is current.
        check(ACTION, unsafe { sys::cuFuncSetAttribute(raw, limit, shared_bytes as i32) } as u32)?;
        let resident_clusters = if launch.cluster > 1 {
            // SAFETY: as above.
            unsafe { self.recent.resident_clusters(Handle(raw.cast()), launch) }?
        } else {
            let blocks = function
                .max_active_blocks_per_multiprocessor(launch.threads.into(), shared_bytes as usize);
            blocks.map_err(failed(ACTION))? * self.multiprocessors
        };
        if resident_clusters == 0 {
            return Err(refuse(format!("no cluster of {} fits this GPU", launch.name)));
        }
        let loaded = Loaded { function: Handle(raw.cast()), resident_clusters };
        Ok(LoadedModule { loaded, _module: module })
    }
}

impl Driver for Gpu {
    fn allocate(&self, bytes: usize) -> Result<u64> {
        // SAFETY: the bytes are not read here.
        self.context.with(|| match unsafe { DeviceBuffer::<u8>::uninitialized(bytes) } {
            Ok(buffer) => Ok(ManuallyDrop::new(buffer).as_device_ptr().as_raw()),
            Err(CudaError::OutOfMemory | CudaError::InvalidValue) => {
                Err(DeviceError::OutOfMemory { bytes })
            }
            Err(error) => Err(failed("allocating")(error)),
        })
    }

    unsafe fn free(&self, address: u64, bytes: usize) {
        // The wait fails during a capture, or in a context that has already failed. The memory is then
        // leaked, which is safe. `cuMemFree` itself waits for every other stream.
        let _ = self.context.with(|| {
            self.wait_for_non_blocking_streams()?;
            // SAFETY: these are the parts of a buffer that `allocate` made.
            drop(unsafe {
                DeviceBuffer::<u8>::from_raw_parts(DevicePointer::from_raw(address), bytes)
            });
            Ok(())
        });
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        let copy = || unsafe { sys::cuMemcpyHtoD_v2(address, bytes.as_ptr().cast(), bytes.len()) };
        self.transfer("uploading", copy)
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.transfer("zeroing", || unsafe { sys::cuMemsetD8_v2(address, 0, bytes) })
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        let copy =
            || unsafe { sys::cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), address, bytes.len()) };
        self.transfer("downloading", copy)
    }

    fn create_stream(&self) -> Result<Handle> {
        self.context.with(|| {
            let stream =
                Stream::new(StreamFlags::DEFAULT, None).map_err(failed("creating a stream"))?;
            Ok(Handle(ManuallyDrop::new(stream).as_inner().cast()))
        })
    }

    unsafe fn destroy_stream(&self, stream: Handle) {
        // SAFETY: the caller's promise.
        let destroy = || unsafe { sys::cuStreamDestroy_v2(stream.0.cast()) };
        let _ = self.context.with(|| check("destroying a stream", destroy() as u32));
    }

    unsafe fn synchronize(&self, stream: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        let wait = || unsafe { sys::cuStreamSynchronize(stream.0.cast()) };
        self.context.with(|| check("running the stream's work", wait() as u32))
    }

    unsafe fn order(&self, first: Handle, then: Handle) -> Result<()> {
        self.context.with(|| {
            // SAFETY: the caller's promise, and the context is current.
            unsafe { Event::record(first, Clock::Without)?.hold_up(then) }
        })
    }

    unsafe fn time(&self, stream: Handle, queue: &mut dyn FnMut()) -> Result<Option<Duration>> {
        // SAFETY: the caller's promise, and the context is current.
        self.context.with(|| unsafe { event::time(stream, queue) }.map(Some))
    }

    fn enter(&self, work: &mut dyn FnMut()) -> Result<()> {
        self.context.with(|| {
            work();
            Ok(())
        })
    }

    fn encode(&self, spec: &TensorMapSpec) -> Result<TensorMap> {
        self.context.with(|| self.recent.encode(spec))
    }

    fn readdress(&self, map: &TensorMap, address: u64) -> Result<TensorMap> {
        self.context.with(|| self.recent.readdress(map, address))
    }

    fn load(&self, launch: &Launch) -> Result<Loaded> {
        let ptx = launch.ptx.expect("the cuda feature embeds PTX");
        let key = (launch.name, ptx.as_ptr().addr(), launch.fingerprint);
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(module) = modules.get(&key) {
            return Ok(module.loaded);
        }
        let module = self.context.with(|| self.compile(launch, ptx))?;
        Ok(modules.entry(key).or_insert(module).loaded)
    }

    unsafe fn launch(&self, call: Call) -> Result<()> {
        let Call { launch, loaded, blocks, params, stream, .. } = call;
        // SAFETY: the caller's promise.
        self.context
            .with(|| unsafe { self.recent.launch(loaded.function, launch, blocks, params, stream) })
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let modules = self.modules.get_mut().unwrap_or_else(PoisonError::into_inner);
        if modules.is_empty() {
            return;
        }
        let _ = self.context.with(|| {
            // A kernel may still be running on memory that another library owns.
            let waited = cust::context::CurrentContext::synchronize();
            modules.clear();
            waited.map_err(failed("closing the device"))
        });
    }
}
