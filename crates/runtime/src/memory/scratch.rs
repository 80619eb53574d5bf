//! Workspaces that are lent to one launch at a time.

use super::heap::Allocation;
use crate::order::{Mode, Ticket, Timeline};
use parking_lot::Mutex;
use std::{collections::VecDeque, mem, sync::Arc};

/// What the pool keeps at most, unless a single launch has needed more bytes.
const MOST_WORKSPACES: usize = 16;
const MOST_BYTES: usize = 256 << 20;

/// The workspaces that no thread is launching with, the least recently used first.
///
/// Each stream soon has one to itself. Streams beyond the limits share, and wait for each other.
#[derive(Default)]
pub(crate) struct ScratchPool(Mutex<VecDeque<Arc<Allocation>>>);

/// What to allocate for this many `bytes`, so that growing needs few allocations.
pub(crate) fn scratch_size(bytes: usize) -> usize {
    const STEP: usize = 32 << 20;
    if bytes < STEP { bytes.next_power_of_two().max(1 << 20) } else { bytes.next_multiple_of(STEP) }
}

impl ScratchPool {
    /// One of this many `bytes` or more for a launch on `timeline`, unless a new one would be better.
    pub(crate) fn take(&self, bytes: usize, timeline: &Arc<Timeline>) -> Option<Arc<Allocation>> {
        let mut idle = self.0.lock();
        let fits = |it: &Arc<Allocation>| it.bytes >= bytes;
        let needs_no_wait = |it: &Arc<Allocation>| {
            it.history.lock().conflicts(Mode::Write).all(|it| it.is_on(timeline) || it.is_over())
        };
        let index = idle.iter().rposition(|it| fits(it) && needs_no_wait(it)).or_else(|| {
            let has_room =
                idle.len() < MOST_WORKSPACES && total(&idle) + scratch_size(bytes) <= MOST_BYTES;
            let can_wait = |it: &Arc<Allocation>| {
                it.history.lock().conflicts(Mode::Write).all(Ticket::is_awaitable)
            };
            idle.iter().position(|it| !has_room && fits(it) && can_wait(it))
        });
        idle.remove(index?)
    }

    pub(crate) fn put(&self, workspace: Arc<Allocation>) {
        let mut evicted = Vec::new();
        let mut idle = self.0.lock();
        idle.push_back(workspace);
        while idle.len() > MOST_WORKSPACES || idle.len() > 1 && total(&idle) > MOST_BYTES {
            evicted.extend(idle.pop_front());
        }
        // Freeing waits, which must not hold up other threads.
        drop(idle);
    }

    pub(crate) fn clear(&self) {
        let idle = mem::take(&mut *self.0.lock());
        drop(idle);
    }
}

fn total(workspaces: &VecDeque<Arc<Allocation>>) -> usize {
    workspaces.iter().map(|it| it.bytes).sum()
}

#[cfg(all(test, feature = "emulator"))]
mod tests {
    use super::*;
    use crate::{Device, DeviceError, Stream, Submission};

    /// The address that a launch is lent.
    fn lend(stream: &Stream, bytes: usize) -> u64 {
        let mut address = 0;
        let launched = Submission::new(stream.device()).scratch(bytes).launch(stream, |encoder| {
            address = encoder.scratch();
            Ok::<_, DeviceError>(())
        });
        launched.map(|()| address).unwrap()
    }

    #[test]
    fn busy_streams_each_keep_to_their_own() {
        let device = Device::emulator();
        let streams = [(); 3].map(|()| device.stream().unwrap());
        let [first, second] = [100, 1000].map(|bytes| streams.each_ref().map(|it| lend(it, bytes)));
        assert!(first == second && first[0] != first[1] && first[1] != first[2]);
    }

    #[test]
    fn ever_new_streams_and_sizes_stay_within_the_limits() {
        let device = Device::emulator();
        for turn in 1..200 {
            lend(&device.stream().unwrap(), turn * turn * 2000);
            let idle = device.0.scratch.0.lock();
            assert!(idle.len() <= MOST_WORKSPACES && total(&idle) <= MOST_BYTES);
        }
    }

    #[test]
    fn a_matrix_that_needs_the_room_gets_it() {
        let device = Device::emulator();
        lend(&device.default_stream(), 3 << 30);
        assert!(device.allocate(2 << 30).is_ok());
    }
}
