//! What an instruction's model can see and do.

use crate::{
    BadAccess, Clock, Fault, FaultKind, Grid, Place, Stamp,
    machine::{Context, Deferred, Signal},
    shared::{Accessor, SharedMemory},
};
use std::{cell::RefCell, fmt, rc::Rc};

/// A shared address holds the block's rank in its cluster above this bit, as on the hardware.
const RANK_SHIFT: u32 = 24;

/// An access by an asynchronous unit, made on behalf of the thread or group that started it.
#[derive(Clone, Copy, Debug)]
pub struct AsyncAccess<'a> {
    /// What was ordered before the work when it was started.
    pub after: &'a Clock,
    /// The moment at which it is over. Only a thread that acquires this may rely on it.
    pub done: Stamp,
}

impl Context<'_> {
    /// The geometry of the launch.
    pub fn grid(&self) -> Grid {
        self.machine.grid
    }

    /// The launch's [seed](crate::Options::seed), for varying what the hardware leaves unspecified.
    pub fn seed(&self) -> u64 {
        self.machine.options.seed
    }

    /// The block, the thread and the line.
    #[inline]
    pub fn place(&self) -> Place {
        self.machine.place(self.id, self.site)
    }

    /// The thread's index in its block, with x varying fastest.
    #[inline]
    pub fn thread_index(&self) -> u32 {
        self.place().thread
    }

    /// The block's rank in its cluster.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.machine.clusters[self.id.slot].threads[self.id.index].rank
    }

    /// The same thread at another line, for finishing work that it started there.
    #[must_use]
    pub fn at(self, site: &'static std::panic::Location<'static>) -> Self {
        Self { site, ..self }
    }

    /// A fault at this place.
    #[cold]
    pub fn fault(&self, kind: FaultKind, detail: impl fmt::Display) -> Fault {
        Fault::new(kind, self.place(), detail)
    }

    /// Faults unless `address` is a multiple of `alignment`.
    #[inline]
    pub fn check_alignment(&self, address: u64, alignment: usize) -> Result<(), Fault> {
        if address.is_multiple_of(alignment as u64) {
            return Ok(());
        }
        let detail = format!("address {address:#x} is not a multiple of {alignment}");
        Err(self.fault(FaultKind::Misaligned, detail))
    }

    /// This thread's value of type `T`.
    pub fn thread_state<T: Default + 'static>(&mut self) -> Rc<RefCell<T>> {
        self.machine.thread(self.id).state.get()
    }

    /// The value of type `T` of the block whose shared memory holds `address`.
    pub fn block_state<T: Default + 'static>(
        &mut self,
        address: u32,
    ) -> Result<Rc<RefCell<T>>, Fault> {
        let rank = self.live_rank(address)?;
        Ok(self.machine.clusters[self.id.slot].blocks[rank].state.get())
    }

    /// Runs `work` as this thread, at some time when no thread can run.
    pub fn defer(&mut self, work: impl FnOnce(&mut Context) -> Result<(), Fault> + 'static) {
        let work = Box::new(work);
        self.machine.deferred.push(Deferred { issuer: self.id, site: self.site, work });
    }

    /// Has the threads that wait on `signal` test their conditions again.
    pub fn raise(&mut self, signal: Signal) {
        for id in self.machine.waiting.remove(&self.waiting_key(signal)).unwrap_or_default() {
            self.machine.wake(id);
        }
    }

    pub(crate) fn waiting_key(&self, signal: Signal) -> (usize, Signal) {
        let scope = match signal {
            Signal::Shared(_) => self.id.slot,
            Signal::OwnWork => self.id.slot * self.grid().cluster_threads() + self.id.index,
            Signal::GlobalWrite => 0,
            Signal::Warp => self.waiting_key(Signal::OwnWork).0 - self.thread_index() as usize % 32,
        };
        (scope, signal)
    }

    fn refuse(&self, access: BadAccess) -> Fault {
        self.fault(access.kind, access.detail)
    }
}

