//! Broken kernels, and what the emulator says about each.

use falchion_arch::{
    GlobalPtr, Kernel, Param, SharedPtr, Target, async_copy, cluster,
    emulator::{Fault, FaultKind, GlobalMemory, Options},
    field, grid, matrix,
    mbarrier::{self, Mbarrier, Phase},
    thread::{block_idx_x, sync_threads, thread_idx_x},
    tma::{self, TensorMap, TensorMapSpec},
    warp::{lane_id, sync_warp},
    wmma::{Accumulator, Fragment, MatrixA, RowMajor},
};
use falchion_array::Swizzle;
use falchion_numeric::half_t;

const WORDS: u32 = 64;
const SEEDS: u64 = 20;

/// The words in global memory.
#[derive(Clone, Copy)]
#[repr(C)]
struct Words {
    /// Its tile is the first half of them.
    map: TensorMap,
    pointer: GlobalPtr<u32>,
}

/// A launch of `body` in 2 blocks of 64 threads, with 64 words in global and in shared memory.
macro_rules! launch {
    ($({ $($constant:item)* })? |$global:pat_param, $shared:pat_param $(, $map:ident)?| $body:expr) => {{
        struct Subject;

        impl Kernel for Subject {
            type Params = Words;
            type Shared = [u32; WORDS as usize];
            const TARGET: Target = Target::Sm90;
            const THREADS: u32 = WORDS;
            $($($constant)*)?

            #[allow(unused_unsafe)]
            unsafe fn run(words: Param<'_, Words>, $shared: SharedPtr<Self::Shared>) {
                let $global = words.pointer;
                $(let $map = field!(words, Words, map);)?
                // SAFETY: it runs only on the emulator, which turns its mistake into a fault.
                unsafe { $body }
            }
        }

        run::<Subject>
    }};
}

/// Under every seed, the launch must give a fault of this `kind`, on the line that `culprit` is on.
macro_rules! faults {
    ($kind:ident, at $culprit:literal, $($launch:tt)+) => {
        faults_under_every_seed(launch!($($launch)+), FaultKind::$kind, $culprit)
    };
}

/// Under no seed may the launch give a fault.
macro_rules! is_clean {
    ($($launch:tt)+) => {
        assert_eq!((0..SEEDS).try_for_each(launch!($($launch)+)), Ok(()))
    };
}

/// Only the second half of the global words starts unwritten.
fn run<K: Kernel<Params = Words>>(seed: u64) -> Result<(), Fault> {
    let (mut options, mut memory) = (Options::default(), GlobalMemory::default());
    options.seed = seed;
    let address = memory.allocate(4 * WORDS as usize);
    let spec = TensorMapSpec {
        address,
        element_bytes: 4,
        rounds_to_tf32: false,
        extents: [WORDS, 1, 1],
        strides: [4 * u64::from(WORDS); 2],
        tile: [WORDS / 2, 1],
        swizzle: Swizzle::None,
    };
    memory.fill(address, spec.tile_bytes(), 0).unwrap();
    let words = Words { map: spec.encode_for_emulator(), pointer: GlobalPtr::new(address) };
    // SAFETY: the kernels are unsafe only in their instructions, which the emulator checks.
    unsafe { falchion_arch::emulate::<K>(&options, [2, 1, 1], &mut memory, &words) }
}

fn faults_under_every_seed(
    launch: fn(u64) -> Result<(), Fault>,
    kind: FaultKind,
    culprit: &str,
) -> Fault {
    let check = |seed| {
        let fault = launch(seed).expect_err("the mistake went unnoticed");
        let place = fault.place();
        let line = include_str!("faults.rs").lines().nth(place.site.line() as usize - 1).unwrap();
        assert!(fault.kind() == kind && line.contains(culprit), "{fault}");
        let named = format!("block {}, thread {}, at {}:", place.block, place.thread, file!());
        assert!(fault.to_string().contains(&named), "{fault}");
        fault
    };
    (0..SEEDS).map(check).reduce(|_, latest| latest).unwrap()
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
    faults!(Uninitialized, at ".read()", |global, _| {
        global.add((WORDS / 2).into()).read();
    });
    faults!(Uninitialized, at "cast::<u32>().read()", |_, shared| {
        let mine = shared.at(thread_idx_x());
        mine.cast().write(1u16);
        mine.cast::<u32>().read();
    });
}

