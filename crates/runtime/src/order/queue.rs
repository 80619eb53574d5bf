//! A stream that is open for launches.

use super::{
    per_thread::drain_at_exit,
    timeline::{Ticket, Timeline},
};
use crate::{
    driver::{Driver, RawStream, StreamHandle},
    error::Result,
};
use std::{
    sync::Arc,
    thread::{self, ThreadId},
};

/// A stream with its timeline, which outlives it in the histories of the memory that it used.
pub(crate) struct Queue {
    // First, so that the timeline has the last reference when it is closed.
    stream: Arc<StreamHandle>,
    timeline: Closing,
    /// The thread whose stream it is, if it is the per-thread one.
    thread: Option<ThreadId>,
}

struct Closing(Arc<Timeline>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Queue {
    pub(crate) fn new(driver: &Arc<dyn Driver>, stream: Arc<StreamHandle>) -> Self {
        Self::with_events_on(driver, stream.clone(), stream)
    }

    /// One whose launches are waited for by events on another stream, which waits for them itself.
    pub(crate) fn with_events_on(
        driver: &Arc<dyn Driver>,
        stream: Arc<StreamHandle>,
        other: Arc<StreamHandle>,
    ) -> Self {
        drain_at_exit(driver, stream.raw());
        let thread = (stream.raw() == RawStream::PER_THREAD).then(|| thread::current().id());
        Self { stream, timeline: Closing(Arc::new(Timeline::new(driver.clone(), other))), thread }
    }

    pub(crate) fn stream(&self) -> &Arc<StreamHandle> {
        &self.stream
    }

    pub(crate) fn raw(&self) -> RawStream<'_> {
        self.stream.raw()
    }

    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.timeline.0
    }

    /// Whether its handle means another stream on this thread.
    pub(crate) fn is_of_another_thread(&self) -> bool {
        self.thread.is_some_and(|thread| thread != thread::current().id())
    }

    /// The ticket of the launch that has just been queued.
    pub(crate) fn ticket(&self) -> Result<Ticket> {
        let ticket = self.timeline().issue();
        // No other thread could record an event on this thread's stream.
        if self.thread.is_some() {
            self.timeline().record_all()?;
        }
        Ok(ticket)
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        self.timeline().synchronize(self.raw())
    }
}
