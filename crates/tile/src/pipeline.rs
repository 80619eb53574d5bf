//! A ring of shared-memory stages between the producer warps and the consumer warps of a cluster.
//!
//! Each stage has two barriers. `full` ends its phase when the stage's bytes have landed. `empty`
//! ends its phase when every consumer warp of the cluster is done with the stage: the whole
//! cluster, because a multicast overwrites the stage in every block.

use crate::roles::{Turn, TurnWait};
use falchion_arch::{
    SharedPtr, async_copy,
    cluster::Ranks,
    field, grid,
    mbarrier::{self, Counterparts, Mbarrier, Phase},
    tma, warp,
};

/// The barriers of a [`Pipeline`] of up to `STAGES` stages.
#[repr(C)]
pub struct Barriers<const STAGES: usize> {
    full: [Mbarrier; STAGES],
    empty: [Mbarrier; STAGES],
}

/// Where a ring's stages and barriers lie.
pub struct Pipeline<Stage> {
    first: SharedPtr<Stage>,
    stage_bytes: u32,
    depth: u32,
    /// The stages that it has barriers for, which is a constant.
    capacity: u32,
    full: SharedPtr<Mbarrier>,
    empty: SharedPtr<Mbarrier>,
}

impl<Stage> Clone for Pipeline<Stage> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Stage> Copy for Pipeline<Stage> {}

impl<Stage> Pipeline<Stage> {
    /// The ring of these `stages`.
    #[inline(always)]
    pub fn new<const STAGES: usize>(
        stages: SharedPtr<[Stage; STAGES]>,
        barriers: SharedPtr<Barriers<STAGES>>,
    ) -> Self {
        Self::sized(stages.cast(), size_of::<Stage>() as u32, STAGES as u32, barriers)
    }

    /// A ring whose `stage_bytes` and `depth`, which is at most `STAGES`, are run-time values.
    #[inline(always)]
    pub fn sized<const STAGES: usize>(
        first: SharedPtr<Stage>,
        stage_bytes: u32,
        depth: u32,
        barriers: SharedPtr<Barriers<STAGES>>,
    ) -> Self {
        let full = field!(barriers, Barriers<STAGES>, full).cast();
        let empty = field!(barriers, Barriers<STAGES>, empty).cast();
        Self { first, stage_bytes, depth, capacity: STAGES as u32, full, empty }
    }

    /// Sets up the barriers for this many `arrivals` of consumers at each stage, from the whole cluster,
    /// and for these that are `filling` it: 1 for each [`Producer`], or a warp for a [`Storer`] and
    /// for a producer whose lanes each copy.
    ///
    /// # Safety
    /// One warp of each block calls it, and the cluster then publishes its barriers.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub unsafe fn init(self, filling: u32, arrivals: u32) {
        // The instruction is uniform, so lanes that each took a barrier would take turns.
        if warp::elect() {
            for index in 0..self.capacity {
                let stage = Cursor { index, ..self.cursor(Phase::FIRST) };
                // SAFETY: no thread uses a barrier until it is published.
                unsafe {
                    stage.full().init(filling);
                    stage.empty().init(arrivals);
                }
            }
        }
    }

    /// Its end for a warp that loads. If `steps_before_next` is given, the next kernel on the stream
    /// may start once that many stages are filled.
    ///
    /// The producer makes the warp's call of [`publish_barriers`], just before its first copy. So the
    /// warp works out where its operands lie while others set up the barriers.
    ///
    /// # Safety
    /// The barriers count it among those that fill, and it is [finished](Producer::finish).
    #[inline(always)]
    pub unsafe fn producer(self, steps_before_next: Option<u32>) -> Producer<Stage> {
        // The phase before the first counts as over, so the first round does not wait.
        let next = self.cursor(Phase::FIRST.flipped());
        Producer { next, has_started: false, steps_before_next }
    }

    /// Its end for the warp that stores what the consumers leave in the stages.
    ///
    /// # Safety
    /// The barriers are published, and it has no producer or other storer.
    #[inline(always)]
    pub unsafe fn storer(self) -> Storer<Stage> {
        let start = || self.cursor(Phase::FIRST);
        Storer { next: start(), oldest_offered: start(), free: self.depth }
    }

    /// Its end for a warp that uses the stages, which its own block fills, or else these `fillers` that
    /// multicast to each other.
    ///
    /// # Safety
    /// The barriers are published, and count this warp among the consumers.
    #[inline(always)]
    pub unsafe fn consumer(self, fillers: Option<Ranks>) -> Consumer<Stage> {
        let fillers = fillers.map(|blocks| self.empty.in_each(blocks));
        let start = || self.cursor(Phase::FIRST);
        Consumer { next: start(), oldest_held: start(), fillers, turn: None, fences: false }
    }

    #[inline(always)]
    fn stage(self, index: u32) -> SharedPtr<Stage> {
        self.first.byte_add(index * self.stage_bytes)
    }

    #[inline(always)]
    fn cursor(self, phase: Phase) -> Cursor<Stage> {
        Cursor { ring: self, index: 0, phase }
    }
}