#[test]
fn a_discarded_line_is_as_if_nothing_wrote_it() {
    faults!(Uninitialized, at ".read()", |global, _| {
        global.discard_line();
        global.add(31).read();
    });
    faults!(Misaligned, at "discard_line()", |global, _| global.add(16).discard_line());
}

#[test]
fn a_prefetch_needs_only_live_memory() {
    is_clean!(|global, _| tma::prefetch(global.cast(), 4 * WORDS));
    faults!(OutOfBounds, at "past the end", |global, _| {
        tma::prefetch(global.cast(), 4 * WORDS + 16); // past the end
    });
}

#[test]
fn leftovers_may_be_read_only_where_they_are_accepted() {
    type Half = [u32; WORDS as usize / 2];
    is_clean!(|_, shared| {
        shared.cast::<Half>().accept_leftovers();
        assert_ne!(shared.at(lane_id()).read(), 0);
    });
    faults!(Uninitialized, at "past the accepted half", |_, shared| {
        shared.cast::<Half>().accept_leftovers();
        shared.at(thread_idx_x()).read(); // past the accepted half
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
    // The usual padding of 16 bytes, which C++'s manual allows and PTX's does not.
    let fault = faults!(Misaligned, at ", 24)", |global, _| {
        Fragment::<MatrixA<RowMajor>, half_t, 16, 16, 16>::load(global.cast(), 24);
    });
    assert!(fault.to_string().ends_with("not a multiple of 32 bytes"), "{fault}");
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

/// Sets up a barrier for one arrival in the last words of each block of the cluster.
unsafe fn published_barrier(shared: SharedPtr<[u32; WORDS as usize]>) -> SharedPtr<Mbarrier> {
    let barrier = shared.at(WORDS - 2).cast::<Mbarrier>();
    if thread_idx_x() == 0 {
        // SAFETY: the tests leave these words alone.
        unsafe { barrier.init(1) };
    }
    mbarrier::publish_to_cluster();
    barrier
}

/// Block 1 writes its first word and `arrives` at block 0, which `waits` and then multicasts over it.
macro_rules! overwrite_after {
    ($check:ident $(($kind:ident, at $culprit:literal))?, $arrives:expr, $waits:ident) => {
        $check!($($kind, at $culprit,)? { const CLUSTER: u32 = 2; } |_, shared, map| {
            let (ready, landed) = (published_barrier(shared), shared.at(WORDS - 4).cast::<Mbarrier>());
            if thread_idx_x() == 0 {
                landed.init(1);
                landed.arrive_expecting(2 * WORDS);
            }
            cluster::sync();
            if cluster::rank() == 1 && thread_idx_x() < 32 {
                if thread_idx_x() == 0 {
                    shared.at(0).write(1);
                    tma::fence_shared_writes();
                }
                $arrives(ready);
            } else if cluster::rank() == 0 && thread_idx_x() == 0 {
                ready.$waits(Phase::FIRST);
                tma::multicast(shared, map, [0; 3], landed, 0b11);
            }
            landed.wait(Phase::FIRST);
            cluster::sync();
        })
    };
}

#[test]
fn another_blocks_write_is_ordered_only_at_the_scope_of_the_cluster() {
    unsafe fn once(ready: SharedPtr<Mbarrier>) {
        // SAFETY: block 0 expects one arrival, and outlives it.
        (lane_id() == 0).then(|| unsafe { ready.arrive_in(0) });
    }
    overwrite_after!(is_clean, once, wait_in_cluster);
    overwrite_after!(faults(Race, at "overwrite_after"), once, wait);
    overwrite_after!(faults(Race, at "overwrite_after"), |it: SharedPtr<_>| it.in_each(cluster::Ranks::first(2)).arrive(0), wait_in_cluster);
}

/// The second `publish_to_cluster` puts the arrival before the exit in time, but orders nothing.
#[test]
fn an_arrival_that_its_block_may_not_outlive() {
    let fault = faults!(OutOfBounds, at "arrive_in", { const CLUSTER: u32 = 2; } |_, shared| {
        let barrier = published_barrier(shared);
        if thread_idx_x() == 0 {
            barrier.arrive_in(cluster::rank() ^ 1);
        }
        mbarrier::publish_to_cluster();
    });
    assert!(fault.to_string().ends_with("before its exit"), "{fault}");
    is_clean!(
        {
            const CLUSTER: u32 = 2;
        } | _,
        shared | {
            let barrier = published_barrier(shared);
            match thread_idx_x() {
                0 => barrier.arrive_in(cluster::rank() ^ 1),
                1 => barrier.wait_in_cluster(Phase::FIRST),
                _ => {}
            }
        }
    );
}

#[test]
fn a_multicast_that_only_its_sender_waits_for() {
    faults!(OutOfBounds, at "multicast", { const CLUSTER: u32 = 2; } |_, shared, map| {
        let barrier = published_barrier(shared);
        if (cluster::rank(), thread_idx_x()) == (0, 0) {
            barrier.arrive_expecting(2 * WORDS);
            tma::multicast(shared, map, [0; 3], barrier, 0b11);
            barrier.wait(Phase::FIRST);
        }
        mbarrier::publish_to_cluster();
    });
}

#[test]
fn a_copy_that_nobody_waits_for() {
    faults!(OutOfBounds, at "async_copy::copy", |global, shared| {
        async_copy::copy(shared.at(thread_idx_x()), global, true);
        async_copy::commit();
        sync_threads();
    });
    faults!(OutOfBounds, at "the second store", |_, shared, map| {
        shared.at(thread_idx_x()).write(1);
        tma::fence_shared_writes();
        sync_threads();
        if thread_idx_x() == 0 {
            tma::store(shared, map, [0; 3]);
            tma::store(shared, map, [0; 3]); // the second store
            tma::wait_for_store_reads::<1>();
        }
    });
}

#[test]
fn a_tma_store_of_what_cp_async_wrote() {
    /// Each thread copies a word and takes these `steps`, and then one stores the tile.
    macro_rules! store_after {
        ($check:ident!($($verdict:tt)*), $steps:block) => {
            $check!($($verdict)* |global, shared, map| {
                async_copy::copy(shared.at(thread_idx_x()), global, true);
                async_copy::commit();
                $steps
                sync_threads();
                if thread_idx_x() == 0 {
                    store_and_wait(shared, map);
                }
                async_copy::wait::<0>();
            })
        };
    }
    unsafe fn store_and_wait<T>(tile: SharedPtr<T>, map: Param<'_, TensorMap>) {
        // SAFETY: the emulator checks it.
        unsafe { tma::store(tile, map, [0; 3]) };
        tma::wait_for_store_reads::<0>();
    }

    let unwaited = store_after!(faults!(Race, at "tma::store",), { tma::fence_shared_writes() });
    assert!(unwaited.to_string().contains("nothing orders"), "{unwaited}");
    let unfenced = store_after!(faults!(Race, at "tma::store",), { async_copy::wait::<0>() });
    assert!(unfenced.to_string().contains("no proxy fence"), "{unfenced}");
    let fenced_too_soon = store_after!(faults!(Race, at "tma::store",), {
        tma::fence_shared_writes();
        async_copy::wait::<0>();
    });
    assert!(fenced_too_soon.to_string().contains("no proxy fence"), "{fenced_too_soon}");
    store_after!(is_clean!(), {
        async_copy::wait::<0>();
        tma::fence_shared_writes();
    });
}

#[test]
fn global_memory_before_the_previous_kernel_has_ended() {
    faults!(Race, at ".read()", { const STARTS_EARLY: bool = true; } |global, _| {
        if thread_idx_x() != 7 {
            grid::wait_for_previous();
        }
        global.read();
    });
    faults!(Race, at ".write(1)", { const STARTS_EARLY: bool = true; } |global, _| {
        global.add(thread_idx_x().into()).write(1);
    });
    faults!(Race, at "tma::load", { const STARTS_EARLY: bool = true; } |_, shared, map| {
        let barrier = published_barrier(shared);
        if thread_idx_x() == 0 {
            barrier.arrive_expecting(2 * WORDS);
            tma::load(shared, map, [0; 3], barrier);
        }
        grid::wait_for_previous();
        barrier.wait(Phase::FIRST);
    });
    is_clean!(
        {
            const STARTS_EARLY: bool = true;
        } | global,
        _ | {
            if thread_idx_x() == 7 {
                grid::wait_for_previous();
            }
            sync_threads();
            global.read();
        }
    );
}
