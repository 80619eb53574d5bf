//! Points in a stream's work, to wait for and to time.

use super::{
    api::Api,
    context::{Context, Owned},
};
use crate::{
    driver::{Clock, Event, RawStream},
    error::{DeviceError, Result},
};
use std::{any::Any, time::Duration};

pub(super) struct CudaEvent(Owned);

impl CudaEvent {
    pub(super) fn record(context: Context, stream: RawStream, clock: Clock) -> Result<Self> {
        const DISABLE_TIMING: u32 = 2;
        let flags = match clock {
            Clock::With => 0,
            Clock::Without => DISABLE_TIMING,
        };
        // SAFETY: it makes an event, which may be destroyed even while it is waited for.
        let event = unsafe {
            Owned::new(context, Api::cuEventDestroy_v2, |api, event| {
                api.cuEventCreate(event, flags)
            })
        }?;
        // SAFETY: `event` keeps its handle live.
        context.with(|api| Ok(unsafe { api.cuEventRecord(event.handle, stream) }?))?;
        Ok(Self(event))
    }
}

impl Event for CudaEvent {
    fn delay(&self, stream: RawStream) -> Result<()> {
        // SAFETY: `self` keeps its handle live.
        self.0.context.with(|api| Ok(unsafe { api.cuStreamWaitEvent(stream, self.0.handle, 0) }?))
    }

    fn is_over(&self) -> bool {
        // SAFETY: `self` keeps its handle live.
        let query = |api: &Api| Ok(unsafe { api.cuEventQuery(self.0.handle) }.is_ok());
        self.0.context.beside_captures(query).unwrap_or(false)
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: `self` keeps its handle live.
        self.0.context.beside_captures(|api| Ok(unsafe { api.cuEventSynchronize(self.0.handle) }?))
    }

    fn since(&self, start: &dyn Event) -> Result<Option<Duration>> {
        let start: &Self =
            <dyn Any>::downcast_ref(start).ok_or(DeviceError::Foreign { what: "timestamp" })?;
        let mut milliseconds = 0.0;
        self.0.context.beside_captures(|api| {
            // SAFETY: both keep their handles live.
            Ok(unsafe { api.cuEventElapsedTime(&mut milliseconds, start.0.handle, self.0.handle) }?)
        })?;
        Ok(Some(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3)))
    }
}
