//! Allocating, and freeing once no work needs the memory.

use crate::{
    driver::{Driver, RawStream},
    error::Result,
    order::{History, Mode, Ticket, refuse_capture},
};
use parking_lot::{Mutex, RwLock};
use std::{
    fmt, mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

/// The alignment of every allocation.
pub(crate) const ALIGNMENT: usize = 256;

/// The memory of one device.
pub(crate) struct Heap {
    driver: Arc<dyn Driver>,
    /// Launches that were given bare addresses, and so may use any allocation that is exposed.
    pub(crate) untracked: Mutex<History>,
    /// What could not be waited for when it was dropped, because a capture was going on.
    unfreed: Mutex<Vec<Dropped>>,
}

/// Bytes on a device, which start uninitialised.
pub(crate) struct Allocation {
    heap: Arc<Heap>,
    pub(crate) address: u64,
    pub(crate) bytes: usize,
    pub(crate) history: Mutex<History>,
    /// Held in a submission's mode from its waits to its note, so that no other comes between.
    pub(crate) submitting: RwLock<()>,
    /// Whether its address has been given out, for work that leaves no trace in its history.
    is_exposed: AtomicBool,
}

struct Dropped {
    address: u64,
    history: History,
    is_exposed: bool,
}

impl Heap {
    pub(crate) fn new(driver: Arc<dyn Driver>) -> Self {
        Self { driver, untracked: Mutex::default(), unfreed: Mutex::default() }
    }

    pub(crate) fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Arc<Allocation>> {
        self.free(None);
        let address = if bytes == 0 { ALIGNMENT as u64 } else { self.driver.allocate(bytes)? };
        let (history, submitting, is_exposed) = Default::default();
        Ok(Arc::new(Allocation {
            heap: self.clone(),
            address,
            bytes,
            history,
            submitting,
            is_exposed,
        }))
    }

    /// Waits for the work that safe code may have queued on bare addresses: that of the null stream,
    /// which waits for every blocking one, and our own launches on any other.
    pub(crate) fn wait_for_untracked(&self) -> Result<()> {
        let launches = Vec::from_iter(self.untracked.lock().conflicts(Mode::Write).cloned());
        launches.iter().try_for_each(Ticket::wait)?;
        refuse_capture(&*self.driver, RawStream::NULL)?;
        self.driver.synchronize(RawStream::NULL)
    }

    /// Frees what is `dropped` now, and all that was put off.
    fn free(&self, dropped: Option<Dropped>) {
        let earlier = mem::take(&mut *self.unfreed.lock());
        for dropped in earlier.into_iter().chain(dropped) {
            if self.wait_for(&dropped).is_ok() {
                // SAFETY: the allocation is gone, and all work that used it is over.
                unsafe { self.driver.free(dropped.address) };
            } else {
                self.unfreed.lock().push(dropped);
            }
        }
    }

    fn wait_for(&self, dropped: &Dropped) -> Result<()> {
        dropped.history.conflicts(Mode::Write).try_for_each(Ticket::wait)?;
        if dropped.is_exposed { self.wait_for_untracked() } else { Ok(()) }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.free(None);
    }
}

impl Allocation {
    pub(crate) fn expose(&self) {
        self.is_exposed.store(true, SeqCst);
    }

    pub(crate) fn is_exposed(&self) -> bool {
        self.is_exposed.load(SeqCst)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let (history, is_exposed) = (mem::take(self.history.get_mut()), self.is_exposed());
            self.heap.free(Some(Dropped { address: self.address, history, is_exposed }));
        }
    }
}

impl fmt::Debug for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:#x}", self.bytes, self.address)
    }
}
