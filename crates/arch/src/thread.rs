//! Where a thread is in its launch, the barriers of its block, and memory fences.
//!
//! The functions have the names and signatures of those in `cuda_std::thread`. A
//! [`Kernel`](crate::Kernel)'s blocks extend along x alone.

#[cfg(not(target_arch = "nvptx64"))]
use falchion_emulator::{Group, rendezvous};
use falchion_numeric::by_target;

/// Coordinates along x and y.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Vec2 {
    pub x: u32,
    pub y: u32,
}

/// Coordinates, or extents, along x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Vec3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

/// Defines a function for each axis of a special register, and one for all three.
macro_rules! axes {
    ($($what:literal $all:ident($x:ident, $y:ident, $z:ident): $register:literal,
       |$cx:ident| $model:expr;)*) => {$(
        special_registers! {
            #[doc = concat!($what, " along x.")]
            $x: concat!($register, ".x"), |$cx| $model[0];
            #[doc = concat!($what, " along y.")]
            $y: concat!($register, ".y"), |$cx| $model[1];
            #[doc = concat!($what, " along z.")]
            $z: concat!($register, ".z"), |$cx| $model[2];
        }

        #[doc = concat!($what, " along each axis.")]
        #[inline(always)]
        #[track_caller]
        pub fn $all() -> Vec3 {
            Vec3 { x: $x(), y: $y(), z: $z() }
        }
    )*};
}

axes! {
    "The thread's index in its block" thread_idx(thread_idx_x, thread_idx_y, thread_idx_z): "%tid",
        |cx| coordinates(cx.thread_index().into(), cx.grid().threads);
    "The threads of each block" block_dim(block_dim_x, block_dim_y, block_dim_z): "%ntid",
        |cx| cx.grid().threads;
    "The block's index in the grid" block_idx(block_idx_x, block_idx_y, block_idx_z): "%ctaid",
        |cx| coordinates(cx.place().block, cx.grid().blocks);
    "The blocks of the grid" grid_dim(grid_dim_x, grid_dim_y, grid_dim_z): "%nctaid",
        |cx| cx.grid().blocks;
}

#[cfg(not(target_arch = "nvptx64"))]
#[inline]
fn coordinates(index: u64, extents: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = extents.map(u64::from);
    [index % width, index / width % height, index / width / height].map(|it| it as u32)
}

/// The thread's index among all threads of the grid: block by block, with x varying fastest. The
/// grid must have at most 2³² threads.
#[inline(always)]
#[track_caller]
pub fn index() -> u32 {
    let flatten = |at: Vec3, extents: Vec3| (at.z * extents.y + at.y) * extents.x + at.x;
    let threads = block_dim();
    flatten(block_idx(), grid_dim()) * (threads.x * threads.y * threads.z)
        + flatten(thread_idx(), threads)
}

/// The thread's x coordinate in the whole grid.
#[inline(always)]
#[track_caller]
pub fn index_1d() -> u32 {
    block_idx_x() * block_dim_x() + thread_idx_x()
}

/// The thread's x and y coordinates in the whole grid.
#[inline(always)]
#[track_caller]
pub fn index_2d() -> Vec2 {
    Vec2 { x: index_1d(), y: block_idx_y() * block_dim_y() + thread_idx_y() }
}

/// The thread's coordinates in the whole grid.
#[inline(always)]
#[track_caller]
pub fn index_3d() -> Vec3 {
    let Vec2 { x, y } = index_2d();
    Vec3 { x, y, z: block_idx_z() * block_dim_z() + thread_idx_z() }
}

/// Whether this is thread 0 of block 0, which need not be the first to run.
#[inline(always)]
#[track_caller]
pub fn first() -> bool {
    const ORIGIN: Vec3 = Vec3 { x: 0, y: 0, z: 0 };
    block_idx() == ORIGIN && thread_idx() == ORIGIN
}

/// The threads of a warp: [`WARP_SIZE`](crate::warp::WARP_SIZE).
#[inline(always)]
pub fn warp_size() -> u32 {
    crate::warp::WARP_SIZE
}

/// Waits for every thread of the block, and orders their memory accesses. All must reach the same
/// call.
#[inline(always)]
#[track_caller]
pub fn sync_threads() {
    by_target! {
        gpu: ptx!("bar.sync 0;"),
        cpu: barrier(Group::Block, "its block"),
    }
}

macro_rules! voting_barriers {
    ($($(#[$doc:meta])* $name:ident: $ptx:literal,
       |$yes:ident, $all:pat_param| $tally:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        #[track_caller]
        pub fn $name(predicate: u32) -> u32 {
            by_target! {
                gpu: ptx!(
                    reg32 = concat!("{{ .reg .pred p; setp.ne.u32 p, {1}, 0; ", $ptx, " }}"),
                    in(reg32) predicate
                ),
                cpu: vote(predicate, |$yes, $all| $tally),
            }
        }
    )*};
}

voting_barriers! {
    /// As [`sync_threads`], and counts the threads whose `predicate` is not zero.
    sync_threads_count: "bar.red.popc.u32 {0}, 0, p;", |yes, _| yes as u32;
    /// As [`sync_threads`], and gives 1 if no thread's `predicate` is zero, or else 0.
    sync_threads_and: "bar.red.and.pred p, 0, p; selp.u32 {0}, 1, 0, p;",
        |yes, all| u32::from(yes == all);
    /// As [`sync_threads`], and gives 0 if every thread's `predicate` is zero, or else 1.
    sync_threads_or: "bar.red.or.pred p, 0, p; selp.u32 {0}, 1, 0, p;", |yes, _| u32::from(yes > 0);
}

/// As [`device_fence`]: the hardware has no scope between a cluster and the device.
#[inline(always)]
pub fn grid_fence() {
    device_fence();
}

/// Has every thread of the GPU see this thread's earlier accesses before its later ones. It waits
/// for no other thread. The emulator never reorders accesses, so there it does nothing.
#[inline(always)]
pub fn device_fence() {
    by_target! { gpu: ptx!("fence.sc.gpu;"), cpu: () }
}

/// As [`device_fence`], for the host and other GPUs too.
#[inline(always)]
pub fn system_fence() {
    by_target! { gpu: ptx!("fence.sc.sys;"), cpu: () }
}

/// Suspends the thread for anything from no time to twice `nanos` nanoseconds. On the emulator it
/// is no time.
#[inline(always)]
pub fn nanosleep(nanos: u32) {
    by_target! { gpu: ptx!("nanosleep.u32 {};", in(reg32) nanos), cpu: _ = nanos }
}

#[cfg(not(target_arch = "nvptx64"))]
#[track_caller]
pub(crate) fn barrier(group: Group, what: &'static str) {
    rendezvous(group, what, &mut (), |all, _| {
        all.synchronize();
        Ok(())
    });
}

/// A barrier that gives each thread the `tally` of how many voted yes, out of how many.
#[cfg(not(target_arch = "nvptx64"))]
#[track_caller]
fn vote(mut predicate: u32, tally: fn(usize, usize) -> u32) -> u32 {
    rendezvous(Group::Block, "its block", &mut predicate, |block, votes| {
        block.synchronize();
        let result = tally(votes.iter().filter(|vote| ***vote != 0).count(), votes.len());
        votes.iter_mut().for_each(|vote| **vote = result);
        Ok(())
    });
    predicate
}