/// A position that goes round a ring.
struct Cursor<Stage> {
    ring: Pipeline<Stage>,
    index: u32,
    phase: Phase,
}

impl<Stage> Cursor<Stage> {
    #[inline(always)]
    fn stage(&self) -> SharedPtr<Stage> {
        self.ring.stage(self.index)
    }

    #[inline(always)]
    fn full(&self) -> SharedPtr<Mbarrier> {
        self.ring.full.byte_add(self.index * size_of::<Mbarrier>() as u32)
    }

    #[inline(always)]
    fn empty(&self) -> SharedPtr<Mbarrier> {
        self.ring.empty.byte_add(self.index * size_of::<Mbarrier>() as u32)
    }

    #[inline(always)]
    fn advance(&mut self) {
        self.index += 1;
        if self.index == self.ring.depth {
            (self.index, self.phase) = (0, self.phase.flipped());
        }
    }

    #[inline(always)]
    fn skip(&mut self, count: u32) {
        // With a trap for a depth of zero, the assembler would not use the registers that consumers take.
        let (end, depth) = (self.index + count, self.ring.depth.max(1));
        self.index = end % depth;
        if end / depth % 2 == 1 {
            self.phase = self.phase.flipped();
        }
    }
}

/// Lets the whole cluster use the barriers that its warps have set up. Every warp calls it once.
#[inline(always)]
pub fn publish_barriers() {
    mbarrier::publish_to_cluster();
}

/// A warp that fills its part of each stage from global memory. As in a [`Storer`], all its lanes
/// wait, and one copies.
pub struct Producer<Stage> {
    next: Cursor<Stage>,
    has_started: bool,
    steps_before_next: Option<u32>,
}

impl<Stage> Producer<Stage> {
    /// How many stages the ring has.
    #[inline(always)]
    pub fn depth(&self) -> u32 {
        self.next.ring.depth
    }

    /// Waits until the next stage is free in the whole cluster, and the previous kernel has ended. One
    /// lane then starts to `copy`. This warp's part is there once the barrier has counted these `bytes`.
    #[inline(always)]
    #[track_caller]
    pub fn fill(&mut self, bytes: u32, copy: impl FnOnce(SharedPtr<Stage>, SharedPtr<Mbarrier>)) {
        self.fill_by_lanes(|stage, full| {
            if warp::elect() {
                copy(stage, full);
                // SAFETY: this is the warp's one arrival of the phase.
                unsafe { full.arrive_expecting(bytes) };
            }
        });
    }

