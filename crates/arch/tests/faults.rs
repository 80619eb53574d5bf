//! Broken kernels, and what the emulator says about each.

use falchion_arch::{
    GlobalPtr, Kernel, Param, SharedPtr, Target,
    emulator::{Fault, FaultKind, GlobalMemory, Options},
    matrix,
    mbarrier::{Mbarrier, Phase},
    thread::{block_idx_x, sync_threads, thread_idx_x},
    warp::{lane_id, sync_warp},
    wmma::{Accumulator, Fragment, RowMajor},
};

const WORDS: u32 = 64;

/// Runs `body` in 2 blocks of 64 threads, with 64 words in global and in shared memory. Under every
/// seed it must give a fault of this `kind`, on the line that `culprit` is on.
macro_rules! faults {
    ($kind:ident, at $culprit:literal, |$global:pat_param, $shared:pat_param| $body:expr) => {{
        struct Broken;

        impl Kernel for Broken {
            type Params = GlobalPtr<u32>;
            type Shared = [u32; WORDS as usize];
            const TARGET: Target = Target::Sm90;
            const THREADS: u32 = WORDS;

            #[allow(unused_unsafe)]
            unsafe fn run($global: Param<'_, GlobalPtr<u32>>, $shared: SharedPtr<Self::Shared>) {
                // SAFETY: it runs only on the emulator, which turns its mistake into a fault.
                unsafe { $body }
            }
        }

        faults_under_every_seed::<Broken>(FaultKind::$kind, $culprit)
    }};
}

fn faults_under_every_seed<K: Kernel<Params = GlobalPtr<u32>>>(
    kind: FaultKind,
    culprit: &str,
) -> Fault {
    let run = |seed| {
        let (mut options, mut memory) = (Options::default(), GlobalMemory::default());
        options.seed = seed;
        let words = GlobalPtr::new(memory.allocate(4 * WORDS as usize));
        // SAFETY: the kernels pin nothing.
        let result =
            unsafe { falchion_arch::emulate::<K>(&options, [2, 1, 1], &mut memory, &words) };
        let fault = result.expect_err("the mistake went unnoticed");
        let place = fault.place();
        let line = include_str!("faults.rs").lines().nth(place.site.line() as usize - 1).unwrap();
        assert!(fault.kind() == kind && line.contains(culprit), "{fault}");
        let named = format!("block {}, thread {}, at {}:", place.block, place.thread, file!());
        assert!(fault.to_string().contains(&named), "{fault}");
        fault
    };
    (0..20).map(run).reduce(|_, latest| latest).unwrap()
}

#[test]
fn a_write_past_a_buffer() {
    let fault = faults!(OutOfBounds, at ".write(1)", |global, _| {
        global.add(u64::from(thread_idx_x() + block_idx_x())).write(1);
    });
    assert_eq!((fault.place().block, fault.place().thread), (1, 63));
    assert!(fault.to_string().ends_with("bytes 256..260 of a 256-byte allocation"), "{fault}");
}

#[test]
fn an_index_past_a_shared_array() {
    let fault = faults!(OutOfBounds, at ".at(", |_, shared| {
        shared.at(thread_idx_x() + 1).write(1);
    });
    assert_eq!(fault.place().thread, 63);
}

#[test]
fn an_address_past_shared_memory() {
    faults!(OutOfBounds, at ".write(1)", |_, shared| {
        shared.at(thread_idx_x()).byte_add(4 * WORDS).write(1);
    });
}

#[test]
fn a_misaligned_vector() {
    faults!(Misaligned, at ".write(", |global, _| {
        global.add(1).cast().write([0u32; 2]);
    });
}

#[test]
fn a_read_of_what_nothing_wrote() {
    faults!(Uninitialized, at "global.read()", |global, _| {
        global.read();
    });
    faults!(Uninitialized, at "cast::<u32>().read()", |_, shared| {
        let mine = shared.at(thread_idx_x());
        mine.cast().write(1u16);
        mine.cast::<u32>().read();
    });
}

#[test]
fn a_missing_barrier_between_a_write_and_a_read() {
    let fault = faults!(Race, at "either side of the race", |_, shared| {
        let (mine, neighbours) = (shared.at(thread_idx_x()), shared.at(thread_idx_x() ^ 1));
        mine.write(0);
        sync_threads();
        mine.write(1); // either side of the race
        neighbours.read(); // either side of the race
    });
    assert_eq!(fault.to_string().matches(file!()).count(), 2, "both places are named: {fault}");
}

