//! The end of a thread that has used its own stream.
//!
//! The driver destroys that stream with the thread, and may hang there if our kernels are still queued on it, as
//! they are on a GPU that other programs share. So the thread first waits for them.

use super::timeline::refuse_capture;
use crate::driver::{Driver, RawStream};
use std::{
    cell::RefCell,
    sync::{Arc, Weak},
};

/// A device that is gone has waited for all its work.
struct Draining(Weak<dyn Driver>);

impl Drop for Draining {
    fn drop(&mut self) {
        let (Some(driver), stream) = (self.0.upgrade(), RawStream::PER_THREAD) else { return };
        _ = refuse_capture(&*driver, stream).and_then(|()| driver.synchronize(stream));
    }
}

thread_local! {
    static USED: RefCell<Vec<Draining>> = const { RefCell::new(Vec::new()) };
}

/// If `stream` is the per-thread one, has this thread wait for it when it ends.
pub(crate) fn drain_at_exit(driver: &Arc<dyn Driver>, stream: RawStream) {
    if stream != RawStream::PER_THREAD {
        return;
    }
    let driver = Arc::downgrade(driver);
    _ = USED.try_with(|used| {
        let mut used = used.borrow_mut();
        used.retain(|it| it.0.strong_count() > 0);
        if !used.iter().any(|it| it.0.ptr_eq(&driver)) {
            used.push(Draining(driver));
        }
    });
}
