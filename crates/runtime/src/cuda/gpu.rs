//! One CUDA context as a [`Driver`].

use super::{
    api::{Api, code},
    context::{Context, Owned},
    event::CudaEvent,
    gate, graph,
    module::{self, Modules},
    tensor_map,
};
use crate::{
    driver::{
        Call, CaptureId, Clock, Driver, Event, Executable, Guard, Handle, Loaded, RawStream, Reach,
        StreamHandle, StreamKind, Transfer,
    },
    error::{DeviceError, Result},
    info::{Backend, DeviceInfo},
};
use falchion_arch::{
    Capability, Launch,
    tma::{TensorMap, TensorMapSpec},
};
use std::{ffi::CStr, ptr, sync::Arc};

pub(super) struct Gpu {
    pub(super) context: Context,
    pub(super) info: DeviceInfo,
    ordinal: i32,
    modules: Modules,
}

impl Gpu {
    pub(super) fn new(context: Context) -> Result<Self> {
        let mut ordinal = 0;
        let info = context.with(|api| {
            api.cuCtxGetDevice(&mut ordinal)?;
            describe(api, ordinal)
        })?;
        Ok(Self { context, ordinal, modules: Modules::new(context, &info), info })
    }
}

fn describe(api: &Api, gpu: i32) -> Result<DeviceInfo> {
    const MULTIPROCESSOR_COUNT: u32 = 16;
    const L2_CACHE_SIZE: u32 = 38;
    const CAPABILITY_MAJOR: u32 = 75;
    const CAPABILITY_MINOR: u32 = 76;
    const SHARED_MEMORY_PER_BLOCK_OPTIN: u32 = 97;
    let read = |attribute| {
        let mut value = 0;
        api.cuDeviceGetAttribute(&mut value, attribute, gpu).map(|()| value as u32)
    };
    let (mut name, mut memory_bytes) = ([0; 256], 0);
    // SAFETY: the length is that of the array.
    unsafe { api.cuDeviceGetName(name.as_mut_ptr(), name.len() as i32, gpu) }?;
    api.cuDeviceTotalMem_v2(&mut memory_bytes, gpu)?;
    Ok(DeviceInfo {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        backend: Backend::Cuda,
        capability: Capability { major: read(CAPABILITY_MAJOR)?, minor: read(CAPABILITY_MINOR)? },
        multiprocessors: read(MULTIPROCESSOR_COUNT)?,
        shared_bytes_per_block: read(SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize,
        l2_bytes: read(L2_CACHE_SIZE)? as usize,
        memory_bytes,
        driver: api.version,
    })
}

impl Driver for Gpu {
    fn enter(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.context.with(|_| work())
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        let mut address = 0;
        self.context.beside_captures(|api| match api.cuMemAlloc_v2(&mut address, bytes) {
            Ok(()) => Ok(address),
            Err(failure) if matches!(failure.code, code::OUT_OF_MEMORY | code::INVALID_VALUE) => {
                Err(DeviceError::OutOfMemory { bytes })
            }
            Err(failure) => Err(failure.into()),
        })
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: it is our allocation, and no work uses it.
        _ = self.context.beside_captures(|api| Ok(unsafe { api.cuMemFree_v2(address) }?));
    }

    fn reach_of(&self, address: u64) -> Result<Reach> {
        const ATTRIBUTES: [u32; 4] = [1, 2, 8, 9];
        const UNKNOWN: u32 = 0;
        const DEVICE: u32 = 2;
        let (mut context, mut kind, mut is_managed, mut ordinal) = (Handle::default(), 0, 0u32, -1);
        let values = [
            ptr::from_mut(&mut context).cast(),
            ptr::from_mut::<u32>(&mut kind).cast(),
            ptr::from_mut(&mut is_managed).cast(),
            ptr::from_mut::<i32>(&mut ordinal).cast(),
        ];
        self.context.with(|api| {
            // SAFETY: each value has the type of its attribute, which is the one that it is named for.
            Ok(unsafe {
                api.cuPointerGetAttributes(4, ATTRIBUTES.as_ptr(), values.as_ptr(), address)
            }?)
        })?;
        // Memory from a stream-ordered pool, or mapped by hand, belongs to a GPU and to no context.
        let is_own = context == self.context.handle()
            || context == Handle::default() && ordinal == self.ordinal;
        Ok(match kind {
            DEVICE if !is_own && is_managed == 0 => Reach::Foreign,
            UNKNOWN => Reach::Unmapped,
            _ => Reach::Own,
        })
    }

    unsafe fn transfer(&self, stream: RawStream, address: u64, transfer: Transfer) -> Result<()> {
        self.context.beside_captures(|api| {
            // SAFETY: the device's bytes are live, and the host's are borrowed until the wait is over.
            unsafe {
                match transfer {
                    Transfer::Write(it) => {
                        api.cuMemcpyHtoDAsync_v2(address, it.as_ptr(), it.len(), stream)
                    }
                    Transfer::Zero(bytes) => api.cuMemsetD8Async(address, 0, bytes, stream),
                    Transfer::Read(it) => {
                        api.cuMemcpyDtoHAsync_v2(it.as_mut_ptr(), address, it.len(), stream)
                    }
                }
            }?;
            Ok(api.cuStreamSynchronize(stream)?)
        })
    }

    fn create_stream(&self, kind: StreamKind) -> Result<StreamHandle> {
        let flags = u32::from(matches!(kind, StreamKind::NonBlocking));
        let create = |api: &Api, stream: &mut Handle| api.cuStreamCreate(stream, flags);
        // SAFETY: it makes a stream, which lives as long as its owner, and then finishes its work.
        unsafe {
            let stream = Owned::new(self.context, Api::cuStreamDestroy_v2, create)?;
            Ok(StreamHandle::new(stream.handle, Some(Box::new(stream))))
        }
    }

    fn synchronize(&self, stream: RawStream) -> Result<()> {
        self.context.beside_captures(|api| Ok(api.cuStreamSynchronize(stream)?))
    }

    fn record(&self, stream: RawStream, clock: Clock) -> Result<Arc<dyn Event>> {
        Ok(Arc::new(CudaEvent::record(self.context, stream, clock)?))
    }

    unsafe fn record_foreign(&self, event: Handle, stream: RawStream) -> Result<()> {
        // SAFETY: the event is live.
        self.context.with(|api| Ok(unsafe { api.cuEventRecord(event, stream) }?))
    }

    fn hold(&self, stream: RawStream) -> Result<Guard> {
        gate::hold(self.context, stream)
    }

    fn capture_of(&self, stream: RawStream) -> Result<Option<CaptureId>> {
        Ok(self.context.with(|api| graph::capture_of(api, stream))?.map(|(id, _)| id))
    }

    fn keep_in_graph(&self, stream: RawStream, guard: Guard) -> Result<()> {
        self.context.beside_captures(|api| graph::keep_in_graph(api, stream, guard))
    }

    fn begin_capture(&self, stream: RawStream) -> Result<()> {
        self.context.with(|api| graph::begin_capture(api, stream))
    }

    fn end_capture(&self, stream: RawStream) -> Result<Box<dyn Executable>> {
        Ok(Box::new(graph::end_capture(self.context, stream)?))
    }

    fn encode(&self, spec: &TensorMapSpec) -> Result<TensorMap> {
        self.context.with(|api| tensor_map::encode(api, &self.info, spec))
    }

    fn readdress(&self, map: &mut TensorMap, address: u64) -> Result<()> {
        self.context.with(|api| tensor_map::readdress(api, map, address))
    }

    fn load(&self, launch: &'static Launch) -> Result<Loaded> {
        self.modules.load(launch)
    }

    fn resident_clusters(&self, launch: &Launch, loaded: Loaded, blocks: u32) -> Result<u32> {
        // SAFETY: the kernel is one of `modules`, whose context is made current.
        self.context.beside_captures(|api| unsafe {
            module::count_clusters(api, launch, loaded.function, blocks)
        })
    }

    unsafe fn launch(&self, stream: RawStream, call: Call) -> Result<()> {
        // SAFETY: the kernel is one of `modules`, whose context is made current.
        self.context.with(|api| unsafe { module::launch(api, stream, call) })
    }
}
