//! Captures that another library has begun.

use super::recording::{Recording, Use};
use crate::{
    driver::{CaptureId, Clock, Driver, Event, Handle},
    error::{DeviceError, Result},
    order::{Mode, Queue, Replayer},
};
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Weak, mpsc},
};

/// Those of one device that have recorded a launch of ours, for as long as their graphs live.
pub(crate) struct ForeignCaptures {
    live: Mutex<HashMap<CaptureId, Weak<Mutex<ForeignCapture>>>>,
    sender: mpsc::Sender<Arc<Mutex<ForeignCapture>>>,
    ended: Mutex<mpsc::Receiver<Arc<Mutex<ForeignCapture>>>>,
}

pub(crate) struct ForeignCapture {
    /// It keeps the kernels loaded.
    driver: Arc<dyn Driver>,
    pub(crate) recording: Recording,
    /// Each stream that it has met, since any may be the one that began it. One that is only
    /// borrowed is left out, and its lender orders the replays.
    replayers: Vec<Arc<Replayer>>,
    /// The last launch of each stream in each mode, by address, since a capture may fork.
    launches: HashMap<u64, Vec<Launch>>,
}

struct Launch {
    stream: Handle,
    mode: Mode,
    end: Arc<dyn Event>,
}

/// What the graph owns. The driver drops it where freeing is forbidden, so it only sends word.
struct Retained(Option<Arc<Mutex<ForeignCapture>>>, mpsc::Sender<Arc<Mutex<ForeignCapture>>>);

impl Drop for Retained {
    fn drop(&mut self) {
        // If the device is gone, so may its context be, and the memory with that.
        mem::forget(self.0.take().map(|capture| self.1.send(capture)));
    }
}

impl Default for ForeignCaptures {
    fn default() -> Self {
        let (sender, ended) = mpsc::channel();
        Self { live: Mutex::default(), sender, ended: Mutex::new(ended) }
    }
}

impl ForeignCaptures {
    /// The capture with this `id`, which `queue` is a part of.
    pub(crate) fn get(
        &self,
        driver: &Arc<dyn Driver>,
        queue: &Queue,
        id: CaptureId,
    ) -> Result<Arc<Mutex<ForeignCapture>>> {
        let mut live = self.live.lock();
        if let Some(capture) = live.get(&id).and_then(Weak::upgrade) {
            return Ok(capture);
        }
        let capture = Arc::new(Mutex::new(ForeignCapture {
            driver: driver.clone(),
            recording: Recording::default(),
            replayers: Vec::new(),
            launches: HashMap::new(),
        }));
        let retained = Retained(Some(capture.clone()), self.sender.clone());
        driver.keep_in_graph(queue.raw(), Box::new(retained))?;
        live.retain(|_, capture| capture.strong_count() > 0);
        live.insert(id, Arc::downgrade(&capture));
        Ok(capture)
    }

    /// Lets go of what was kept for graphs that are gone.
    pub(crate) fn release_ended(&self, driver: &dyn Driver) {
        let mut ended = Vec::from_iter(self.ended.lock().try_iter());
        if !ended.is_empty() {
            // Another library's stream may make its context current when it is dropped.
            _ = driver.enter(&mut || {
                ended.clear();
                Ok(())
            });
        }
    }
}

impl ForeignCapture {
    /// Records the launches that `work` gives `queue`, which make these `uses`.
    pub(crate) fn add(&mut self, queue: &Queue, uses: &[Use], work: impl FnOnce()) -> Result<()> {
        let stream = queue.raw();
        if !queue.stream().is_borrowed() && self.replayers.iter().all(|it| it.0.raw() != stream) {
            let added = Arc::new(Replayer(queue.stream().clone()));
            self.recording
                .uses()
                .for_each(|(it, mode)| it.history.lock().add_replayer(&added, mode));
            self.replayers.push(added);
        }
        for &(allocation, mode) in uses {
            self.recording.hold((allocation, mode));
            let mut history = allocation.history.lock();
            // A graph cannot wait for work outside it. What a captured stream had before its
            // capture cannot be waited for either, and comes before a replay on that stream.
            history.conflicts(mode).try_for_each(|earlier| match earlier.wait() {
                Err(DeviceError::Capturing { .. }) => Ok(()),
                waited => waited,
            })?;
            self.replayers.iter().for_each(|replayer| history.add_replayer(replayer, mode));
            let launches = self.launches.entry(allocation.address).or_default().iter();
            launches
                .filter(|it| it.stream != stream.handle() && it.mode.conflicts_with(mode))
                .try_for_each(|it| it.end.delay(stream))?;
        }
        work();
        let (end, stream) = (self.driver.record(stream, Clock::Without)?, stream.handle());
        for &(allocation, mode) in uses {
            let launches = self.launches.entry(allocation.address).or_default();
            launches.retain(|it| mode == Mode::Read && (it.stream, it.mode) != (stream, mode));
            launches.push(Launch { stream, mode, end: end.clone() });
        }
        Ok(())
    }
}
