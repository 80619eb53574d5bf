//! Queues of device work.

use crate::{
    capture::own,
    device::Device,
    driver::{Clock, Driver, Event, Handle, RawStream, StreamHandle, StreamKind},
    error::{DeviceError, Result},
    order::{Queue, event_after, refuse_capture},
};
use parking_lot::Mutex;
use std::{
    collections::VecDeque, ffi::c_void, fmt, marker::PhantomData, sync::Arc, time::Duration,
};

/// A queue of work that runs in order. `'a` is how long a borrowed stream lives.
///
/// Work on two streams may overlap, but for launches that use the same matrix, one of them to write
/// it. Those run in the order in which they were made.
pub struct Stream<'a> {
    pub(crate) queue: Arc<Queue>,
    /// If it is the per-thread stream, the queues of the other threads that have used it lately.
    elsewhere: Mutex<VecDeque<Arc<Queue>>>,
    device: Device,
    borrowed: PhantomData<&'a ()>,
}

/// The moment when a stream came to some point of its work.
pub struct Timestamp {
    event: Arc<dyn Event>,
    device: Device,
}

impl Device {
    /// A new stream.
    pub fn stream(&self) -> Result<Stream<'static>> {
        Ok(Stream::new(self, Arc::new(self.new_queue(StreamKind::Blocking)?)))
    }

    /// CUDA's null stream, whose work is ordered with that of every stream but a non-blocking one.
    pub fn default_stream(&self) -> Stream<'static> {
        Stream::new(self, self.0.null_queue.clone())
    }
}

impl Stream<'_> {
    pub(crate) fn new(device: &Device, queue: Arc<Queue>) -> Self {
        Self { queue, elsewhere: Mutex::default(), device: device.clone(), borrowed: PhantomData }
    }

    pub(crate) fn foreign(device: &Device, stream: StreamHandle) -> Self {
        Self::new(device, Arc::new(Queue::new(device.driver(), Arc::new(stream))))
    }

    /// Borrows a `CUstream` or `cudaStream_t`; the null and per-thread streams will do too.
    ///
    /// # Safety
    /// It belongs to the context of `device`, and is not destroyed before the result is dropped. The caller keeps other work
    /// in order with the replays of a graph that is captured from it. If it is non-blocking, that
    /// goes for its launches on bare addresses too, and for all of them if the result is dropped
    /// during a capture.
    pub unsafe fn from_raw(device: &Device, stream: *mut c_void) -> Self {
        // SAFETY: the stream outlives the result, whose queue lets go of it when it is dropped.
        Self::foreign(device, unsafe { StreamHandle::new(Handle::of(stream), None) })
    }

    /// The `CUstream`. Within [`capture`](Self::capture), it is the one that is being recorded.
    pub fn as_raw(&self) -> *mut c_void {
        let capture = own::current(self.device.driver());
        let capture = capture.filter(|it| it.named.raw() == self.queue.raw());
        capture.as_ref().map_or(&*self.queue, |it| &it.private).raw().handle().as_pointer()
    }

    /// The device that runs its work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Calls `work` with the queue that its handle stands for on this thread.
    pub(crate) fn with_queue<R>(&self, work: impl FnOnce(&Queue) -> R) -> R {
        const MOST_THREADS: usize = 64;
        if !self.queue.is_of_another_thread() {
            return work(&self.queue);
        }
        let mut elsewhere = self.elsewhere.lock();
        let queue =
            elsewhere.iter().find(|it| !it.is_of_another_thread()).cloned().unwrap_or_else(|| {
                let queue = Arc::new(Queue::new(self.device.driver(), self.queue.stream().clone()));
                elsewhere.truncate(MOST_THREADS - 1);
                elsewhere.push_front(queue.clone());
                queue
            });
        drop(elsewhere);
        work(&queue)
    }

    /// Waits for its work.
    pub fn synchronize(&self) -> Result<()> {
        own::forbid(self.device.driver(), "waiting for a stream")?;
        self.with_queue(Queue::synchronize)
    }

    /// Notes when the work that it has so far ends.
    pub fn timestamp(&self) -> Result<Timestamp> {
        own::forbid(self.device.driver(), "timing")?;
        let event = event_after(&**self.device.driver(), self.queue.raw(), Clock::With)?;
        Ok(Timestamp { event, device: self.device.clone() })
    }

    /// Runs the work that `queue` gives this stream, waits for it, and gives its time by the device's
    /// clock. That is `None` on the emulator.
    ///
    /// The stream is held back until all of it is queued, so that the host is not what is timed. But
    /// it is let go after 20 ms, so a slower `queue` may add to the time.
    /// The clock's ticks are about a microsecond apart: queue many short launches.
    pub fn time<E: From<DeviceError>>(
        &self,
        queue: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<Option<Duration>, E> {
        own::forbid(self.device.driver(), "timing")?;
        time(&**self.device.driver(), self.queue.raw(), queue)
    }
}

/// As [`Stream::time`].
pub(crate) fn time<E: From<DeviceError>>(
    driver: &dyn Driver,
    stream: RawStream,
    queue: impl FnOnce() -> std::result::Result<(), E>,
) -> std::result::Result<Option<Duration>, E> {
    refuse_capture(driver, stream)?;
    let (gate, start) = (driver.hold(stream)?, driver.record(stream, Clock::With)?);
    queue()?;
    let end = event_after(driver, stream, Clock::With)?;
    drop(gate);
    driver.synchronize(stream)?;
    Ok(end.since(&*start)?)
}

impl Timestamp {
    /// Waits for both, and gives the time from `start` by the device's clock: zero if that is the
    /// later one, and `None` on the emulator.
    pub fn since(&self, start: &Self) -> Result<Option<Duration>> {
        if self.device != start.device {
            return Err(DeviceError::Foreign { what: "timestamp" });
        }
        start.event.wait()?;
        self.event.wait()?;
        self.event.since(&*start.event)
    }
}

impl fmt::Debug for Stream<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let raw = self.queue.raw().handle().as_pointer();
        f.debug_struct("Stream").field("device", &self.device).field("raw", &raw).finish()
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timestamp").field("device", &self.device).finish_non_exhaustive()
    }
}
