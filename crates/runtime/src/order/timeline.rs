//! The launches of one stream, numbered.

use crate::{
    driver::{Clock, Driver, Event, RawStream, StreamHandle},
    error::{DeviceError, Result},
};
use parking_lot::Mutex;
use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

/// Counts a stream's launches, and can tell when each is over, even once the stream is gone.
pub(crate) struct Timeline {
    driver: Arc<dyn Driver>,
    issued: AtomicU64,
    finished: AtomicU64,
    state: Mutex<State>,
}

struct State {
    /// Until the event covers all that there will be.
    stream: Option<Arc<StreamHandle>>,
    event: Option<Arc<dyn Event>>,
    /// The launches that come before the event.
    recorded: u64,
}

/// One launch on a timeline.
#[derive(Clone)]
pub(crate) struct Ticket {
    pub(super) timeline: Arc<Timeline>,
    pub(super) number: u64,
}

impl Timeline {
    pub(super) fn new(driver: Arc<dyn Driver>, stream: Arc<StreamHandle>) -> Self {
        let state = Mutex::new(State { stream: Some(stream), event: None, recorded: 0 });
        Self { driver, issued: 0.into(), finished: 0.into(), state }
    }

    pub(super) fn issue(self: &Arc<Self>) -> Ticket {
        Ticket { timeline: self.clone(), number: self.issued.fetch_add(1, SeqCst) + 1 }
    }

    pub(super) fn synchronize(&self, stream: RawStream) -> Result<()> {
        refuse_capture(&*self.driver, stream)?;
        let issued = self.issued.load(SeqCst);
        self.driver.synchronize(stream)?;
        self.finished.fetch_max(issued, SeqCst);
        Ok(())
    }

    /// Makes sure that waiting for the launches so far will not need the stream.
    pub(super) fn record_all(&self) -> Result<()> {
        self.event_for(self.issued.load(SeqCst)).map(drop)
    }

    /// Lets go of the stream, which gets no more launches.
    pub(super) fn close(&self) {
        let is_recorded = self.record_all().is_ok();
        let stream = &mut self.state.lock().stream;
        let open = stream.take();
        if !is_recorded {
            // It is being captured. The null stream can stand in for a blocking one that is not
            // ours to keep, and whoever lent any other has promised to wait for it.
            let kept = open.clone().filter(|it| !it.is_borrowed());
            *stream = kept.or_else(|| Some(Arc::new(StreamHandle::null())));
        }
        // Another library's stream may make its context current when it is dropped.
        let mut open = open;
        _ = self.driver.enter(&mut || {
            open = None;
            Ok(())
        });
    }

    /// An event that comes after launch `number`, unless that is over.
    fn event_for(&self, number: u64) -> Result<Option<Arc<dyn Event>>> {
        if number <= self.finished.load(SeqCst) {
            return Ok(None);
        }
        let mut state = self.state.lock();
        if number > state.recorded {
            let (stream, issued) = (state.stream.as_ref(), self.issued.load(SeqCst));
            let stream = stream.expect("a closed timeline is recorded to its end");
            state.event = Some(event_after(&*self.driver, stream.raw(), Clock::Without)?);
            state.recorded = issued;
        }
        Ok(state.event.clone())
    }
}

impl Ticket {
    pub(crate) fn is_on(&self, timeline: &Arc<Timeline>) -> bool {
        Arc::ptr_eq(&self.timeline, timeline)
    }

    /// Whether it is known to be over. This records no event to find out.
    pub(crate) fn is_over(&self) -> bool {
        let Timeline { finished, state, .. } = &*self.timeline;
        if self.number > finished.load(SeqCst) {
            let state = state.lock();
            if self.number <= state.recorded && state.event.as_ref().is_some_and(|it| it.is_over())
            {
                finished.fetch_max(state.recorded, SeqCst);
            }
        }
        self.number <= finished.load(SeqCst)
    }

    /// Has the later work of `stream` wait for it.
    pub(crate) fn delay(&self, stream: RawStream) -> Result<()> {
        if self.is_over() {
            return Ok(());
        }
        self.timeline.event_for(self.number)?.map_or(Ok(()), |event| event.delay(stream))
    }

    /// Whether it can be waited for, which a capture of its stream may forbid.
    pub(crate) fn is_awaitable(&self) -> bool {
        self.timeline.event_for(self.number).is_ok()
    }

    pub(crate) fn wait(&self) -> Result<()> {
        self.timeline.event_for(self.number)?.map_or(Ok(()), |event| event.wait())
    }
}

/// The end of the work that `stream` has so far, for a stream or a host outside any capture.
pub(crate) fn event_after(
    driver: &dyn Driver,
    stream: RawStream,
    clock: Clock,
) -> Result<Arc<dyn Event>> {
    refuse_capture(driver, stream)?;
    let event = driver.record(stream, clock)?;
    // Another thread may have begun one meanwhile. Whatever waited would then be drawn into it.
    refuse_capture(driver, stream).map(|()| event)
}

/// Waiting for a stream that is being captured would end the capture.
pub(crate) fn refuse_capture(driver: &dyn Driver, stream: RawStream) -> Result<()> {
    match driver.capture_of(stream)? {
        Some(_) => Err(DeviceError::Capturing { forbidden: "waiting for the captured stream" }),
        None => Ok(()),
    }
}
