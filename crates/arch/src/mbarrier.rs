//! Barriers in shared memory that count arrivals and bytes. Needs sm_90.
//!
//! A phase ends when all the expected arrivals and bytes have come, and the next begins at once.

use crate::{SharedPtr, cluster::Ranks};
use falchion_numeric::by_target;
#[cfg(target_arch = "nvptx64")]
use falchion_numeric::pure_ptx;

/// The storage of one barrier. Its operations are methods of `SharedPtr<Mbarrier>`.
#[derive(Debug)]
#[repr(transparent)]
pub struct Mbarrier(u64);

/// One barrier of each of several blocks of a cluster. Each block has a lane of the warp.
#[derive(Clone, Copy, Debug)]
pub struct Counterparts {
    /// [`NONE`](Self::NONE) in a lane that has no block.
    address: u32,
    #[cfg(not(target_arch = "nvptx64"))]
    rank: u32,
}

impl Counterparts {
    const NONE: u32 = u32::MAX;

    /// Arrives once for the whole warp at the barrier that is `index` further on in each block.
    ///
    /// Its scope is the block. Other blocks learn only that it has happened, and so that the
    /// asynchronous work which the warp has waited for is over: enough to refill a stage that wgmma read.
    ///
    /// # Safety
    /// As for [`SharedPtr::arrive_for_warp`], and each arrival is ordered before the exit of its block.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn arrive(self, index: u32) {
        let address = self.address.wrapping_add(index * size_of::<Mbarrier>() as u32);
        by_target! {
            gpu: ptx!(
                "{{ .reg .pred mine; setp.ne.u32 mine, {}, {};",
                "@mine mbarrier.arrive.shared::cluster.b64 _, [{}]; }}",
                in(reg32) self.address, const Self::NONE, in(reg32) address
            ),
            cpu: if self.address != Self::NONE {
                falchion_emulator::execute(|cx| model::arrive_in(cx, address, self.rank, model::Scope::Block))
            },
        }
    }
}

/// Tells a phase from its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Phase(u32);

impl Phase {
    /// The phase that a new barrier is in.
    pub const FIRST: Self = Self(0);

    /// The phase after this one, which is also the one before it.
    #[inline(always)]
    #[must_use]
    pub const fn flipped(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// Waits for every thread of the cluster, and lets all of them use the barriers that any has
/// initialised. It orders nothing else, which makes it cheaper than
/// [`cluster::sync`](crate::cluster::sync). The lanes of a warp must reach the same call.
#[inline(always)]
#[track_caller]
pub fn publish_to_cluster() {
    by_target! {
        // Without a cluster, the assembler's own stand-in is a barrier that all warps must reach at one place.
        gpu: ptx!(
            "{{ .reg .pred clustered; mov.pred clustered, %is_explicit_cluster;",
            "fence.mbarrier_init.release.cluster;",
            "@clustered barrier.cluster.arrive.relaxed.aligned;",
            "@clustered barrier.cluster.wait.aligned;",
            "@!clustered barrier.sync 0; }}"
        ),
        cpu: model::publish(),
    }
}

impl SharedPtr<Mbarrier> {
    /// Starts the first phase. Each phase expects this many `arrivals`.
    ///
    /// # Safety
    /// Nothing else uses these bytes, and others use the barrier only after [`publish_to_cluster`]
    /// or another barrier.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn init(self, arrivals: u32) {
        by_target! {
            gpu: ptx!(
                "mbarrier.init.shared::cta.b64 [{}], {};",
                in(reg32) self.address(), in(reg32) arrivals
            ),
            cpu: falchion_emulator::execute(|cx| model::init(cx, self.address(), arrivals)),
        }
    }

    /// Arrives, and orders the thread's earlier accesses before the end of the phase.
    ///
    /// # Safety
    /// The barrier is initialised, and the phase still expects an arrival.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn arrive(self) {
        by_target! {
            gpu: ptx!("mbarrier.arrive.shared::cta.b64 _, [{}];", in(reg32) self.address()),
            cpu: falchion_emulator::execute(|cx| model::arrive(cx, self.address(), 0)),
        }
    }

    /// Arrives, and makes the phase wait for `bytes` more of asynchronous copies.
    ///
    /// # Safety
    /// As for [`arrive`](Self::arrive).
    #[inline(always)]
    #[track_caller]
    pub unsafe fn arrive_expecting(self, bytes: u32) {
        by_target! {
            gpu: ptx!(
                "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};",
                in(reg32) self.address(), in(reg32) bytes
            ),
            cpu: falchion_emulator::execute(|cx| model::arrive(cx, self.address(), bytes)),
        }
    }

