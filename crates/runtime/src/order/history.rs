//! The work that may still be using one allocation.

use super::timeline::Ticket;
use crate::driver::StreamHandle;
use smallvec::SmallVec;
use std::sync::{Arc, Weak};

/// What work does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Read,
    /// It may read as well.
    Write,
}

impl Mode {
    pub(crate) fn conflicts_with(self, other: Self) -> bool {
        self.max(other) == Self::Write
    }
}

/// The stream on which another library may launch its graph at any time, without our knowing.
pub(crate) struct Replayer(pub(crate) Arc<StreamHandle>);

/// The last write, and each stream's last read since then.
#[derive(Default)]
pub(crate) struct History {
    uses: SmallVec<[(Ticket, Mode); 2]>,
    replayers: Vec<(Weak<Replayer>, Mode)>,
}

impl History {
    /// The launches that a use in this `mode` must come after.
    pub(crate) fn conflicts(&self, mode: Mode) -> impl Iterator<Item = &Ticket> {
        self.uses.iter().filter(move |it| it.1.conflicts_with(mode)).map(|it| &it.0)
    }

    /// The streams that it must keep its place in.
    pub(crate) fn replayers(&self, mode: Mode) -> impl Iterator<Item = Arc<Replayer>> {
        let conflicts = self.replayers.iter().filter(move |it| it.1.conflicts_with(mode));
        conflicts.filter_map(|it| it.0.upgrade())
    }

    /// Adds a launch that comes after its [`conflicts`](Self::conflicts).
    pub(crate) fn note(&mut self, ticket: &Ticket, mode: Mode) {
        let timeline = &ticket.timeline;
        let is_same = |it: &(Ticket, Mode)| it.0.is_on(timeline) && it.1 == mode;
        if mode == Mode::Write {
            self.uses.retain(|it| is_same(it));
        }
        if let Some((earlier, _)) = self.uses.iter_mut().find(|it| is_same(it)) {
            earlier.number = earlier.number.max(ticket.number);
        } else {
            // Weights that are read on ever new streams would otherwise remember them all.
            self.uses.retain(|it| it.0.is_on(timeline) || !it.0.is_over());
            self.uses.push((ticket.clone(), mode));
        }
    }

    pub(crate) fn add_replayer(&mut self, replayer: &Arc<Replayer>, mode: Mode) {
        let added = Arc::downgrade(replayer);
        self.replayers
            .retain(|it| it.0.strong_count() > 0 && !(it.0.ptr_eq(&added) && it.1 == mode));
        self.replayers.push((added, mode));
    }
}
