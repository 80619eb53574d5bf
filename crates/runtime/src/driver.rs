//! What a backend does for a device.

use crate::error::Result;
use falchion_arch::{
    Blocks, Launch,
    emulator::{Fault, GlobalMemory, Options},
    tma::{TensorMap, TensorMapSpec},
};
use std::{any::Any, ffi::c_void, marker::PhantomData, ptr, sync::Arc, time::Duration};

/// A backend's name for one of its objects. It is never dereferenced, and any thread may use it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Handle(pub(crate) usize);

impl Handle {
    pub(crate) fn of<T>(pointer: *mut T) -> Self {
        Self(pointer.expose_provenance())
    }

    pub(crate) fn as_pointer(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

/// A stream that is live for `'a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct RawStream<'a>(Handle, PhantomData<&'a ()>);

impl RawStream<'_> {
    pub(crate) const NULL: Self = Self(Handle(0), PhantomData);
    /// Another stream on each thread.
    pub(crate) const PER_THREAD: Self = Self(Handle(2), PhantomData);

    /// # Safety
    /// `handle` is a stream, which is not destroyed while the result is in use.
    pub(crate) unsafe fn new(handle: Handle) -> Self {
        Self(handle, PhantomData)
    }

    pub(crate) fn handle(self) -> Handle {
        self.0
    }
}

/// Something that is only kept for what dropping it does.
pub(crate) type Guard = Box<dyn Any + Send + Sync>;

/// A stream, with what keeps it alive unless it is borrowed.
pub(crate) struct StreamHandle {
    raw: RawStream<'static>,
    owner: Option<Guard>,
}

impl StreamHandle {
    pub(crate) fn null() -> Self {
        Self { raw: RawStream::NULL, owner: Some(Box::new(())) }
    }

    /// # Safety
    /// `handle` is a stream that lives as long as its `owner`, or else while the result is in use.
    pub(crate) unsafe fn new(handle: Handle, owner: Option<Guard>) -> Self {
        Self { raw: RawStream(handle, PhantomData), owner }
    }

    pub(crate) fn raw(&self) -> RawStream<'_> {
        self.raw
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        self.owner.is_none()
    }
}

/// Whether a stream is ordered with the null stream.
#[derive(Clone, Copy)]
pub(crate) enum StreamKind {
    Blocking,
    NonBlocking,
}

/// Whether an event notes the time, which makes it slower.
#[derive(Clone, Copy)]
pub(crate) enum Clock {
    With,
    Without,
}

/// A point in a stream's work.
pub(crate) trait Event: Any + Send + Sync {
    /// Has the later work of `stream` wait for it.
    fn delay(&self, stream: RawStream) -> Result<()>;
    fn is_over(&self) -> bool;
    fn wait(&self) -> Result<()>;
    /// The time between two events that are over, if the device has a clock.
    fn since(&self, start: &dyn Event) -> Result<Option<Duration>>;
}

/// A graph that is ready to launch.
pub(crate) trait Executable: Send {
    /// # Safety
    /// The memory that its kernels use is live until they have run, and they race with nothing.
    unsafe fn launch(&mut self, stream: RawStream) -> Result<()>;
}

/// A capture that is going on. No two have the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CaptureId(pub(crate) u64);

/// A kernel that is ready to launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loaded {
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub(crate) function: Handle,
    pub(crate) resident_clusters: u32,
}

/// A launch that the emulator can run later.
pub(crate) type Emulation =
    Arc<dyn Fn(&Options, &mut GlobalMemory) -> std::result::Result<(), Fault> + Send + Sync>;

/// One launch, in the form that each backend needs.
#[cfg_attr(not(all(feature = "cuda", feature = "emulator")), expect(dead_code))]
pub(crate) struct Call<'a> {
    pub(crate) launch: &'static Launch,
    pub(crate) loaded: Loaded,
    pub(crate) blocks: Blocks,
    pub(crate) params: *const c_void,
    pub(crate) emulation: &'a dyn Fn() -> Emulation,
}

/// Whether a device's kernels can use an address.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(crate) enum Reach {
    Own,
    /// It is another device's or context's.
    Foreign,
    /// The driver does not know it. It may be the host's, or one that a graph allocates when it runs.
    Unmapped,
}

/// What becomes of some bytes of device memory.
pub(crate) enum Transfer<'a> {
    Write(&'a [u8]),
    Zero(usize),
    Read(&'a mut [u8]),
}

/// A GPU's context, or the emulator. It orders nothing of its own accord, and disturbs no capture
/// on a stream other than the one that it is given.
pub(crate) trait Driver: Any + Send + Sync {
    /// Calls `work`, whose calls of this driver are then quicker.
    fn enter(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;

    fn allocate(&self, bytes: usize) -> Result<u64>;
    /// # Safety
    /// `address` is from `allocate`, and no queued work uses it.
    unsafe fn free(&self, address: u64);
    fn reach_of(&self, address: u64) -> Result<Reach>;
    /// Does it after the work of `stream`, and waits for it.
    ///
    /// # Safety
    /// The bytes at `address` are live, and other streams leave them alone.
    unsafe fn transfer(&self, stream: RawStream, address: u64, transfer: Transfer) -> Result<()>;

    fn create_stream(&self, kind: StreamKind) -> Result<StreamHandle>;
    fn synchronize(&self, stream: RawStream) -> Result<()>;
    /// The end of the work that `stream` has so far.
    fn record(&self, stream: RawStream, clock: Clock) -> Result<Arc<dyn Event>>;
    /// Moves another library's event to that point.
    ///
    /// # Safety
    /// `event` is live.
    unsafe fn record_foreign(&self, event: Handle, stream: RawStream) -> Result<()>;
    /// Keeps the later work of `stream` from starting until the result is dropped, or for 20 ms.
    fn hold(&self, stream: RawStream) -> Result<Guard>;

    fn capture_of(&self, stream: RawStream) -> Result<Option<CaptureId>>;
    /// Keeps `guard` as long as the graph that `stream` is being captured into, and all made from
    /// that. It is dropped on a thread that may not call the driver.
    fn keep_in_graph(&self, stream: RawStream, guard: Guard) -> Result<()>;
    fn begin_capture(&self, stream: RawStream) -> Result<()>;
    fn end_capture(&self, stream: RawStream) -> Result<Box<dyn Executable>>;

    fn encode(&self, spec: &TensorMapSpec) -> Result<TensorMap>;
    /// Moves `map` to another address.
    fn readdress(&self, map: &mut TensorMap, address: u64) -> Result<()>;
    fn load(&self, launch: &'static Launch) -> Result<Loaded>;
    /// How many clusters of so many `blocks` the device holds, of a kernel that it has `loaded`.
    fn resident_clusters(&self, launch: &Launch, loaded: Loaded, blocks: u32) -> Result<u32>;
    /// # Safety
    /// `call` is of a kernel that this driver has loaded, and meets what that asks of its caller.
    unsafe fn launch(&self, stream: RawStream, call: Call) -> Result<()>;
}
