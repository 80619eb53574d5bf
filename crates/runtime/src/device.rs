//! A GPU, or the emulator in its place.

use crate::{
    capture::ForeignCaptures,
    driver::{Driver, StreamHandle, StreamKind},
    error::{DeviceError, Result},
    info::DeviceInfo,
    memory::{Allocation, Heap, ScratchPool},
    order::Queue,
};
use parking_lot::Mutex;
use std::{any::Any, fmt, sync::Arc};

/// A GPU, or the emulator in its place. Clones are the same device, and any thread may use one.
///
/// No call changes which CUDA context is current on the calling thread.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<Shared>);

/// Nothing in it holds the [`Device`], so it is dropped with the last of those.
pub(crate) struct Shared {
    info: DeviceInfo,
    pub(crate) driver: Arc<dyn Driver>,
    pub(crate) heap: Arc<Heap>,
    pub(crate) scratch: ScratchPool,
    pub(crate) captures: ForeignCaptures,
    pub(crate) null_queue: Arc<Queue>,
    /// For calls that wait. They are non-blocking, so no capture or other thread's work meets them.
    private_queues: Mutex<Vec<Queue>>,
    states: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Device {
    pub(crate) fn new(info: DeviceInfo, driver: Arc<dyn Driver>) -> Self {
        Self(Arc::new(Shared {
            info,
            heap: Arc::new(Heap::new(driver.clone())),
            scratch: ScratchPool::default(),
            captures: ForeignCaptures::default(),
            null_queue: Arc::new(Queue::new(&driver, Arc::new(StreamHandle::null()))),
            private_queues: Mutex::default(),
            states: Mutex::default(),
            driver,
        }))
    }

    /// The facts about it.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// The device's one value of type `T`, such as a library's cache, which is made on first need.
    /// A `T` that held the device, or a matrix or stream of it, would never be dropped.
    pub fn state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut states = self.0.states.lock();
        let index = states.iter().position(|state| state.is::<T>()).unwrap_or_else(|| {
            states.push(Arc::new(T::default()));
            states.len() - 1
        });
        states[index].clone().downcast().expect("its type was just checked")
    }

    pub(crate) fn driver(&self) -> &Arc<dyn Driver> {
        &self.0.driver
    }

    pub(crate) fn allocate(&self, bytes: usize) -> Result<Arc<Allocation>> {
        let Shared { driver, heap, scratch, captures, .. } = &*self.0;
        captures.release_ended(&**driver);
        match heap.allocate(bytes) {
            Err(DeviceError::OutOfMemory { .. }) => {
                scratch.clear();
                heap.allocate(bytes)
            }
            allocated => allocated,
        }
    }

    pub(crate) fn new_queue(&self, kind: StreamKind) -> Result<Queue> {
        Ok(Queue::new(self.driver(), Arc::new(self.driver().create_stream(kind)?)))
    }

    /// Lends `work` a stream that nothing else is using.
    pub(crate) fn with_private_queue(&self, work: impl FnOnce(&Queue) -> Result<()>) -> Result<()> {
        let idle = self.0.private_queues.lock().pop();
        let queue = idle.map_or_else(|| self.new_queue(StreamKind::NonBlocking), Ok)?;
        let outcome = work(&queue);
        self.0.private_queues.lock().push(queue);
        outcome
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().name).finish()
    }
}
