//! Using a CUDA context without changing which one the caller has current, or ending its capture.

use super::api::Api;
use crate::{driver::Handle, error::Result};

/// `CU_STREAM_CAPTURE_MODE_RELAXED`.
pub(super) const RELAXED: u32 = 2;

/// A context that outlives every copy of this.
#[derive(Clone, Copy)]
pub(super) struct Context {
    api: &'static Api,
    handle: Handle,
}

impl Context {
    /// It is never released.
    pub(super) fn primary(api: &'static Api, ordinal: usize) -> Result<Self> {
        let (mut gpu, mut handle) = Default::default();
        api.cuDeviceGet(&mut gpu, ordinal as i32)?;
        api.cuDevicePrimaryCtxRetain(&mut handle, gpu)?;
        Ok(Self { api, handle })
    }

    /// # Safety
    /// `handle` is a context that outlives all that is made with the result.
    pub(super) unsafe fn borrowed(api: &'static Api, handle: Handle) -> Self {
        Self { api, handle }
    }

    pub(super) fn handle(self) -> Handle {
        self.handle
    }

    /// Runs `action` with this context current.
    pub(super) fn with<R>(self, action: impl FnOnce(&'static Api) -> Result<R>) -> Result<R> {
        let (api, mut current) = (self.api, Handle::default());
        api.cuCtxGetCurrent(&mut current)?;
        if current == self.handle {
            return action(api);
        }
        // SAFETY: the context is live.
        unsafe { api.cuCtxPushCurrent_v2(self.handle) }?;
        // SAFETY: this pops what was just pushed, on the same thread, even in a panic.
        let leave = |()| _ = unsafe { api.cuCtxPopCurrent_v2(&mut current) };
        let _entered = scopeguard::guard((), leave);
        action(api)
    }

    /// As [`with`](Self::with), for calls that allocate or wait. By default any thread's capture
    /// forbids those, and is ended by them, since it cannot know that they do not concern it.
    pub(super) fn beside_captures<R>(
        self,
        action: impl FnOnce(&'static Api) -> Result<R>,
    ) -> Result<R> {
        let (api, mut mode) = (self.api, RELAXED);
        api.cuThreadExchangeStreamCaptureMode(&mut mode)?;
        let _relaxed =
            scopeguard::guard((), |()| _ = api.cuThreadExchangeStreamCaptureMode(&mut mode));
        self.with(action)
    }
}

/// An object of the driver's, which is destroyed with this.
pub(super) struct Owned {
    pub(super) context: Context,
    pub(super) handle: Handle,
    destroy: Destroy,
}

type Destroy = unsafe fn(&Api, Handle) -> super::api::Status;

impl Owned {
    /// # Safety
    /// `create` makes an object that nothing else destroys, of the kind that `destroy` takes.
    pub(super) unsafe fn new(
        context: Context,
        destroy: Destroy,
        create: impl FnOnce(&Api, &mut Handle) -> super::api::Status,
    ) -> Result<Self> {
        let mut handle = Handle::default();
        context.beside_captures(|api| Ok(create(api, &mut handle)?))?;
        Ok(Self { context, handle, destroy })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the object is ours, and is not used again.
        _ = self.context.beside_captures(|api| Ok(unsafe { (self.destroy)(api, self.handle) }?));
    }
}
