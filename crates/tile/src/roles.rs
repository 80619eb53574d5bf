//! Which warp of a block does what, and how some of them wait for each other.

use falchion_arch::{
    SharedPtr, field, hint,
    mbarrier::{Mbarrier, Phase},
    thread,
    warp::{self, WARP_SIZE},
    warpgroup::{WARPGROUP_SIZE, grow_registers, shrink_registers},
};

/// The warps of a warpgroup.
pub const WARPS_PER_GROUP: u32 = WARPGROUP_SIZE / WARP_SIZE;

/// The lane's index. What is computed from this is computed here, and is not lifted out of the
/// loops around it to take up registers there.
#[inline(always)]
pub fn lane() -> u32 {
    hint::computed_here(warp::lane_id().into()) as u32
}

/// What a warp does, with its index among those that do so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It loads or stores for the consumers, or is idle.
    Producer(u32),
    /// It multiplies.
    Consumer(u32),
}

/// A block of one to three warpgroups that multiply, and a few warps that move their data.
#[derive(Clone, Copy, Debug)]
pub struct Roles {
    groups: u32,
    producers: u32,
    registers: Registers,
}

/// What each producer keeps of the registers that all warps start with. The consumers take the rest.
#[derive(Clone, Copy, Debug)]
enum Registers {
    All,
    Fewest,
    Few,
    Roomy,
}

impl Roles {
    /// For this many consumer `groups`, and at least this many `producers`, of up to four.
    pub const fn new(groups: u32, producers: u32) -> Self {
        assert!(matches!(groups, 1..=3), "a block has one to three consumer warpgroups");
        assert!(producers <= WARPS_PER_GROUP, "a block has at most four producer warps");
        match groups {
            1 => Self { groups, producers, registers: Registers::All },
            2 => Self { groups, producers: WARPS_PER_GROUP, registers: Registers::Few },
            _ => Self { groups, producers, registers: Registers::All }.roomy_producers(),
        }
    }

    /// The same with 56 registers for each producer, where two consumer groups would leave 40. One group
    /// then has 200, and its kernel must be bound to two blocks for each multiprocessor.
    #[must_use]
    pub const fn roomy_producers(self) -> Self {
        // Only a whole warpgroup can give its registers away.
        Self { producers: WARPS_PER_GROUP, registers: Registers::Roomy, ..self }
    }

    /// The same with as few for each producer as can be. Two consumer groups then have 240, and three 160.
    #[must_use]
    pub const fn lean_producers(self) -> Self {
        assert!(self.groups > 1, "one consumer group has all the registers that it can use");
        Self { registers: Registers::Fewest, ..self }
    }

    /// The warps of all the consumer groups.
    pub const fn consumer_warps(self) -> u32 {
        self.groups * WARPS_PER_GROUP
    }

    /// The threads of the block.
    pub const fn threads(self) -> u32 {
        (self.consumer_warps() + self.producers) * WARP_SIZE
    }

    /// This warp's role.
    #[inline(always)]
    pub fn of_warp(self) -> Role {
        // A warpgroup starts at a multiple of four warps.
        let (first_consumer, first_producer) =
            if self.groups == 1 { (0, self.consumer_warps()) } else { (self.producers, 0) };
        let [consumer, producer] = {
            let warp = warp::index();
            [warp.wrapping_sub(first_consumer), warp.wrapping_sub(first_producer)]
        };
        if producer < self.producers { Role::Producer(producer) } else { Role::Consumer(consumer) }
    }

    /// Gives up the registers that the consumers take. Every producer calls it.
    #[inline(always)]
    pub fn become_producer(self) {
        match self.registers {
            Registers::All => (),
            Registers::Fewest if self.groups == 2 => shrink_registers::<24>(),
            Registers::Fewest => shrink_registers::<32>(),
            Registers::Few => shrink_registers::<40>(),
            Registers::Roomy => shrink_registers::<56>(),
        }
    }

