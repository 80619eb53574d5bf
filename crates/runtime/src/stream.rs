//! Queues of device work.

use crate::{Device, DeviceError, driver::Handle, error::Result};
use std::{ffi::c_void, marker::PhantomData, time::Duration};

/// A queue of work that runs in order. `'a` is how long a borrowed stream lives.
#[derive(Debug)]
pub struct Stream<'a> {
    device: Device,
    pub(crate) handle: Handle,
    is_owned: bool,
    borrowed: PhantomData<&'a ()>,
}

/// The stream in whose order another library will use and free a matrix's memory, if there is one.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct HomeStream(pub(crate) Option<Handle>);

impl HomeStream {
    pub const NONE: Self = Self(None);
}

impl Device {
    /// A new stream.
    pub fn stream(&self) -> Result<Stream<'static>> {
        let handle = self.driver().create_stream()?;
        Ok(Stream { device: self.clone(), handle, is_owned: true, borrowed: PhantomData })
    }

    /// CUDA's null stream, whose work is ordered with that of every stream but a non-blocking one.
    pub fn default_stream(&self) -> Stream<'static> {
        // SAFETY: the null stream is always there.
        unsafe { Stream::from_raw(self, std::ptr::null_mut()) }
    }
}

impl Stream<'_> {
    /// Borrows a `CUstream` or `cudaStream_t`; the null and per-thread streams will do too.
    ///
    /// # Safety
    /// It belongs to the context of `device`, and outlives the result. If it is non-blocking, the
    /// caller synchronises it before reading or writing a matrix that its work uses. The per-thread
    /// stream is used from one thread only. A graph that captures its work is not launched once the
    /// plan, a matrix or the workspace of that work is dropped.
    pub unsafe fn from_raw(device: &Device, stream: *mut c_void) -> Self {
        Self {
            device: device.clone(),
            handle: Handle(stream),
            is_owned: false,
            borrowed: PhantomData,
        }
    }

    /// The `CUstream`.
    pub fn as_raw(&self) -> *mut c_void {
        self.handle.0
    }

    /// The device that runs its work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Puts the work that `queue` gives this stream in the order of each of the `homes` too.
    ///
    /// # Safety
    /// They are those of live views of this stream's device.
    #[doc(hidden)]
    pub unsafe fn in_order_of<E: From<DeviceError>>(
        &self,
        homes: impl Iterator<Item = HomeStream> + Clone,
        queue: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (own, driver) = (self.handle, self.device.driver());
        let mut others =
            homes.filter_map(|home| home.0).filter(move |&home| home != own).peekable();
        if others.peek().is_none() {
            return within(queue, |queue| driver.enter(queue));
        }
        // SAFETY: the caller's promise.
        others.clone().try_for_each(|home| unsafe { driver.order(home, own) })?;
        // Even a failure may have queued a part of the work.
        let queued = within(queue, |queue| driver.enter(queue));
        // SAFETY: as above.
        others.try_for_each(|home| unsafe { driver.order(own, home) })?;
        queued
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
        // SAFETY: the stream is live, and is this device's.
        within(queue, |queue| unsafe { self.device.driver().time(self.handle, queue) })
    }

    /// Waits for its work.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is live, and is this device's.
        unsafe { self.device.driver().synchronize(self.handle) }
    }
}

/// Has a driver's method, which takes no generic function, call `work` once. It fails if either does.
fn within<R, E: From<DeviceError>>(
    work: impl FnOnce() -> std::result::Result<(), E>,
    method: impl FnOnce(&mut dyn FnMut()) -> Result<R>,
) -> std::result::Result<R, E> {
    let (mut work, mut outcome) = (Some(work), Ok(()));
    let result = method(&mut || outcome = work.take().map_or(Ok(()), |work| work()));
    outcome?;
    Ok(result?)
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        if self.is_owned {
            // SAFETY: the stream is ours. Work that is queued on it still runs.
            unsafe { self.device.driver().destroy_stream(self.handle) };
        }
    }
}