    /// As [`fill`](Self::fill), where every lane calls `copy`. That makes the arrivals which the barrier counts
    /// for this warp, as with [`async_copy::arrive_once_landed`].
    #[inline(always)]
    #[track_caller]
    pub fn fill_by_lanes(&mut self, copy: impl FnOnce(SharedPtr<Stage>, SharedPtr<Mbarrier>)) {
        // As late as can be, since all that follows it adds to the time of each launch.
        if !self.has_started {
            core::hint::cold_path();
            publish_barriers();
            grid::wait_for_previous();
            self.has_started = true;
        }
        // SAFETY: neither barrier can pass another phase until this warp has arrived.
        unsafe { self.next.empty().wait(self.next.phase) };
        copy(self.next.stage(), self.next.full());
        if let Some(steps) = &mut self.steps_before_next {
            // Any sooner, and the next kernel's prefetches would only hold up these loads.
            if *steps == 0 {
                grid::let_next_start();
            }
            *steps = steps.wrapping_sub(1);
        }
        self.next.advance();
    }

    /// Tells the emulator that consumers may read parts of stages that are never filled.
    #[inline(always)]
    pub fn accept_leftovers(&self) {
        let ring = self.next.ring;
        ring.first.accept_leftover_bytes(ring.depth * ring.stage_bytes);
    }

    /// If the stages `are_shared`, waits until every one is free. That keeps the block alive for as long
    /// as the consumers of other blocks arrive at its barriers.
    #[inline(always)]
    #[track_caller]
    pub fn finish(mut self, are_shared: bool) {
        if !self.has_started {
            return publish_barriers();
        }
        for _ in 0..if are_shared { self.depth() } else { 0 } {
            // SAFETY: no stage is filled again, so this is each barrier's last phase.
            unsafe { self.next.empty().wait(self.next.phase) };
            self.next.advance();
        }
    }
}

/// The warp that offers free stages to the consumers, and stores each one that they release.
///
/// All its lanes wait, and one copies. Were one to do both, the assembler would take the warp to be
/// divergent, and keep nothing in uniform registers.
pub struct Storer<Stage> {
    next: Cursor<Stage>,
    oldest_offered: Cursor<Stage>,
    free: u32,
}

impl<Stage> Storer<Stage> {
    /// How many stages the ring has.
    #[inline(always)]
    pub fn depth(&self) -> u32 {
        self.next.ring.depth
    }

    /// How many are not on offer.
    #[inline(always)]
    pub fn free(&self) -> u32 {
        self.free
    }

    /// Waits until its store has read the next stage, and offers that. The consumers have it once
    /// the copies that `load` counts on the barrier have brought these `bytes`, and then see all that
    /// any lane has written.
    ///
    /// # Safety
    /// The whole warp calls it, and some stage is [free](Self::free).
    #[inline(always)]
    #[track_caller]
    pub unsafe fn offer(
        &mut self,
        bytes: u32,
        load: impl FnOnce(SharedPtr<Stage>, SharedPtr<Mbarrier>),
    ) {
        if warp::elect() {
            // The latest store is of another stage, unless this is the only one that is free.
            match self.free {
                1 => tma::wait_for_store_reads::<0>(),
                _ => tma::wait_for_store_reads::<1>(),
            }
            // SAFETY: every consumer has released the stage, and so has seen the phase before.
            unsafe { self.next.full().arrive_expecting(bytes) };
            load(self.next.stage(), self.next.full());
        } else {
            // SAFETY: as for the lane that is elected.
            unsafe { self.next.full().arrive() };
        }
        self.free -= 1;
        self.next.advance();
    }

    /// Waits until the consumers have released the stage that has been on offer the longest, and
    /// has one lane start the `store` of it, if there is one.
    ///
    /// # Safety
    /// The whole warp calls it, and some stage is on offer.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn take_back(&mut self, store: Option<impl FnOnce(SharedPtr<Stage>)>) {
        // SAFETY: the barrier's next phase cannot end until this warp offers the stage again.
        unsafe { self.oldest_offered.empty().wait(self.oldest_offered.phase) };
        if warp::elect() {
            match store {
                Some(store) => store(self.oldest_offered.stage()),
                // `offer` takes a pending store to be of this stage.
                None => tma::wait_for_store_reads::<0>(),
            }
        }
        self.free += 1;
        self.oldest_offered.advance();
    }
}

