//! Points in a stream's work, to wait for and to time. All of it needs the stream's context current.

use super::check;
use crate::{driver::Handle, error::Result};
use cust::sys;
use std::{
    collections::BTreeSet,
    ffi::c_void,
    ptr,
    sync::{
        Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

/// How long a stream is held back at most, so that a host that waits for it does not wait for ever.
const LONGEST_HOLD: Duration = Duration::from_millis(20);

pub(super) struct Event(sys::CUevent);

/// Whether an event notes the time, which makes it slower.
pub(super) enum Clock {
    With,
    Without,
}

impl Event {
    /// The end of the work that `stream` has so far.
    ///
    /// # Safety
    /// The stream is live.
    pub(super) unsafe fn record(stream: Handle, clock: Clock) -> Result<Self> {
        const ACTION: &str = "recording an event";
        let flags = match clock {
            Clock::With => sys::CUevent_flags::CU_EVENT_DEFAULT,
            Clock::Without => sys::CUevent_flags::CU_EVENT_DISABLE_TIMING,
        };
        let mut raw = std::ptr::null_mut();
        // SAFETY: the output is a live pointer.
        check(ACTION, unsafe { sys::cuEventCreate(&raw mut raw, flags as u32) } as u32)?;
        let event = Self(raw);
        // SAFETY: the caller's promise.
        check(ACTION, unsafe { sys::cuEventRecord(event.0, stream.0.cast()) } as u32)?;
        Ok(event)
    }

    /// Has the later work of `stream` wait for it.
    ///
    /// # Safety
    /// The stream is live.
    pub(super) unsafe fn hold_up(&self, stream: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        let status = unsafe { sys::cuStreamWaitEvent(stream.0.cast(), self.0, 0) };
        check("ordering two streams", status as u32)
    }

    /// Waits for it. Both have a clock.
    fn time_since(&self, start: &Self) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: both events are live, and so is the output.
        unsafe {
            check("running the stream's work", sys::cuEventSynchronize(self.0) as u32)?;
            let status = sys::cuEventElapsedTime(&raw mut milliseconds, start.0, self.0);
            check("timing the stream's work", status as u32)?;
        }
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: it is ours, and an event may be destroyed while it is waited for.
        unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}

/// The time of the work that `queue` adds to `stream`. None of it starts until all is queued.
///
/// # Safety
/// The stream is live.
pub(super) unsafe fn time(stream: Handle, queue: &mut dyn FnMut()) -> Result<Duration> {
    // SAFETY: the caller's promise.
    let (gate, start) = unsafe { (Gate::close(stream)?, Event::record(stream, Clock::With)?) };
    queue();
    // SAFETY: the caller's promise.
    let end = unsafe { Event::record(stream, Clock::With) }?;
    drop(gate);
    end.time_since(&start)
}

/// Keeps the later work of a stream from starting until it is dropped. The driver gets only its
/// number, since a graph that has captured a gate comes to it again on each replay.
struct Gate(usize);

static CLOSED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
static OPENED: Condvar = Condvar::new();

fn closed() -> MutexGuard<'static, BTreeSet<usize>> {
    CLOSED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gate {
    /// # Safety
    /// The stream is live.
    unsafe fn close(stream: Handle) -> Result<Self> {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        extern "C" fn wait(gate: *mut c_void) {
            drop(OPENED.wait_timeout_while(closed(), LONGEST_HOLD, |it| it.contains(&gate.addr())));
        }
        let gate = Self(NEXT.fetch_add(1, Ordering::Relaxed));
        closed().insert(gate.0);
        let number = ptr::without_provenance_mut(gate.0);
        // SAFETY: the caller's promise; and `wait` does not call the driver.
        let status = unsafe { sys::cuLaunchHostFunc(stream.0.cast(), Some(wait), number) };
        check("timing the stream's work", status as u32).map(|()| gate)
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        closed().remove(&self.0);
        OPENED.notify_all();
    }
}