/// Ordering.
impl Context<'_> {
    /// Orders all that the thread has done so far before `clock`.
    pub fn release(&mut self, clock: &mut Clock) {
        clock.join(&self.machine.thread(self.id).clock);
        self.tick();
    }

    /// Orders the asynchronous work that the thread knows to be over before `clock`, and nothing that
    /// any thread did itself.
    pub fn release_finished_work(&mut self, clock: &mut Clock) {
        let threads = self.machine.grid.cluster_threads();
        clock.join_from(threads, &self.machine.thread(self.id).clock);
    }

    /// Orders `clock` before all that the thread does next.
    pub fn acquire(&mut self, clock: &Clock) {
        self.machine.thread(self.id).clock.join(clock);
    }

    /// Orders `stamp` before all that the thread does next.
    pub fn acquire_stamp(&mut self, stamp: Stamp) {
        self.machine.thread(self.id).clock.include(stamp);
    }

    /// The origin of a timeline for an asynchronous unit; its work is done some ticks after it.
    pub fn new_timeline(&mut self) -> Stamp {
        let timelines = &mut self.machine.clusters[self.id.slot].timelines;
        *timelines += 1;
        Stamp { timeline: *timelines - 1, time: 0 }
    }

    /// Lets asynchronous work that is ordered after this point see the thread's shared writes, as
    /// far as the thread knows them to be over.
    pub fn fence_async_proxy(&mut self) {
        if self.machine.options.omits(self.site) {
            return;
        }
        let executed = self.now().after(1);
        let cluster = &mut self.machine.clusters[self.id.slot];
        let thread = &cluster.threads[self.id.index];
        for &timeline in &thread.writes_on {
            cluster.fences.add(Stamp { timeline, time: thread.clock.time_of(timeline) }, executed);
        }
        self.tick();
    }

    /// The same for other threads' writes that are over on the timeline of this stamp. One fence
    /// counts for all the threads that know of those.
    pub fn fence_async_proxy_for(&mut self, Stamp { timeline, .. }: Stamp) {
        if !self.machine.options.omits(self.site) {
            let cluster = &mut self.machine.clusters[self.id.slot];
            let known =
                Stamp { timeline, time: cluster.threads[self.id.index].clock.time_of(timeline) };
            cluster.fences.add(known, known);
        }
    }

    /// Orders the end of the previous launch before all that the thread does next.
    pub fn wait_for_previous_launch(&mut self) {
        if !self.machine.options.omits(self.site) {
            self.acquire_stamp(self.machine.clusters[self.id.slot].previous_launch);
        }
    }

    /// Faults if the previous launch may still be using global memory. Each access checks this, but
    /// [deferred](Self::defer) work must ask when it starts, since its thread may wait later.
    pub fn check_previous_launch_ended(&self) -> Result<(), Fault> {
        let cluster = &self.machine.clusters[self.id.slot];
        let clock = &cluster.threads[self.id.index].clock;
        if !self.machine.grid.starts_early || clock.covers(cluster.previous_launch) {
            return Ok(());
        }
        let detail = "the kernel starts early, and nothing orders this access to global memory \
                      after the previous kernel";
        Err(self.fault(FaultKind::Race, detail))
    }

    fn now(&mut self) -> Stamp {
        let timeline = self.id.index as u32;
        Stamp { timeline, time: self.machine.thread(self.id).clock.time_of(timeline) }
    }

    pub(crate) fn tick(&mut self) {
        let next = self.now().after(1);
        self.acquire_stamp(next);
    }
}