    /// Arrives at this barrier's counterpart in the block of that `rank`, and orders the thread's
    /// earlier accesses before a [`wait_in_cluster`](Self::wait_in_cluster) there. That takes a fence
    /// for the whole GPU, which is too slow for a main loop.
    ///
    /// # Safety
    /// As for [`arrive`](Self::arrive), and the arrival is ordered before that block's exit.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn arrive_in(self, rank: u32) {
        by_target! {
            gpu: ptx!(
                "{{ .reg .b32 remote; mapa.shared::cluster.u32 remote, {}, {};",
                "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [remote]; }}",
                in(reg32) self.address(), in(reg32) rank
            ),
            cpu: falchion_emulator::execute(|cx| {
                model::arrive_in(cx, self.address(), rank, model::Scope::Cluster)
            }),
        }
    }

    /// Arrives once for the whole warp. It has no branch, which would make the assembler doubt that a
    /// warp's lanes agree, and so keep a loop's addresses out of uniform registers.
    ///
    /// # Safety
    /// The whole warp calls it, and otherwise as for [`arrive`](Self::arrive). It orders only the
    /// accesses of the lane that arrives, which may be any.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn arrive_for_warp(self) {
        by_target! {
            gpu: ptx!(
                "{{ .reg .pred mine; elect.sync _|mine, -1;",
                "@mine mbarrier.arrive.shared::cta.b64 _, [{}]; }}",
                in(reg32) self.address()
            ),
            cpu: if crate::warp::lane_id() == 0 {
                falchion_emulator::execute(|cx| model::arrive(cx, self.address(), 0))
            },
        }
    }

    /// Its counterpart in each of these `blocks` of the cluster. The whole warp calls it.
    #[inline(always)]
    #[track_caller]
    pub fn in_each(self, blocks: Ranks) -> Counterparts {
        let lane = crate::warp::lane_id();
        let rank = blocks.first + lane.min(blocks.count - 1) * blocks.stride;
        by_target! {
            gpu: {
                let remote: u32 = pure_ptx!(
                    reg32 = "mapa.shared::cluster.u32 {}, {}, {};", in(reg32) self.address(), in(reg32) rank
                );
                // Otherwise the assembler works it out afresh from the lane's index, which is slow to read.
                let mut address = if lane < blocks.count { remote } else { Counterparts::NONE };
                ptx!("shfl.sync.bfly.b32 {0}, {0}, 0, 31, -1;", inout(reg32) address);
                Counterparts { address }
            },
            cpu: Counterparts { address: if lane < blocks.count { self.address() } else { Counterparts::NONE }, rank },
        }
    }

    /// Blocks while the barrier is in `phase`, and then sees the copies that it counted, and what
    /// the threads of its own block did before they arrived.
    ///
    /// # Safety
    /// The barrier is initialised, and the next phase cannot end before this returns.
    #[inline(always)]
    #[track_caller]
    #[cfg_attr(target_arch = "nvptx64", allow(named_asm_labels, reason = "braces scope the label"))]
    pub unsafe fn wait(self, phase: Phase) {
        by_target! {
            gpu: ptx!(
                "{{ .reg .pred over; AGAIN:",
                "mbarrier.try_wait.parity.shared::cta.b64 over, [{}], {};",
                "@!over bra AGAIN; }}",
                in(reg32) self.address(), in(reg32) phase.0
            ),
            cpu: model::wait(self.address(), phase, model::Scope::Block),
        }
    }

    /// As [`wait`](Self::wait), and it also sees what came before each [`arrive_in`](Self::arrive_in).
    ///
    /// # Safety
    /// As for `wait`.
    #[inline(always)]
    #[track_caller]
    #[cfg_attr(target_arch = "nvptx64", allow(named_asm_labels, reason = "braces scope the label"))]
    pub unsafe fn wait_in_cluster(self, phase: Phase) {
        by_target! {
            gpu: ptx!(
                "{{ .reg .pred over; AGAIN:",
                "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 over, [{}], {};",
                "@!over bra AGAIN; }}",
                in(reg32) self.address(), in(reg32) phase.0
            ),
            cpu: model::wait(self.address(), phase, model::Scope::Cluster),
        }
    }
}

#[cfg(not(target_arch = "nvptx64"))]
pub(crate) mod model {
    use super::Phase;
    use falchion_emulator::{Clock, Context, Fault, FaultKind, Group, Signal, Stamp};
    use std::collections::BTreeMap;

    const LIMIT: u32 = (1 << 20) - 1;