#[test]
fn a_missing_barrier_between_a_read_and_the_next_write() {
    faults!(Race, at "either side of the race", |_, shared| {
        for round in 0..2 {
            shared.at(thread_idx_x()).write(round); // either side of the race
            sync_threads();
            shared.at(WORDS - 1 - thread_idx_x()).read(); // either side of the race
        }
    });
}

#[test]
fn a_barrier_that_some_threads_skip() {
    let fault = faults!(Deadlock, at "sync_threads()", |_, _| {
        if thread_idx_x() < 40 {
            sync_threads();
        }
    });
    assert!(fault.to_string().contains("40 waiting for its block"), "{fault}");
}

#[test]
fn an_mbarrier_that_is_one_arrival_short() {
    faults!(Deadlock, at ".wait(", |_, shared| {
        let barrier = shared.cast::<Mbarrier>();
        if thread_idx_x() == 0 {
            barrier.init(WORDS + 1);
        }
        sync_threads();
        barrier.arrive();
        barrier.wait(Phase::FIRST);
    });
}

#[test]
fn a_flag_that_no_block_raises() {
    faults!(Deadlock, at ".wait_for(", |global, _| {
        global.publish(0);
        global.wait_for(1);
    });
}

#[test]
fn a_barrier_in_each_arm_of_a_branch() {
    faults!(Divergence, at "sync_threads()", |_, shared| {
        if thread_idx_x() == 0 {
            shared.at(0).write(1);
            sync_threads();
        } else {
            sync_threads();
        }
    });
}

#[test]
fn a_panic() {
    let fault = faults!(Panic, at "assert_ne!", |_, _| {
        assert_ne!(thread_idx_x(), 7, "unlucky");
    });
    assert!(fault.place().thread == 7 && fault.to_string().contains("unlucky"), "{fault}");
}

#[test]
fn a_matrix_load_without_a_barrier() {
    faults!(Race, at "matrix::load", |_, shared| {
        let rows = shared.cast::<[[u16; 8]; 16]>();
        let row = rows.at(thread_idx_x() / 32 * 8 + lane_id() % 8);
        if lane_id() < 8 {
            row.write([1; 8]);
        }
        matrix::load::<1>(row);
    });
}

#[test]
fn a_matrix_row_off_16_bytes() {
    faults!(Misaligned, at "matrix::load", |_, shared| {
        matrix::load_transposed::<4>(shared.at(2).cast());
    });
}

/// It fills the 64 words exactly.
type Sums = Fragment<Accumulator, i32, 8, 8, 32>;

#[test]
fn a_wmma_address_or_stride_that_breaks_the_rules() {
    faults!(Misaligned, at "add(4)", |global, _| {
        Sums::filled(1).store::<RowMajor>(global.add(4).cast(), 8);
    });
    faults!(Misaligned, at ", 10)", |global, _| {
        Sums::filled(1).store::<RowMajor>(global.cast(), 10);
    });
    faults!(Illegal, at ", 4)", |global, _| {
        Sums::load::<RowMajor>(global.cast(), 4);
    });
    faults!(OutOfBounds, at ", 12)", |global, _| {
        Sums::filled(1).store::<RowMajor>(global.cast(), 12);
    });
    faults!(Divergence, at "lane_id()", |global, _| {
        Sums::load::<RowMajor>(global.cast(), 8 + lane_id() / 31 * 4);
    });
}

#[test]
fn a_read_of_a_wmma_store_without_a_barrier() {
    faults!(Race, at ".read()", |_, shared| {
        if thread_idx_x() < 32 {
            Sums::filled(1).store::<RowMajor>(shared.cast(), 8);
            shared.at(lane_id()).read();
        }
    });
}

#[test]
fn a_warp_barrier_with_the_wrong_mask() {
    faults!(Illegal, at "sync_warp", |_, _| sync_warp(0xFFFF));
    faults!(Deadlock, at "sync_warp", |_, _| sync_warp(1 << lane_id() | 1));
    faults!(Race, at ".read()", |_, shared| {
        shared.at(thread_idx_x()).write(1);
        falchion_arch::warp::uniform(0);
        sync_warp(0xFFFF << (lane_id() & 16));
        shared.at(thread_idx_x() ^ 16).read();
    });
}
