//! Clusters: blocks that run at the same time and reach each other's shared memory. Needs sm_90.

use crate::{SharedPtr, mbarrier::Mbarrier};
use falchion_numeric::by_target;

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
    by_target! {
        gpu: ptx!("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"),
        cpu: crate::thread::barrier(falchion_emulator::Group::Cluster, "its cluster"),
    }
}

/// Some evenly spaced blocks of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranks {
    /// The rank of the first.
    pub first: u32,
    /// How many there are: from 1 to 8.
    pub count: u32,
    /// From each to the next.
    pub stride: u32,
}

impl Ranks {
    /// The first so many.
    pub const fn first(count: u32) -> Self {
        Self { first: 0, count, stride: 1 }
    }
}

/// Starts storing `words` at the counterpart of `place` in the block of this `rank`. Their 16 bytes
/// are counted on that block's `barrier`, so no fence is needed.
///
/// # Safety
/// That block outlives the barrier's phase, and until that ends nothing else touches the place, which
/// is aligned to 16 bytes.
#[inline(always)]
#[track_caller]
pub unsafe fn send(
    words: [u32; 4],
    rank: u32,
    place: SharedPtr<[u32; 4]>,
    barrier: SharedPtr<Mbarrier>,
) {
    by_target! {
        gpu: {
            let map = |address: u32| -> u32 {
                falchion_numeric::pure_ptx!(
                    reg32 = "mapa.shared::cluster.u32 {}, {}, {};", in(reg32) address, in(reg32) rank
                )
            };
            vector_ptx!(
                concat!(
                    "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [{}], ",
                    vector!(4), ", [{}];"
                ),
                in(reg32) map(place.address()), in(reg32) words[..4], in(reg32) map(barrier.address()),
            )
        },
        cpu: falchion_emulator::execute(|cx| {
            let [place, barrier] = [place.address(), barrier.address()].map(|it| cx.map_shared(it, rank));
            cx.check_alignment(place.into(), size_of_val(&words))?;
            crate::mbarrier::model::deliver(cx, barrier, size_of_val(&words), |cx, done| {
                cx.write_shared_until(done, place, bytemuck::bytes_of(&words))
            })
        }),
    }
}
