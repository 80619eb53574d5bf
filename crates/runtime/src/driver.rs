//! What a backend does for a device.

use crate::error::Result;
use falchion_arch::{
    Launch,
    emulator::{Fault, GlobalMemory, Options},
    tma::{TensorMap, TensorMapSpec},
};
use std::{any::Any, ffi::c_void, time::Duration};

/// A driver's handle, which any thread may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handle(pub(crate) *mut c_void);

// SAFETY: the CUDA driver's objects are not tied to a thread, and this is never dereferenced.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    pub(crate) const NULL: Self = Self(std::ptr::null_mut());
}

/// A kernel that is ready to launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loaded {
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub(crate) function: Handle,
    pub(crate) resident_clusters: u32,
}

type Emulate<'a> = &'a dyn Fn(&Options, &mut GlobalMemory) -> std::result::Result<(), Fault>;

/// One launch, in the form that each backend needs.
#[cfg_attr(not(all(feature = "cuda", feature = "emulator")), expect(dead_code))]
pub(crate) struct Call<'a> {
    pub(crate) launch: &'a Launch,
    pub(crate) loaded: Loaded,
    pub(crate) blocks: [u32; 3],
    pub(crate) params: *const c_void,
    pub(crate) emulate: Emulate<'a>,
    pub(crate) stream: Handle,
}

/// Transfers are over when they return, and are ordered after the work of every stream that
/// safe code has.
/// The `unsafe` methods need addresses and handles that are live and are this driver's.
pub(crate) trait Driver: Any + Send + Sync {
    fn allocate(&self, bytes: usize) -> Result<u64>;
    unsafe fn free(&self, address: u64, bytes: usize);
    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()>;
    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()>;
    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()>;

    fn create_stream(&self) -> Result<Handle>;
    unsafe fn destroy_stream(&self, stream: Handle);
    unsafe fn synchronize(&self, stream: Handle) -> Result<()>;
    /// Has the later work of stream `then` wait for what stream `first` has so far.
    unsafe fn order(&self, first: Handle, then: Handle) -> Result<()>;
    /// Calls `queue`, and gives the time of the work that it adds to `stream`, if there is a clock.
    unsafe fn time(&self, stream: Handle, queue: &mut dyn FnMut()) -> Result<Option<Duration>>;
    /// Calls `work`, whose calls of this driver are then quicker.
    fn enter(&self, work: &mut dyn FnMut()) -> Result<()>;

    fn encode(&self, spec: &TensorMapSpec) -> Result<TensorMap>;
    /// The same map at another address.
    fn readdress(&self, map: &TensorMap, address: u64) -> Result<TensorMap>;
    fn load(&self, launch: &Launch) -> Result<Loaded>;
    unsafe fn launch(&self, call: Call) -> Result<()>;
}
