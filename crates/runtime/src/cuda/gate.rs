//! Holding a stream back, so that its work is timed without the host's.

use super::context::Context;
use crate::{
    driver::{Guard, RawStream},
    error::Result,
};
use std::{ffi::c_void, sync::mpsc, time::Duration};

/// How long a stream is held back at most, so that a host that waits for it does not wait for ever.
const LONGEST_HOLD: Duration = Duration::from_millis(20);

/// Keeps the later work of `stream`, which is not being captured, from starting until the result
/// is dropped.
pub(super) fn hold(context: Context, stream: RawStream) -> Result<Guard> {
    unsafe extern "C" fn wait(receiver: *mut c_void) {
        // SAFETY: it is the box below, and outside a graph the driver calls this once.
        _ = unsafe { Box::<mpsc::Receiver<()>>::from_raw(receiver.cast()) }
            .recv_timeout(LONGEST_HOLD);
    }
    let (sender, receiver) = mpsc::channel::<()>();
    let receiver = Box::into_raw(Box::new(receiver)).cast();
    // SAFETY: `wait` takes this pointer, and does not call the driver.
    context.with(|api| Ok(unsafe { api.cuLaunchHostFunc(stream, wait, receiver) }?))?;
    Ok(Box::new(sender))
}
