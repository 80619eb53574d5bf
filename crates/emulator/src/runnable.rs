//! The threads that can run, and the seed's choice among them.
//!
//! Warps take turns of random length, and within a turn the lanes run in random order. Any
//! interleaving can come of that, and a warp that runs on keeps its stacks in the cache.

use fastrand::Rng;

const LANES: usize = u32::BITS as usize;
/// A turn resumes a power of two of threads, from 1 to 2 to this power.
const LONGEST_TURN: u32 = 13;

/// A resident thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ThreadId {
    /// Which of the resident clusters it belongs to.
    pub(crate) slot: usize,
    /// Its index in the cluster, which is also its timeline.
    pub(crate) index: usize,
}

pub(crate) struct Runnable {
    warps_per_cluster: usize,
    /// For each resident warp, a bit for each lane that can run.
    lanes: Vec<u32>,
    /// The warps with such a lane, but for the current one.
    queued: Vec<usize>,
    current: usize,
    /// The first thread of the current warp.
    first: ThreadId,
    left_of_turn: u32,
}

impl Runnable {
    pub(crate) fn new(clusters: usize, cluster_threads: usize) -> Self {
        let warps_per_cluster = cluster_threads.div_ceil(LANES);
        Self {
            warps_per_cluster,
            lanes: vec![0; clusters.max(1) * warps_per_cluster],
            queued: Vec::new(),
            current: 0,
            first: ThreadId::default(),
            left_of_turn: 0,
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, id: ThreadId) {
        let warp = id.slot * self.warps_per_cluster + id.index / LANES;
        if self.lanes[warp] == 0 && warp != self.current {
            self.queued.push(warp);
        }
        self.lanes[warp] |= 1 << (id.index % LANES);
    }

    pub(crate) fn take(&mut self, random: &mut Rng) -> Option<ThreadId> {
        if self.left_of_turn == 0 || self.lanes[self.current] == 0 {
            self.begin_turn(random)?;
        }
        self.left_of_turn -= 1;
        let (lanes, start) = (&mut self.lanes[self.current], random.u32(..) % u32::BITS);
        let lane = (start + lanes.rotate_right(start).trailing_zeros()) % u32::BITS;
        *lanes &= !(1 << lane);
        Some(ThreadId { index: self.first.index + lane as usize, ..self.first })
    }

    fn begin_turn(&mut self, random: &mut Rng) -> Option<()> {
        if self.lanes[self.current] != 0 {
            self.queued.push(self.current);
        }
        self.current = take_any(&mut self.queued, random)?;
        let (slot, warp) =
            (self.current / self.warps_per_cluster, self.current % self.warps_per_cluster);
        self.first = ThreadId { slot, index: warp * LANES };
        self.left_of_turn = 1 << random.u32(..=LONGEST_TURN);
        Some(())
    }
}

pub(crate) fn take_any<T>(items: &mut Vec<T>, random: &mut Rng) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(random.usize(..items.len())))
}
