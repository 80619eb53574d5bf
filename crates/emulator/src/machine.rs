//! The state of a launch: the resident clusters, and who can run.

use crate::{
    Clock, Fault, FaultKind, GlobalMemory, Grid, Options, Place, Stamp,
    fault::Site,
    fences::Fences,
    meetings::Meetings,
    runnable::{Runnable, ThreadId},
    shared::SharedMemory,
    visits::Visits,
};
use smallvec::SmallVec;
use std::{any::Any, cell::RefCell, collections::BTreeMap, fmt::Write, rc::Rc};

thread_local! {
    /// The launch that this OS thread is running.
    pub(crate) static MACHINE: RefCell<Option<Machine>> = const { RefCell::new(None) };
}

pub(crate) fn with_machine<R>(action: impl FnOnce(&mut Machine) -> R) -> R {
    MACHINE.with_borrow_mut(|machine| {
        action(machine.as_mut().expect("a GPU instruction ran outside an emulated kernel"))
    })
}

/// What instruction models keep for a thread or block: at most one value of each type.
#[derive(Default)]
pub(crate) struct ModelState(Vec<Rc<dyn Any>>);

impl ModelState {
    pub(crate) fn get<T: Default + 'static>(&mut self) -> Rc<RefCell<T>> {
        let found = self.0.iter().find(|state| state.is::<RefCell<T>>());
        found.and_then(|state| Rc::clone(state).downcast().ok()).unwrap_or_else(|| {
            let state = Rc::new(RefCell::new(T::default()));
            self.0.push(state.clone());
            state
        })
    }
}

pub(crate) struct Thread {
    /// Its block's rank in the cluster.
    pub(crate) rank: u32,
    /// Its index in its block.
    pub(crate) index: u32,
    pub(crate) clock: Clock,
    /// The timelines that its shared writes end on: its own, and those of writes that go on.
    pub(crate) writes_on: SmallVec<[u32; 2]>,
    pub(crate) state: ModelState,
    /// The last instruction that it reached.
    pub(crate) site: Site,
    pub(crate) waits_for: Option<&'static str>,
}

pub(crate) struct Block {
    pub(crate) shared: SharedMemory,
    pub(crate) visits: Visits,
    pub(crate) state: ModelState,
    pub(crate) live_threads: usize,
}

pub(crate) struct Cluster {
    pub(crate) first_block: u64,
    pub(crate) blocks: Vec<Block>,
    pub(crate) threads: Vec<Thread>,
    pub(crate) fences: Fences,
    /// The end of the previous launch, on a timeline of its own.
    pub(crate) previous_launch: Stamp,
    pub(crate) timelines: u32,
    pub(crate) meetings: Meetings,
}

impl Cluster {
    pub(crate) fn new(grid: &Grid, index: u64, launch_site: Site) -> Self {
        let block = |_| Block {
            shared: SharedMemory::new(grid.shared_bytes as usize),
            visits: Visits::default(),
            state: ModelState::default(),
            live_threads: grid.block_threads(),
        };
        let block_threads = grid.block_threads() as u32;
        let thread = |timeline| {
            let mut clock = Clock::default();
            clock.include(Stamp { timeline, time: 1 });
            Thread {
                rank: timeline / block_threads,
                index: timeline % block_threads,
                clock,
                writes_on: SmallVec::from_slice(&[timeline]),
                state: ModelState::default(),
                site: launch_site,
                waits_for: None,
            }
        };
        let threads = grid.cluster_threads() as u32;
        Self {
            first_block: index * u64::from(grid.cluster),
            blocks: (0..grid.cluster).map(block).collect(),
            threads: (0..threads).map(thread).collect(),
            fences: Fences::default(),
            previous_launch: Stamp { timeline: threads, time: 1 },
            timelines: threads + 1,
            meetings: Meetings::new(grid),
        }
    }

    /// Ends a thread. A block's shared memory goes with its last one, so by then its threads must
    /// know, between them, that every access to it is over.
    pub(crate) fn exit(&mut self, thread: usize) -> Result<(), Fault> {
        let rank = self.threads[thread].rank;
        let block = &mut self.blocks[rank as usize];
        block.live_threads -= 1;
        if block.live_threads > 0 {
            return Ok(());
        }
        let mut known = Clock::default();
        self.threads.iter().filter(|it| it.rank == rank).for_each(|it| known.join(&it.clock));
        block.visits.check_over(self.first_block + u64::from(rank), &known)
    }
}

/// Something that threads can [`wait`](crate::wait) on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Signal {
    /// Raised, within the cluster, by the model that keeps state at this shared address.
    Shared(u32),
    /// Raised, for the thread itself, by the asynchronous work that it started.
    OwnWork,
    /// Raised by every write to global memory.
    GlobalWrite,
    /// Raised, within the warp, by a model that some of its lanes execute together.
    Warp,
}

/// One thread at one instruction.
pub struct Context<'a> {
    pub(crate) machine: &'a mut Machine,
    pub(crate) id: ThreadId,
    pub(crate) site: Site,
}

pub(crate) type Work = Box<dyn FnOnce(&mut Context) -> Result<(), Fault>>;

/// Asynchronous work that a thread has started.
pub(crate) struct Deferred {
    pub(crate) issuer: ThreadId,
    pub(crate) site: Site,
    pub(crate) work: Work,
}

pub(crate) struct Machine {
    pub(crate) options: Options,
    pub(crate) grid: Grid,
    pub(crate) memory: GlobalMemory,
    pub(crate) clusters: Vec<Cluster>,
    pub(crate) running: ThreadId,
    pub(crate) runnable: Runnable,
    pub(crate) waiting: BTreeMap<(usize, Signal), Vec<ThreadId>>,
    pub(crate) deferred: Vec<Deferred>,
}

impl Machine {
    #[inline]
    pub(crate) fn thread(&mut self, id: ThreadId) -> &mut Thread {
        &mut self.clusters[id.slot].threads[id.index]
    }

    #[inline]
    pub(crate) fn place(&self, id: ThreadId, site: Site) -> Place {
        let cluster = &self.clusters[id.slot];
        let thread = &cluster.threads[id.index];
        Place { block: cluster.first_block + u64::from(thread.rank), thread: thread.index, site }
    }

    #[inline]
    pub(crate) fn wake(&mut self, id: ThreadId) {
        self.thread(id).waits_for = None;
        self.runnable.add(id);
    }

    /// Makes some thread that can run the running one.
    pub(crate) fn switch(&mut self, random: &mut fastrand::Rng) -> Option<ThreadId> {
        self.running = self.runnable.take(random)?;
        Some(self.running)
    }

    /// Describes every blocked thread, or gives `None` if no thread is blocked.
    pub(crate) fn deadlock(&self) -> Option<Fault> {
        let mut groups = BTreeMap::<_, (Place, usize)>::new();
        for (slot, cluster) in self.clusters.iter().enumerate() {
            for (index, thread) in cluster.threads.iter().enumerate() {
                if let Some(what) = thread.waits_for {
                    let place = self.place(ThreadId { slot, index }, thread.site);
                    groups.entry((place.block, place.site, what)).or_insert((place, 0)).1 += 1;
                }
            }
        }
        let (first, _) = *groups.values().next()?;
        let mut detail = String::from("no thread can run");
        for ((_, _, what), (place, count)) in groups {
            let _ = write!(detail, "\n  {count} waiting for {what}, the first in {place}");
        }
        Some(Fault::new(FaultKind::Deadlock, first, detail))
    }
}
