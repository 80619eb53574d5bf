//! The capture that this thread has begun with `Stream::capture`.
//!
//! Its launches are turned aside to a private stream. So the stream that the caller names may be
//! the null one, other threads go on using it, and nothing that they do can end the capture.

use super::recording::Recording;
use crate::{
    driver::Driver,
    error::{DeviceError, Result},
    order::Queue,
};
use std::{cell::RefCell, rc::Rc, sync::Arc};

pub(crate) struct Capture {
    pub(crate) driver: Arc<dyn Driver>,
    /// The stream that the caller names.
    pub(crate) named: Arc<Queue>,
    pub(crate) private: Queue,
    pub(crate) recording: RefCell<Recording>,
}

thread_local! {
    /// One for each device at most.
    static CAPTURES: RefCell<Vec<Rc<Capture>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn current(driver: &Arc<dyn Driver>) -> Option<Rc<Capture>> {
    let find = |all: &RefCell<Vec<Rc<Capture>>>| {
        all.borrow().iter().find(|it| Arc::ptr_eq(&it.driver, driver)).cloned()
    };
    // A thread that is ending captures nothing.
    CAPTURES.try_with(find).ok()?
}

/// Refuses a call that would take effect now, ahead of the captured work and not on each replay.
pub(crate) fn forbid(driver: &Arc<dyn Driver>, forbidden: &'static str) -> Result<()> {
    current(driver).map_or(Ok(()), |_| Err(DeviceError::Capturing { forbidden }))
}

/// Makes a capture the current one until it is dropped.
pub(crate) struct Entered(());

impl Entered {
    pub(crate) fn new(capture: &Rc<Capture>) -> Self {
        CAPTURES.with_borrow_mut(|all| all.push(capture.clone()));
        Self(())
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        CAPTURES.with_borrow_mut(Vec::pop);
    }
}
