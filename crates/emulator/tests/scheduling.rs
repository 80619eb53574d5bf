//! What the scheduler promises, shown with made-up instructions.

use falchion_emulator::{
    Fault, FaultKind, GlobalMemory, Grid, Group, Options, Signal, execute, rendezvous, wait,
};
use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

fn run(seed: u64, grid: Grid, kernel: impl Fn()) -> Result<(), Fault> {
    let mut options = Options::default();
    options.seed = seed;
    falchion_emulator::run(&options, grid, &mut GlobalMemory::default(), &kernel)
}

#[test]
fn the_seed_alone_decides_the_order() {
    let order = |seed| {
        let order = RefCell::new(Vec::new());
        let note =
            || order.borrow_mut().push(execute(|cx| Ok((cx.place().block, cx.thread_index()))));
        run(seed, Grid::linear(9, 32), note).unwrap();
        order.into_inner()
    };
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
    let mut all = order(3);
    all.sort_unstable();
    assert!(all.into_iter().eq((0..9 * 32).map(|index| (u64::from(index / 32), index % 32))));
}

#[test]
fn a_warp_may_run_far_ahead_or_give_way_after_one_thread() {
    let (mut shortest, mut longest) = (usize::MAX, 0);
    for seed in 0..20 {
        let warps = RefCell::new(Vec::new());
        let kernel = || {
            for _ in 0..10 {
                warps.borrow_mut().push(execute(|cx| Ok(cx.thread_index() / 32)));
                rendezvous(Group::Warp, "its warp", &mut (), |_, _| Ok(()));
            }
        };
        run(seed, Grid::linear(1, 128), kernel).unwrap();
        for turn in warps.into_inner().chunk_by(|one, next| one == next) {
            (shortest, longest) = (shortest.min(turn.len()), longest.max(turn.len()));
        }
    }
    assert_eq!((shortest, longest), (1, 10 * 32));
}

#[test]
fn only_a_few_blocks_are_resident() {
    let (resident, most) = (Cell::new(0), Cell::new(0));
    let kernel = || {
        resident.set(resident.get() + 1);
        most.set(most.get().max(resident.get()));
        rendezvous(Group::Block, "its block", &mut (), |_, _| Ok(()));
        resident.set(resident.get() - 1);
    };
    run(0, Grid::linear(100_000, 1), kernel).unwrap();
    assert_eq!(most.get(), Options::default().resident_blocks);
}

#[test]
fn no_more_blocks_are_resident_than_there_are_stacks_for() {
    let mut options = Options::default();
    options.resident_blocks = 132;
    let threads = Cell::new(0);
    let kernel = || {
        rendezvous(Group::Block, "its block", &mut (), |_, _| Ok(()));
        threads.set(threads.get() + 1);
    };
    let (grid, mut memory) = (Grid::linear(132, 384), GlobalMemory::default());
    falchion_emulator::run(&options, grid, &mut memory, &kernel).unwrap();
    assert_eq!(threads.get(), 132 * 384);
}

#[test]
fn a_rendezvous_computes_once_for_each_group() {
    let computed = Cell::new(0);
    let kernel = || {
        let me = execute(|cx| Ok(cx.thread_index()));
        let mut value = me;
        rendezvous(Group::Warp, "its warp", &mut value, |_, lanes| {
            computed.set(computed.get() + 1);
            let last = *lanes[lanes.len() - 1];
            lanes.iter_mut().for_each(|lane| **lane = last);
            Ok(())
        });
        assert_eq!(value, (me | 31).min(79));
    };
    run(0, Grid::linear(2, 80), kernel).unwrap();
    assert_eq!(computed.get(), 6);
}

#[test]
fn asynchronous_work_waits_until_no_thread_can_run() {
    let started = Rc::new(Cell::new(0));
    let kernel = || {
        started.set(started.get() + 1);
        let (started, seen) = (Rc::clone(&started), Rc::new(Cell::new(None)));
        let report = Rc::clone(&seen);
        execute(|cx| {
            cx.defer(move |cx| {
                report.set(Some(started.get()));
                cx.raise(Signal::OwnWork);
                Ok(())
            });
            Ok(())
        });
        wait("its work", Signal::OwnWork, |_| Ok(seen.get().is_some()));
        assert_eq!(seen.get(), Some(64));
    };
    run(0, Grid::linear(1, 64), kernel).unwrap();
}

#[test]
fn an_impossible_launch_is_refused() {
    let mut odd_cluster = Grid::linear(3, 32);
    odd_cluster.cluster = 2;
    for grid in [Grid::linear(1, 1025), Grid::linear(1, 0), odd_cluster] {
        assert_eq!(run(0, grid, || ()).unwrap_err().kind(), FaultKind::Illegal);
    }
}

#[test]
fn freed_memory_stays_out_of_bounds() {
    let mut memory = GlobalMemory::default();
    let [first, freed] = [memory.allocate(8), memory.allocate(8)];
    memory.free(freed);
    memory.allocate(8);
    assert!(memory.write(first, &[0; 8]).is_ok());
    assert!(memory.write(freed, &[0]).is_err());
    assert!(memory.write(first - 1, &[0]).is_err());
}

/// The scoped thread borrows from the stack of a kernel's thread, which a later launch reuses.
#[test]
fn a_fault_waits_for_what_borrows_a_stack() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    let is_over = AtomicBool::new(false);
    let kernel = || {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(std::time::Duration::from_millis(50));
                is_over.store(true, Relaxed);
            });
            execute(|cx| cx.write_global(0, &[1]));
        });
    };
    let (options, mut memory) = (Options::default(), GlobalMemory::default());
    assert!(falchion_emulator::run(&options, Grid::linear(1, 1), &mut memory, &kernel).is_err());
    assert!(is_over.load(Relaxed));
}