    /// Takes those registers. Every consumer calls it.
    #[inline(always)]
    pub fn become_consumer(self) {
        match (self.registers, self.groups) {
            (Registers::All, _) => (),
            (Registers::Fewest, 2) => grow_registers::<240>(),
            (Registers::Fewest, _) => grow_registers::<160>(),
            (Registers::Few, _) => grow_registers::<232>(),
            (Registers::Roomy, 1) => grow_registers::<200>(),
            (Registers::Roomy, 2) => grow_registers::<224>(),
            (Registers::Roomy, _) => grow_registers::<152>(),
        }
    }
}

/// The barriers by which two warpgroups, or more `GROUPS`, take turns.
#[repr(C)]
pub struct OrderBarrier<const GROUPS: usize = 2> {
    may_start: [Mbarrier; GROUPS],
}

/// One warp's place in the [`OrderBarrier`].
pub struct Turn {
    own: SharedPtr<Mbarrier>,
    other: SharedPtr<Mbarrier>,
    phase: Phase,
}

impl<const GROUPS: usize> OrderBarrier<GROUPS> {
    /// Sets them up.
    ///
    /// # Safety
    /// One thread calls it, and the block then publishes its barriers.
    #[inline(always)]
    pub unsafe fn init(turns: SharedPtr<Self>) {
        for group in 0..GROUPS as u32 {
            // SAFETY: no thread uses a barrier until it is published.
            unsafe { field!(turns, Self, may_start).at(group).init(WARPS_PER_GROUP) };
        }
    }

    /// The place of a warp of this `group`. Group 0 has the first turn.
    ///
    /// # Safety
    /// The barriers are published. Every warp of each group takes its place once, and then waits
    /// and passes by turns.
    #[inline(always)]
    pub unsafe fn join(turns: SharedPtr<Self>, group: u32) -> Turn {
        let barriers = field!(turns, Self, may_start);
        // The phase before the first counts as over.
        let phase = if group == 0 { Phase::FIRST.flipped() } else { Phase::FIRST };
        let next = if GROUPS == 2 { 1 - group } else { (group + 1) % GROUPS as u32 };
        Turn { own: barriers.at(group), other: barriers.at(next), phase }
    }
}

/// The wait for one turn, which is made before that is passed.
#[derive(Clone, Copy)]
pub(crate) struct TurnWait(SharedPtr<Mbarrier>, Phase);

impl TurnWait {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn wait(self) {
        // SAFETY: the other group cannot pass again until this warp has.
        unsafe { self.0.wait(self.1) };
    }
}

impl Turn {
    /// Waits until the other group has passed.
    #[inline(always)]
    #[track_caller]
    pub fn wait(&mut self) {
        self.next_wait().wait();
    }

    #[inline(always)]
    pub(crate) fn next_wait(&mut self) -> TurnWait {
        let wait = TurnWait(self.own, self.phase);
        self.phase = self.phase.flipped();
        wait
    }

    /// Lets the other group start, once every warp of this one has. The lanes have met since their wait.
    #[inline(always)]
    #[track_caller]
    pub fn pass(&self) {
        // SAFETY: `join` was promised one pass from each warp for each wait.
        unsafe { self.other.arrive_for_warp() };
    }
}

/// A barrier for the warps that share a tile.
#[derive(Clone, Copy)]
pub enum TeamBarrier {
    /// They are the whole block.
    Block,
    /// Their threads are the arrivals that this barrier expects.
    Warps(SharedPtr<Mbarrier>),
}

impl TeamBarrier {
    /// Waits for the whole team, runs `between`, and waits again. So `between` may read what any
    /// warp wrote before, and the warps may then write that again.
    ///
    /// # Safety
    /// Every thread of the team calls it, and the barrier is published.
    #[inline(always)]
    pub unsafe fn around(self, between: impl FnOnce()) {
        let sync = |phase| match self {
            Self::Block => thread::sync_threads(),
            // One lane could arrive for its warp, but racecheck would see no order for the others' stores.
            // SAFETY: each thread arrives once in a phase, and only after it has seen the last end.
            Self::Warps(barrier) => unsafe {
                barrier.arrive();
                barrier.wait(phase);
            },
        };
        sync(Phase::FIRST);
        between();
        sync(Phase::FIRST.flipped());
    }
}
