//! Using a CUDA context without changing which one the caller has current.

use super::{check, failed};
use crate::{driver::Handle, error::Result};
use cust::sys;
use std::sync::OnceLock;

pub(super) struct Context {
    handle: Handle,
    /// Keeps a primary context alive. Any other is its creator's to keep.
    retained: OnceLock<cust::context::Context>,
}

impl Context {
    pub(super) fn primary(gpu: cust::device::Device) -> Result<Self> {
        let callers = current()?;
        let retained = cust::context::Context::new(gpu).map_err(failed("creating a context"))?;
        // SAFETY: `cust` has replaced the thread's context, and this puts it back.
        check("restoring a context", unsafe { sys::cuCtxSetCurrent(callers.0.cast()) } as u32)?;
        Ok(Self { handle: Handle(retained.as_raw().cast()), retained: retained.into() })
    }

    /// # Safety
    /// `handle` is a context that outlives the result.
    pub(super) unsafe fn borrowed(handle: Handle) -> Self {
        Self { handle, retained: OnceLock::new() }
    }

    /// Takes over whatever keeps `same`, which has this one's handle, alive.
    pub(super) fn keep(&self, same: Self) {
        same.retained.into_inner().into_iter().for_each(|retained| _ = self.retained.set(retained));
    }

    pub(super) fn handle(&self) -> Handle {
        self.handle
    }

    /// Runs `action` with this context current.
    pub(super) fn with<R>(&self, action: impl FnOnce() -> Result<R>) -> Result<R> {
        if current()? == self.handle {
            return action();
        }
        // SAFETY: the context is alive.
        check("entering a context", unsafe { sys::cuCtxPushCurrent_v2(self.handle.0.cast()) }
            as u32)?;
        let _entered = Entered;
        action()
    }
}

/// Leaves the context that was pushed last, even in a panic.
struct Entered;

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: one of these is made after each push, on the same thread.
        unsafe { sys::cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) };
    }
}

fn current() -> Result<Handle> {
    let mut context = std::ptr::null_mut();
    // SAFETY: the output is a live pointer.
    check("finding the current context", unsafe { sys::cuCtxGetCurrent(&raw mut context) } as u32)?;
    Ok(Handle(context.cast()))
}