    /// The threads that an arrival or a wait is ordered with.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(super) enum Scope {
        Block,
        Cluster,
    }

    /// The barriers of one block, by address.
    type Barriers = BTreeMap<u32, Barrier>;

    struct Barrier {
        expected: u32,
        missing_arrivals: u32,
        /// Below zero while bytes have come before they were announced.
        missing_bytes: i64,
        phases_ended: u32,
        is_published: bool,
        /// Tick `n` of this timeline is the end of phase `n - 1`, and of the copies counted in it.
        origin: Stamp,
        arrived: Clock,
        released: Clock,
        /// The same two, for what only a wait at the scope of the cluster sees.
        arrived_from_afar: Clock,
        released_from_afar: Clock,
    }

    impl Barrier {
        fn end_of_phase(&self) -> Stamp {
            self.origin.after(self.phases_ended + 1)
        }

        fn end_phase_if_due(&mut self, cx: &mut Context, address: u32) {
            if self.missing_arrivals == 0 && self.missing_bytes == 0 {
                self.arrived.include(self.end_of_phase());
                self.released.clone_from(&self.arrived);
                self.released_from_afar.clone_from(&self.arrived_from_afar);
                self.phases_ended += 1;
                self.missing_arrivals = self.expected;
                cx.raise(Signal::Shared(address));
            }
        }
    }

    fn with_barrier<R>(
        cx: &mut Context,
        address: u32,
        action: impl FnOnce(&mut Context, &mut Barrier) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        let barriers = cx.block_state::<Barriers>(address)?;
        let mut barriers = barriers.borrow_mut();
        let Some(barrier) = barriers.get_mut(&address) else {
            return Err(cx.fault(FaultKind::Uninitialized, "no mbarrier was initialised here"));
        };
        if !barrier.is_published {
            cx.probe_shared(address, 8)?;
        }
        action(cx, barrier)
    }

    pub(super) fn init(cx: &mut Context, address: u32, arrivals: u32) -> Result<(), Fault> {
        if !(1..=LIMIT).contains(&arrivals) {
            let detail = format!("an mbarrier expects 1 to {LIMIT} arrivals, not {arrivals}");
            return Err(cx.fault(FaultKind::Illegal, detail));
        }
        cx.check_alignment(address.into(), 8)?;
        cx.write_shared(None, address, &[0xFF; 8])?;
        let barrier = Barrier {
            expected: arrivals,
            missing_arrivals: arrivals,
            missing_bytes: 0,
            phases_ended: 0,
            is_published: false,
            origin: cx.new_timeline(),
            arrived: Clock::default(),
            released: Clock::default(),
            arrived_from_afar: Clock::default(),
            released_from_afar: Clock::default(),
        };
        cx.block_state::<Barriers>(address)?.borrow_mut().insert(address, barrier);
        Ok(())
    }

    #[track_caller]
    pub(super) fn publish() {
        falchion_emulator::rendezvous(Group::Cluster, "its cluster", &mut (), |cluster, _| {
            let mut cx = cluster.member(0);
            for rank in 0..cx.grid().cluster {
                let barriers = cx.block_state::<Barriers>(cx.map_shared(0, rank))?;
                barriers.borrow_mut().values_mut().for_each(|barrier| barrier.is_published = true);
            }
            Ok(())
        });
    }

    pub(super) fn arrive(cx: &mut Context, address: u32, bytes: u32) -> Result<(), Fault> {
        count_arrival(cx, address, bytes, |cx, barrier| {
            cx.release(&mut barrier.arrived);
            Ok(())
        })
    }

    pub(super) fn arrive_in(
        cx: &mut Context,
        address: u32,
        rank: u32,
        scope: Scope,
    ) -> Result<(), Fault> {
        let address = cx.map_shared(address, rank);
        if rank == cx.rank() {
            return arrive(cx, address, 0);
        }
        count_arrival(cx, address, 0, |cx, barrier| {
            // At the block's scope, only the end of the phase tells that the arrival has landed.
            cx.visit_shared((scope == Scope::Block).then(|| barrier.end_of_phase()), address)?;
            cx.release_finished_work(&mut barrier.arrived);
            if scope == Scope::Cluster {
                cx.release(&mut barrier.arrived_from_afar);
            }
            Ok(())
        })
    }

    fn count_arrival(
        cx: &mut Context,
        address: u32,
        bytes: u32,
        release: impl FnOnce(&mut Context, &mut Barrier) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        with_barrier(cx, address, |cx, barrier| {
            if barrier.missing_arrivals == 0 {
                let detail = format!(
                    "one arrival too many: this phase of the mbarrier has had its {}",
                    barrier.expected
                );
                return Err(cx.fault(FaultKind::Illegal, detail));
            }
            barrier.missing_arrivals -= 1;
            barrier.missing_bytes += i64::from(bytes);
            release(cx, barrier)?;
            barrier.end_phase_if_due(cx, address);
            Ok(())
        })
    }

    /// The start of the timeline on which its phases end.
    pub(crate) fn origin(cx: &mut Context, address: u32) -> Result<Stamp, Fault> {
        with_barrier(cx, address, |_, barrier| Ok(barrier.origin))
    }

    /// Counts `bytes` that `copy` writes. It is given the moment from which they may be read.
    pub(crate) fn deliver(
        cx: &mut Context,
        address: u32,
        bytes: usize,
        copy: impl FnOnce(&mut Context, Stamp) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        with_barrier(cx, address, |cx, barrier| {
            copy(cx, barrier.end_of_phase())?;
            barrier.missing_bytes -= bytes as i64;
            barrier.end_phase_if_due(cx, address);
            Ok(())
        })
    }

    #[track_caller]
    pub(super) fn wait(address: u32, phase: Phase, scope: Scope) {
        falchion_emulator::wait("an mbarrier", Signal::Shared(address), |cx| {
            with_barrier(cx, address, |cx, barrier| {
                let is_over = barrier.phases_ended % 2 != phase.0;
                if is_over {
                    cx.acquire(&barrier.released);
                    if scope == Scope::Cluster {
                        cx.acquire(&barrier.released_from_afar);
                    }
                }
                Ok(is_over)
            })
        });
    }
}
