//! A pool of thread stacks for the whole process.
//!
//! A guarded stack takes two of the 65,530 mappings that Linux allows a process, so launches on
//! parallel test threads wait for each other rather than run out.

use corosensei::stack::DefaultStack;
use std::sync::{Condvar, Mutex, PoisonError};

pub(crate) const LIMIT: usize = 24_576;
/// Enough for a panic to print its backtrace. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 512 << 10;

struct Idle(DefaultStack);

// SAFETY: an idle stack is an owned memory mapping with nothing on it.
unsafe impl Send for Idle {}

struct Pool {
    idle: Vec<Idle>,
    leased: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { idle: Vec::new(), leased: 0 });
static RETURNED: Condvar = Condvar::new();

/// The right to a number of stacks, which go back to the pool on drop.
pub(crate) struct Lease {
    stacks: Vec<Idle>,
    count: usize,
}

impl Lease {
    /// Blocks until `count` stacks, at most [`LIMIT`], are free.
    pub(crate) fn new(count: usize) -> Self {
        let pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        let mut pool = RETURNED
            .wait_while(pool, |pool| pool.leased + count > LIMIT)
            .unwrap_or_else(PoisonError::into_inner);
        pool.leased += count;
        let kept = pool.idle.len().saturating_sub(count);
        Self { stacks: pool.idle.split_off(kept), count }
    }

    pub(crate) fn take(&mut self) -> DefaultStack {
        let fresh = || DefaultStack::new(STACK_BYTES).expect("no memory for a thread's stack");
        self.stacks.pop().map_or_else(fresh, |idle| idle.0)
    }

    pub(crate) fn put_back(&mut self, stack: DefaultStack) {
        self.stacks.push(Idle(stack));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        pool.idle.append(&mut self.stacks);
        pool.leased -= self.count;
        RETURNED.notify_all();
    }
}
