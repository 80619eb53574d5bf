//! Proxy fences, without which an asynchronous unit does not see what threads wrote.

use crate::{Clock, Stamp};

#[derive(Clone, Copy)]
struct Fence {
    /// It passes on the writes of its timeline that were over by this time.
    time: u32,
    /// The moment just after it, on the timeline of the thread that executed it.
    executed: Stamp,
}

/// A cluster's fences, in order, for each timeline whose writes they pass on.
#[derive(Default)]
pub(crate) struct Fences(Vec<Vec<Fence>>);

impl Fences {
    /// Notes a fence that passes on the writes of one timeline up to `written`.
    pub(crate) fn add(&mut self, written: Stamp, executed: Stamp) {
        let timeline = written.timeline as usize;
        if self.0.len() <= timeline {
            self.0.resize(timeline + 1, Vec::new());
        }
        if self.0[timeline].last().is_none_or(|last| last.time < written.time) {
            self.0[timeline].push(Fence { time: written.time, executed });
        }
    }

    /// Whether a fence lies between the write that was over at `written` and the point `after`.
    pub(crate) fn separate(&self, written: Stamp, after: &Clock) -> bool {
        let fences = self.0.get(written.timeline as usize).map_or(&[][..], Vec::as_slice);
        let next = fences.get(fences.partition_point(|fence| fence.time < written.time));
        next.is_some_and(|fence| after.covers(fence.executed))
    }
}
