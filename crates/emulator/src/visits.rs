//! The accesses to a block's shared memory that could outlast the block.

use crate::{Clock, Fault, FaultKind, Place, Stamp};

/// The latest access on each timeline but those of the block's own threads, which end with it.
#[derive(Default)]
pub(crate) struct Visits(Vec<Option<(Stamp, Place)>>);

impl Visits {
    /// Notes an access that is over at `done`.
    pub(crate) fn note(&mut self, done: Stamp, place: Place) {
        let timeline = done.timeline as usize;
        if self.0.len() <= timeline {
            self.0.resize(timeline + 1, None);
        }
        if self.0[timeline].is_none_or(|(latest, _)| latest.time < done.time) {
            self.0[timeline] = Some((done, place));
        }
    }

    /// Faults, at the place of the access, unless each one is ordered before the `exit` of `block`.
    pub(crate) fn check_over(&self, block: u64, exit: &Clock) -> Result<(), Fault> {
        let unordered = self.0.iter().flatten().find(|(done, _)| !exit.covers(*done));
        unordered.map_or(Ok(()), |&(_, place)| {
            let detail = format!(
                "nothing orders this access to block {block}'s shared memory before its exit"
            );
            Err(Fault::new(FaultKind::OutOfBounds, place, detail))
        })
    }
}
