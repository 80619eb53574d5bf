//! The emulator's streams, which do their work as late as they may.
//!
//! A kernel runs only when the host waits for it, or for something that is ordered after it. So a
//! wait that is missing gives a wrong result every time, and not just when a GPU is busy.

use crate::{
    driver::{Emulation, Handle, RawStream, StreamKind},
    error::{DeviceError, Result},
};
use falchion_arch::emulator::{GlobalMemory, Options};
use std::collections::{BTreeMap, HashMap, HashSet};

/// As in a driver, the queue has an end. With more steps than this, the oldest is done.
const MOST_PENDING: usize = 1024;

#[derive(Clone)]
pub(super) struct Kernel {
    pub(super) name: &'static str,
    pub(super) emulation: Emulation,
}

/// They rise in the order in which steps are queued.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct StepId(u64);

pub(super) enum Step {
    Run(Kernel),
    Mark,
    Await(StepId),
}

pub(super) struct Machine {
    pub(super) memory: GlobalMemory,
    /// The kernels of each stream that is being captured.
    pub(super) captures: HashMap<Handle, Vec<Kernel>>,
    options: Options,
    pending: BTreeMap<StepId, (Handle, Step)>,
    steps: u64,
    streams: usize,
    /// The first that nothing has reported yet.
    fault: Option<DeviceError>,
}

impl Machine {
    pub(super) fn new(options: Options) -> Self {
        let (memory, captures, pending) = Default::default();
        Self { memory, captures, options, pending, steps: 0, streams: 0, fault: None }
    }

    /// The lowest bit of its number says whether it is non-blocking.
    pub(super) fn new_stream(&mut self, kind: StreamKind) -> Handle {
        self.streams += 1;
        Handle(4 * self.streams + usize::from(matches!(kind, StreamKind::NonBlocking)))
    }

    pub(super) fn push(&mut self, stream: Handle, step: Step) -> StepId {
        if self.pending.len() >= MOST_PENDING {
            let oldest = self.pending.keys().next().copied();
            oldest.into_iter().for_each(|oldest| self.finish(oldest));
        }
        self.steps += 1;
        self.pending.insert(StepId(self.steps), (stream, step));
        StepId(self.steps)
    }

    pub(super) fn is_pending(&self, id: StepId) -> bool {
        self.pending.contains_key(&id)
    }

    pub(super) fn synchronize(&mut self, stream: Handle) -> Result<()> {
        let end = self.push(stream, Step::Mark);
        self.finish(end);
        self.fault.take().map_or(Ok(()), Err)
    }

    /// Does step `last`, and of those before it only the ones that it is ordered after.
    pub(super) fn finish(&mut self, last: StepId) {
        let (mut awaited, mut streams, mut needed) =
            (HashSet::from([last]), HashSet::new(), vec![]);
        for (&id, (stream, step)) in self.pending.range(..=last).rev() {
            if awaited.contains(&id) || streams.iter().any(|&later| are_ordered(*stream, later)) {
                streams.insert(*stream);
                needed.push(id);
                if let Step::Await(earlier) = step {
                    awaited.insert(*earlier);
                }
            }
        }
        for id in needed.into_iter().rev() {
            if let Some((_, Step::Run(kernel))) = self.pending.remove(&id)
                && let Err(fault) = (kernel.emulation)(&self.options, &mut self.memory)
            {
                self.fault
                    .get_or_insert(DeviceError::Fault { kernel: kernel.name, fault: fault.into() });
            }
        }
    }
}

/// Whether the work of two streams runs in the order in which it was queued.
fn are_ordered(one: Handle, other: Handle) -> bool {
    let are_blocking = (one.0 | other.0).is_multiple_of(2);
    one == other || are_blocking && [one, other].contains(&RawStream::NULL.handle())
}
