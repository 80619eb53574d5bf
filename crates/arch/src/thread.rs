//! Where a thread is in its launch, and the barrier of its block.

use falchion_numeric::by_target;

special_registers! {
    /// The thread's index in its block.
    thread_idx_x: "%tid.x", |cx| cx.thread_index() % cx.grid().threads[0];
    /// The threads of each block.
    block_dim_x: "%ntid.x", |cx| cx.grid().threads[0];
    /// The block's x coordinate in the grid.
    block_idx_x: "%ctaid.x", |cx| (cx.place().block % u64::from(cx.grid().blocks[0])) as u32;
    /// The blocks of the grid along x.
    grid_dim_x: "%nctaid.x", |cx| cx.grid().blocks[0];
}

/// Waits for every thread of the block, and orders their memory accesses. All must reach the same
/// call.
#[inline(always)]
#[track_caller]
pub fn sync_threads() {
    by_target! {
        gpu: ptx!("bar.sync 0;"),
        cpu: barrier(falchion_emulator::Group::Block, "its block"),
    }
}

#[cfg(not(target_arch = "nvptx64"))]
#[track_caller]
pub(crate) fn barrier(group: falchion_emulator::Group, what: &'static str) {
    falchion_emulator::rendezvous(group, what, &mut (), |all, _| {
        all.synchronize();
        Ok(())
    });
}
