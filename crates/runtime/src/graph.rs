//! Launches that are recorded once and replayed many times.

use crate::{
    capture::{Recording, own},
    device::Device,
    driver::{Executable, StreamKind},
    error::{DeviceError, Result},
    order::Mode,
    region::Owner,
    stream::Stream,
    submission::{Encoder, Submission},
};
use parking_lot::Mutex;
use std::{fmt, panic, rc::Rc};

/// A CUDA graph: launches that are replayed together, for the host's cost of about one.
///
/// It keeps alive the matrices and workspaces that they use, and a replay is ordered with other work
/// on those as a launch is. It reads what the matrices hold when it runs.
pub struct Graph {
    executable: Mutex<Box<dyn Executable>>,
    recording: Recording,
    device: Device,
}

impl Stream<'_> {
    /// Records the launches that `record` makes on this stream, and runs none of them.
    ///
    /// Only this thread's launches are recorded; other threads carry on, even on this stream.
    /// Another library's are recorded if it is given [`as_raw`](Self::as_raw) from within `record`.
    ///
    /// `record` may plan and drop. What could not be replayed gives [`DeviceError::Capturing`], and
    /// leaves the capture as it was: a launch on another stream, or any call that waits, such as
    /// `run`, `upload`, `zeros` or `download`. So make the matrices first.
    pub fn capture<E: From<DeviceError>>(
        &self,
        record: impl FnOnce(&Self) -> std::result::Result<(), E>,
    ) -> std::result::Result<Graph, E> {
        let (device, driver) = (self.device(), self.device().driver());
        own::forbid(driver, "another capture")?;
        let capture = Rc::new(own::Capture {
            driver: driver.clone(),
            named: self.queue.clone(),
            private: device.new_queue(StreamKind::NonBlocking)?,
            recording: Default::default(),
        });
        driver.begin_capture(capture.private.raw())?;
        let recorded = panic::catch_unwind(panic::AssertUnwindSafe(|| {
            let _entered = own::Entered::new(&capture);
            record(self)
        }));
        let executable = driver.end_capture(capture.private.raw());
        recorded.unwrap_or_else(|panic| panic::resume_unwind(panic))?;
        let (executable, recording) = (Mutex::new(executable?), capture.recording.take());
        Ok(Graph { executable, recording, device: device.clone() })
    }
}

impl Graph {
    /// Queues its launches on `stream`, which may be any of its device's.
    pub fn launch(&self, stream: &Stream) -> Result<()> {
        let mut submission = Submission::new(&self.device);
        submission.access(Owner::Unknown, Mode::Write);
        self.recording.uses().for_each(|(it, mode)| _ = submission.access(Owner::Own(it), mode));
        submission.launch(stream, |Encoder { driver, stream, .. }| {
            if driver.capture_of(*stream)?.is_some() {
                return Err(DeviceError::Capturing { forbidden: "launching a graph" });
            }
            // SAFETY: the recording keeps our memory alive, and the submission has put it in order.
            // Whoever gave a captured launch a bare address has promised the same of that.
            unsafe { self.executable.lock().launch(*stream) }
        })
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("device", &self.device).finish_non_exhaustive()
    }
}
