//! Vector clocks, which record what is known to have happened before a point.

/// A moment on one timeline. Every thread has a timeline, and asynchronous units get theirs from
/// [`Context::new_timeline`](crate::Context::new_timeline).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub(crate) timeline: u32,
    pub(crate) time: u32,
}

impl Stamp {
    /// The moment `ticks` after this one.
    #[must_use]
    pub fn after(self, ticks: u32) -> Self {
        Self { time: self.time + ticks, ..self }
    }
}

/// The latest moment of each timeline that is ordered before some point.
#[derive(Debug, Default)]
pub struct Clock {
    times: Vec<u32>,
}

// The derived `clone_from` would allocate.
impl Clone for Clock {
    fn clone(&self) -> Self {
        Self { times: self.times.clone() }
    }

    fn clone_from(&mut self, source: &Self) {
        self.times.clone_from(&source.times);
    }
}

impl Clock {
    /// Orders `stamp`, and all earlier moments of its timeline, before this point.
    pub fn include(&mut self, stamp: Stamp) {
        let timeline = stamp.timeline as usize;
        self.grow(timeline + 1);
        self.times[timeline] = self.times[timeline].max(stamp.time);
    }

    /// Orders all that is before `other` before this point too.
    pub fn join(&mut self, other: &Self) {
        self.join_from(0, other);
    }

    /// The same for the timelines from this `first` on.
    pub(crate) fn join_from(&mut self, first: usize, other: &Self) {
        self.grow(other.times.len());
        for (mine, theirs) in self.times.iter_mut().zip(&other.times).skip(first) {
            *mine = (*mine).max(*theirs);
        }
    }

    /// Keeps only what `other` knows as well.
    pub(crate) fn meet(&mut self, other: &Self) {
        self.times.truncate(other.times.len());
        for (mine, theirs) in self.times.iter_mut().zip(&other.times) {
            *mine = (*mine).min(*theirs);
        }
    }

    #[inline]
    pub(crate) fn time_of(&self, timeline: u32) -> u32 {
        self.times.get(timeline as usize).copied().unwrap_or(0)
    }

    #[inline]
    pub(crate) fn covers(&self, stamp: Stamp) -> bool {
        stamp.time <= self.time_of(stamp.timeline)
    }

    fn grow(&mut self, timelines: usize) {
        if self.times.len() < timelines {
            self.times.resize(timelines, 0);
        }
    }
}
