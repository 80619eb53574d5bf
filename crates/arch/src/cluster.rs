//! Clusters: blocks that run at the same time and reach each other's shared memory. Needs sm_90.

special_registers! {
    /// The block's rank in its cluster.
    rank: "%cluster_ctarank", |cx| cx.rank();
    /// The cluster's x coordinate in the grid.
    index: "%clusterid.x",
        |cx| (cx.place().block % u64::from(cx.grid().blocks[0])) as u32 / cx.grid().cluster;
    /// The clusters of the grid along x.
    count: "%nclusterid.x", |cx| cx.grid().blocks[0] / cx.grid().cluster;
}

/// Waits for every thread of the cluster, and orders their memory accesses. All must reach the
/// same call.
#[inline(always)]
#[track_caller]
pub fn sync() {
    falchion_numeric::by_target! {
        gpu: ptx!("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"),
        cpu: crate::thread::barrier(falchion_emulator::Group::Cluster, "its cluster"),
    }
}