/// Memory. With `via`, an access to shared memory is an asynchronous unit's, not the thread's.
impl Context<'_> {
    /// Fills `bytes` from global memory.
    pub fn read_global(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        self.check_previous_launch_ended()?;
        self.machine.memory.read(address, bytes).map_err(|access| self.refuse(access))
    }

    /// Checks that global bytes are live, which is all that a prefetch needs.
    pub fn probe_global(&mut self, address: u64, len: usize) -> Result<(), Fault> {
        self.machine.memory.probe(address, len).map_err(|access| self.refuse(access))
    }

    /// Copies `bytes` to global memory.
    pub fn write_global(&mut self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        self.check_previous_launch_ended()?;
        self.raise(Signal::GlobalWrite);
        self.machine.memory.write(address, bytes).map_err(|access| self.refuse(access))
    }

    /// Makes `len` bytes of global memory as if nothing had written them.
    pub fn discard_global(&mut self, address: u64, len: usize) -> Result<(), Fault> {
        self.check_previous_launch_ended()?;
        self.machine.memory.discard(address, len).map_err(|access| self.refuse(access))
    }

    /// The address, in the block of this `rank`, of the byte that is at `address` in its own block.
    pub fn map_shared(&self, address: u32, rank: u32) -> u32 {
        rank << RANK_SHIFT | address & ((1 << RANK_SHIFT) - 1)
    }

    /// Fills `bytes` from shared memory.
    pub fn read_shared(
        &mut self,
        via: Option<AsyncAccess>,
        address: u32,
        bytes: &mut [u8],
    ) -> Result<(), Fault> {
        self.visit_shared(via.map(|via| via.done), address)?;
        self.access_shared(via, address, |shared, by, offset| shared.read(by, offset, bytes))
    }

    /// Copies `bytes` to shared memory.
    pub fn write_shared(
        &mut self,
        via: Option<AsyncAccess>,
        address: u32,
        bytes: &[u8],
    ) -> Result<(), Fault> {
        self.visit_shared(via.map(|via| via.done), address)?;
        self.access_shared(via, address, |shared, by, offset| shared.write(by, offset, bytes))
    }

    /// Copies `bytes` to shared memory, in a write of this thread's that goes on until `done`.
    pub fn write_shared_until(
        &mut self,
        done: Stamp,
        address: u32,
        bytes: &[u8],
    ) -> Result<(), Fault> {
        let writes_on = &mut self.machine.thread(self.id).writes_on;
        if !writes_on.contains(&done.timeline) {
            writes_on.push(done.timeline);
        }
        self.visit_shared(Some(done), address)?;
        self.access_shared(None, address, |shared, by, offset| {
            shared.write(&Accessor { stamp: done, ..*by }, offset, bytes)
        })
    }

    /// Faults unless the thread is ordered after a write of each of these shared bytes.
    pub fn probe_shared(&mut self, address: u32, len: usize) -> Result<(), Fault> {
        self.access_shared(None, address, |shared, by, at| shared.probe(by, at..at + len))
    }

    /// Lets these shared bytes, in place of any that were accepted before, be read unwritten.
    pub fn accept_leftovers(&mut self, address: u32, len: usize) -> Result<(), Fault> {
        self.access_shared(None, address, |shared, _, at| shared.accept_leftovers(at..at + len))
    }

    /// Takes the threads' reads of these shared bytes, of which this thread knows, to be over for any block.
    pub fn retire_reads(&mut self, address: u32, len: usize) -> Result<(), Fault> {
        self.access_shared(None, address, |shared, by, at| shared.retire_reads(by, at..at + len))
    }

    /// Requires the block that holds `address` to outlive an access that is over at `done`, or else
    /// now. Reads and writes do this themselves.
    #[inline]
    pub fn visit_shared(&mut self, done: Option<Stamp>, address: u32) -> Result<(), Fault> {
        if done.is_some() || address >> RANK_SHIFT != self.rank() {
            let (rank, place) = (self.live_rank(address)?, self.place());
            let done = done.unwrap_or_else(|| self.now());
            self.machine.clusters[self.id.slot].blocks[rank].visits.note(done, place);
        }
        Ok(())
    }

    fn access_shared(
        &mut self,
        via: Option<AsyncAccess>,
        address: u32,
        access: impl FnOnce(&mut SharedMemory, &Accessor, usize) -> Result<(), BadAccess>,
    ) -> Result<(), Fault> {
        let (rank, place, now) = (self.live_rank(address)?, self.place(), self.now());
        let offset = self.map_shared(address, 0) as usize;
        let cluster = &mut self.machine.clusters[self.id.slot];
        let by = Accessor {
            place,
            stamp: via.map_or(now, |via| via.done),
            after: via.map_or(&cluster.threads[self.id.index].clock, |via| via.after),
            fences: via.map(|_| &cluster.fences),
        };
        access(&mut cluster.blocks[rank].shared, &by, offset).map_err(|access| self.refuse(access))
    }

    fn live_rank(&self, address: u32) -> Result<usize, Fault> {
        let rank = (address >> RANK_SHIFT) as usize;
        let problem = match self.machine.clusters[self.id.slot].blocks.get(rank) {
            Some(block) if block.live_threads > 0 => return Ok(rank),
            Some(_) => "belongs to a block that has exited",
            None => "is in no block of the cluster",
        };
        Err(self.fault(FaultKind::OutOfBounds, format!("shared address {address:#x} {problem}")))
    }
}