/// A warp that uses the stages.
pub struct Consumer<Stage> {
    next: Cursor<Stage>,
    oldest_held: Cursor<Stage>,
    fillers: Option<Counterparts>,
    /// The releases until it waits for its turn. They wrap round after that.
    turn: Option<(u32, TurnWait)>,
    fences: bool,
}

impl<Stage> Consumer<Stage> {
    /// The same, for stages whose operands come in part by `cp.async`, if they `are_copied` so.
    #[inline(always)]
    #[must_use]
    pub fn fencing(self, are_copied: bool) -> Self {
        Self { fences: are_copied, ..self }
    }

    /// The stage of this `index`.
    #[inline(always)]
    pub fn stage(&self, index: u32) -> SharedPtr<Stage> {
        self.next.ring.stage(index)
    }

    /// How many stages the ring has.
    #[inline(always)]
    pub fn depth(&self) -> u32 {
        self.next.ring.depth
    }

    /// The bytes from one stage to the next.
    #[inline(always)]
    pub fn stage_bytes(&self) -> u32 {
        self.next.ring.stage_bytes
    }

    /// Waits until the next stage is filled, holds it, and gives its index.
    #[inline(always)]
    #[track_caller]
    pub fn wait_full(&mut self) -> u32 {
        let index = self.next.index;
        // SAFETY: the stage is not filled again until this warp has released it.
        unsafe { self.next.full().wait(self.next.phase) };
        if self.fences {
            async_copy::fence_landed(self.next.full());
        }
        self.next.advance();
        index
    }

    /// Gives back the stage that has been held the longest.
    ///
    /// # Safety
    /// The warp holds a stage, and is done with it. If its lanes have read or written the stage
    /// themselves, they have since met at a `warp::sync`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub unsafe fn release(&mut self) {
        // SAFETY: this is the warp's one arrival of the phase, and producers outlive it.
        unsafe {
            match self.fillers {
                None => self.oldest_held.empty().arrive_for_warp(),
                Some(fillers) => fillers.arrive(self.oldest_held.index),
            }
        }
        self.oldest_held.advance();
        if let Some((releases, turn)) = self.turn {
            self.count_down(releases.wrapping_sub(1), turn);
        }
    }

    /// Waits for its next `turn` after so many more `releases`. The producer can then fill every
    /// stage with the steps that follow, for the other group.
    #[inline(always)]
    #[track_caller]
    pub fn wait_after(&mut self, releases: u32, turn: &mut Turn) {
        self.count_down(releases, turn.next_wait());
    }

    /// Whether it does that, and so at times has the tensor cores to itself.
    #[inline(always)]
    pub fn takes_turns(&self) -> bool {
        self.turn.is_some()
    }

    #[inline(always)]
    #[track_caller]
    fn count_down(&mut self, releases: u32, turn: TurnWait) {
        if releases == 0 {
            turn.wait();
        }
        self.turn = Some((releases, turn));
    }

    /// As [`release`](Self::release) in the block's own ring, whose barriers count every lane.
    ///
    /// # Safety
    /// The warp holds a stage, and this lane is done with it.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn release_by_lane(&mut self) {
        // SAFETY: this is the lane's one arrival of the phase.
        unsafe { self.oldest_held.empty().arrive() };
        self.oldest_held.advance();
    }

    /// Passes over this many stages, which are other warps'.
    ///
    /// # Safety
    /// It holds none, and waits for no other stage until those warps have waited for theirs.
    #[inline(always)]
    pub unsafe fn skip(&mut self, count: u32) {
        self.next.skip(count);
        self.oldest_held = Cursor { ..self.next };
    }
}
