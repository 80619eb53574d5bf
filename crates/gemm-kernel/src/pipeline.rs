//! A ring of shared-memory stages between one producer thread and the consumer warps of a cluster.
//!
//! Each stage has two barriers. `full` ends its phase when the stage's bytes have landed. `empty`
//! ends its phase when every consumer warp of the cluster is done with the stage: the whole
//! cluster, because a multicast overwrites the stage in every block.

use falchion_arch::{
    SharedPtr, field,
    mbarrier::{Mbarrier, Phase},
};

/// The stages and their barriers, in shared memory.
#[repr(C)]
pub(crate) struct Ring<Stage, const STAGES: usize> {
    stages: [Stage; STAGES],
    full: [Mbarrier; STAGES],
    empty: [Mbarrier; STAGES],
}

/// A position that goes round a [`Ring`].
struct Cursor<Stage, const STAGES: usize> {
    ring: SharedPtr<Ring<Stage, STAGES>>,
    index: u32,
    phase: Phase,
}

impl<Stage, const STAGES: usize> Cursor<Stage, STAGES> {
    #[inline(always)]
    fn new(ring: SharedPtr<Ring<Stage, STAGES>>, phase: Phase) -> Self {
        Self { ring, index: 0, phase }
    }

    #[inline(always)]
    fn stage(&self) -> SharedPtr<Stage> {
        field!(self.ring, Ring<Stage, STAGES>, stages).at(self.index)
    }

    #[inline(always)]
    fn full(&self) -> SharedPtr<Mbarrier> {
        field!(self.ring, Ring<Stage, STAGES>, full).at(self.index)
    }

    #[inline(always)]
    fn empty(&self) -> SharedPtr<Mbarrier> {
        field!(self.ring, Ring<Stage, STAGES>, empty).at(self.index)
    }

    #[inline(always)]
    fn advance(&mut self) {
        self.index += 1;
        if self.index == STAGES as u32 {
            (self.index, self.phase) = (0, self.phase.flipped());
        }
    }
}

impl<Stage, const STAGES: usize> Ring<Stage, STAGES> {
    /// Sets up the barriers for this many consumer warps in the whole cluster.
    ///
    /// # Safety
    /// One thread of each block calls it, and the cluster then publishes its barriers.
    #[inline(always)]
    pub(crate) unsafe fn init(ring: SharedPtr<Self>, consumer_warps: u32) {
        let mut cursor = Cursor::new(ring, Phase::FIRST);
        for _ in 0..STAGES {
            // SAFETY: the caller's promise.
            unsafe {
                cursor.full().init(1);
                cursor.empty().init(consumer_warps);
            }
            cursor.advance();
        }
    }

    /// Declares that consumers may read parts of stages that are never filled.
    #[inline(always)]
    pub(crate) fn accept_leftovers(ring: SharedPtr<Self>) {
        field!(ring, Self, stages).accept_leftovers();
    }
}

/// The thread that fills the stages.
pub(crate) struct Producer<Stage, const STAGES: usize>(Cursor<Stage, STAGES>);

impl<Stage, const STAGES: usize> Producer<Stage, STAGES> {
    /// # Safety
    /// The ring is initialised, and this is its only producer.
    #[inline(always)]
    pub(crate) unsafe fn new(ring: SharedPtr<Ring<Stage, STAGES>>) -> Self {
        // The phase before the first counts as over, so the first round does not wait.
        Self(Cursor::new(ring, Phase::FIRST.flipped()))
    }

    /// Waits until the next stage is free. Copies counted on the barrier must then bring these `bytes`.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn wait_empty(&mut self, bytes: u32) -> (SharedPtr<Stage>, SharedPtr<Mbarrier>) {
        let (stage, full) = (self.0.stage(), self.0.full());
        // SAFETY: neither barrier can pass another phase until this thread has filled the stage.
        unsafe {
            self.0.empty().wait(self.0.phase);
            full.arrive_expecting(bytes);
        }
        self.0.advance();
        (stage, full)
    }

    /// Waits until every stage is free, which keeps the block alive for as long as the consumers
    /// of other blocks arrive at its barriers.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn drain(mut self) {
        for _ in 0..STAGES {
            // SAFETY: no stage is filled again, so this is each barrier's last phase.
            unsafe { self.0.empty().wait(self.0.phase) };
            self.0.advance();
        }
    }
}

/// A warp that reads the stages, in a cluster of `CLUSTER` blocks.
pub(crate) struct Consumer<Stage, const STAGES: usize, const CLUSTER: u32> {
    next: Cursor<Stage, STAGES>,
    oldest_held: Cursor<Stage, STAGES>,
}

impl<Stage, const STAGES: usize, const CLUSTER: u32> Consumer<Stage, STAGES, CLUSTER> {
    /// # Safety
    /// The ring is initialised, and counts this warp among its consumers.
    #[inline(always)]
    pub(crate) unsafe fn new(ring: SharedPtr<Ring<Stage, STAGES>>) -> Self {
        Self { next: Cursor::new(ring, Phase::FIRST), oldest_held: Cursor::new(ring, Phase::FIRST) }
    }

    /// The stage of this `index`.
    #[inline(always)]
    pub(crate) fn stage(&self, index: u32) -> SharedPtr<Stage> {
        Cursor { index, ..self.next }.stage()
    }

    /// Waits until the next stage is filled, holds it, and gives its index.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn wait_full(&mut self) -> u32 {
        let index = self.next.index;
        // SAFETY: the stage is not filled again until this warp has released it.
        unsafe { self.next.full().wait(self.next.phase) };
        self.next.advance();
        index
    }

    /// Gives back the stage that has been held the longest.
    ///
    /// # Safety
    /// The warp holds a stage, and all of its reads of that stage are over.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn release(&mut self) {
        // SAFETY: this is the warp's one arrival of the phase, and producers outlive it.
        unsafe { self.oldest_held.empty().arrive_in_each::<CLUSTER>() };
        self.oldest_held.advance();
    }
}
