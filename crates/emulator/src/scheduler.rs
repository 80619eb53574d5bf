//! Runs the threads of a launch, in an order that a seed chooses.

use crate::{
    Context, Fault, FaultKind, GlobalMemory, Grid, Options, Place,
    fault::Site,
    machine::{Cluster, Deferred, MACHINE, Machine, with_machine},
    runnable::{Runnable, ThreadId, take_any},
    stacks::{self, Lease},
    thread::{self, Suspension},
};
use corosensei::{Coroutine, CoroutineResult};
use std::{
    any::Any,
    collections::BTreeMap,
    mem,
    panic::{self, AssertUnwindSafe, Location},
};

/// Runs `kernel` once for each thread of `grid`, and stops at the first fault. The threads that are
/// still running then unwind, with their barriers and waits skipped.
#[track_caller]
pub fn run(
    options: &Options,
    grid: Grid,
    memory: &mut GlobalMemory,
    kernel: &dyn Fn(),
) -> Result<(), Fault> {
    let site = Location::caller();
    let slots = resident_clusters(options, &grid).map_err(|problem| {
        Fault::new(FaultKind::Illegal, Place { block: 0, thread: 0, site }, problem)
    })?;
    let mut random = fastrand::Rng::with_seed(options.seed);
    let mut unstarted: Vec<u64> = (0..grid.clusters()).collect();
    random.shuffle(&mut unstarted);
    MACHINE.set(Some(Machine {
        options: options.clone(),
        grid,
        memory: mem::take(memory),
        clusters: Vec::new(),
        running: ThreadId::default(),
        runnable: Runnable::new(slots, grid.cluster_threads()),
        waiting: BTreeMap::new(),
        deferred: Vec::new(),
    }));
    let stacks = Lease::new(slots * grid.cluster_threads());
    let threads = (0..slots * grid.cluster_threads()).map(|_| None).collect();
    Scheduler { grid, site, kernel, memory, random, unstarted, stacks, threads }.run(slots)
}

fn resident_clusters(options: &Options, grid: &Grid) -> Result<usize, String> {
    if !(1..=1024).contains(&grid.block_threads()) {
        return Err(format!("a block has 1 to 1024 threads, not {}", grid.block_threads()));
    }
    if !(1..=16).contains(&grid.cluster) || !grid.blocks[0].is_multiple_of(grid.cluster) {
        return Err(format!("{} blocks do not form clusters of {}", grid.blocks[0], grid.cluster));
    }
    let slots = u64::from(options.resident_blocks / grid.cluster).max(1).min(grid.clusters());
    Ok((slots as usize).min(stacks::LIMIT / grid.cluster_threads()))
}

struct Scheduler<'a> {
    grid: Grid,
    site: Site,
    kernel: &'a dyn Fn(),
    /// Where the machine's memory goes back to.
    memory: &'a mut GlobalMemory,
    random: fastrand::Rng,
    unstarted: Vec<u64>,
    stacks: Lease,
    /// The coroutines of the resident threads that have started and not yet exited.
    threads: Vec<Option<Coroutine<(), Suspension, ()>>>,
}

impl Scheduler<'_> {
    fn run(mut self, slots: usize) -> Result<(), Fault> {
        (0..slots).for_each(|slot| self.start_cluster(slot));
        loop {
            if let Some(id) = with_machine(|it| it.switch(&mut self.random)) {
                self.resume(id)?;
            } else if let Some(work) =
                with_machine(|it| take_any(&mut it.deferred, &mut self.random))
            {
                complete(work)?;
            } else {
                return with_machine(|machine| machine.deadlock()).map_or(Ok(()), Err);
            }
        }
    }

    fn start_cluster(&mut self, slot: usize) {
        let Some(index) = self.unstarted.pop() else { return };
        let cluster = Cluster::new(&self.grid, index, self.site);
        with_machine(|machine| {
            (0..cluster.threads.len())
                .for_each(|index| machine.runnable.add(ThreadId { slot, index }));
            match machine.clusters.get_mut(slot) {
                Some(finished) => *finished = cluster,
                None => machine.clusters.push(cluster),
            }
        });
    }

    fn resume(&mut self, id: ThreadId) -> Result<(), Fault> {
        let kernel = self.kernel;
        let entry = &mut self.threads[id.slot * self.grid.cluster_threads() + id.index];
        let coroutine = entry.get_or_insert_with(|| {
            let body = move |yielder: &_, ()| thread::enter(yielder, kernel);
            // SAFETY: the scheduler ends every coroutine when it drops, while `kernel` is borrowed.
            unsafe { Coroutine::with_stack_unchecked(self.stacks.take(), body) }
        });
        match panic::catch_unwind(AssertUnwindSafe(|| coroutine.resume(()))) {
            Ok(CoroutineResult::Yield(suspension)) => suspension.map_err(|fault| *fault),
            Ok(CoroutineResult::Return(())) => {
                entry.take().into_iter().for_each(|done| self.stacks.put_back(done.into_stack()));
                self.exit(id)
            }
            Err(payload) => Err(panic_fault(id, &*payload)),
        }
    }

    fn exit(&mut self, id: ThreadId) -> Result<(), Fault> {
        let cluster_is_done = with_machine(|machine| {
            let cluster = &mut machine.clusters[id.slot];
            cluster.exit(id.index)?;
            Ok(cluster.blocks.iter().all(|block| block.live_threads == 0))
        })?;
        if cluster_is_done {
            let of_cluster = |work: &mut Deferred| work.issuer.slot == id.slot;
            let left: Vec<_> = with_machine(|it| it.deferred.extract_if(.., of_cluster).collect());
            left.into_iter().try_for_each(complete)?;
            self.start_cluster(id.slot);
        }
        Ok(())
    }
}

impl Drop for Scheduler<'_> {
    fn drop(&mut self) {
        let per_slot = self.grid.cluster_threads();
        for (number, coroutine) in self.threads.drain(..).enumerate() {
            let Some(mut coroutine) = coroutine else { continue };
            // Something may still point into the stack, such as a scoped thread, so it can be used
            // again only once its destructors have run.
            if cfg!(panic = "abort") {
                mem::forget(coroutine);
                continue;
            }
            let id = ThreadId { slot: number / per_slot, index: number % per_slot };
            with_machine(|machine| machine.running = id);
            coroutine.force_unwind();
            self.stacks.put_back(coroutine.into_stack());
        }
        if let Some(machine) = MACHINE.take() {
            *self.memory = machine.memory;
        }
    }
}

fn complete(Deferred { issuer, site, work }: Deferred) -> Result<(), Fault> {
    with_machine(|machine| work(&mut Context { machine, id: issuer, site }))
}

fn panic_fault(id: ThreadId, payload: &(dyn Any + Send)) -> Fault {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    let place = with_machine(|machine| {
        let site = machine.thread(id).site;
        machine.place(id, site)
    });
    Fault::new(FaultKind::Panic, place, format!("after this line: {text}"))
}
