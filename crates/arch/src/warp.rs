//! Instructions that the 32 threads of a warp execute together. All 32 must reach the same call,
//! except of [`sync_warp`]. That and [`lane_id`] have the signatures of those in `cuda_std::warp`.

#[cfg(not(target_arch = "nvptx64"))]
use falchion_emulator::{Group, rendezvous};
use falchion_numeric::by_target;

/// The threads of a warp.
pub const WARP_SIZE: u32 = 32;

special_registers! {
    /// The thread's index in its warp.
    lane_id: "%laneid", |cx| cx.thread_index() % WARP_SIZE;
}

/// Waits for the whole warp, and orders its memory accesses.
#[inline(always)]
#[track_caller]
pub fn sync() {
    by_target! {
        gpu: ptx!("bar.warp.sync -1;"),
        cpu: crate::thread::barrier(Group::Warp, "its warp"),
    }
}

/// Lets at least so many `cycles` pass, mostly asleep. The whole warp calls it together. It orders nothing, so the
/// emulator skips it.
#[inline(always)]
#[allow(named_asm_labels, reason = "in PTX a label belongs to its braces")]
pub fn pause(cycles: u32) {
    by_target! {
        // As a loop in Rust, it would count as divergent.
        gpu: ptx!(
            "{{ .reg .u32 start, passed; .reg .pred early; mov.u32 start, %clock;",
            "again: nanosleep.u32 40; mov.u32 passed, %clock; sub.u32 passed, passed, start;",
            "setp.lt.u32 early, passed, {}; @early bra.uni again; }}",
            in(reg32) cycles
        ),
        cpu: { let _ = cycles; },
    }
}

/// Waits for the lanes whose bits are set in `mask`, and orders their memory accesses. They may
/// make the call from different lines.
///
/// # Safety
/// The calling lane is in `mask`, and every lane in it makes a call with the same `mask`.
#[inline(always)]
#[track_caller]
pub unsafe fn sync_warp(mask: u32) {
    by_target! {
        gpu: ptx!("bar.warp.sync {};", in(reg32) mask),
        cpu: model::sync_warp(mask),
    }
}

/// Lane 0's `value`. The assembler then knows that the result is the same in every lane, and keeps
/// it and all that derives from it in uniform registers.
#[inline(always)]
#[track_caller]
pub fn uniform(value: u32) -> u32 {
    by_target! {
        gpu: ptx!(reg32 = "shfl.sync.idx.b32 {}, {}, 0, 31, -1;", in(reg32) value),
        cpu: {
            let mut value = value;
            rendezvous(Group::Warp, "its warp", &mut value, |_, lanes| {
                let first = *lanes[0];
                lanes.iter_mut().for_each(|lane| **lane = first);
                Ok(())
            });
            value
        },
    }
}

/// The `value` of the lane with this index, modulo 32.
#[inline(always)]
#[track_caller]
pub fn shuffle(value: u32, lane: u32) -> u32 {
    by_target! {
        gpu: ptx!(
            reg32 = "shfl.sync.idx.b32 {}, {}, {}, 31, -1;", in(reg32) value, in(reg32) lane
        ),
        cpu: {
            let mut mine = (value, lane, 0);
            rendezvous(Group::Warp, "its warp", &mut mine, |warp, lanes| {
                crate::tensor_core::model::check_whole(warp, lanes.len())?;
                for lane in 0..lanes.len() {
                    lanes[lane].2 = lanes[(lanes[lane].1 % WARP_SIZE) as usize].0;
                }
                Ok(())
            });
            mine.2
        },
    }
}

/// The `value` of the lane whose index differs from this one's in the set bits of `mask`.
#[inline(always)]
#[track_caller]
pub fn exchange(value: u32, mask: u32) -> u32 {
    shuffle(value, lane_id() ^ mask)
}

/// Whether the `vote` of any lane is true. The assembler knows that the lanes agree on that.
#[inline(always)]
#[track_caller]
pub fn any(vote: bool) -> bool {
    by_target! {
        gpu: {
            let any: u32 = ptx!(
                reg32 = "{{ .reg .pred p; setp.ne.b32 p, {1}, 0; vote.sync.any.pred p, p, -1; selp.b32 {0}, 1, 0, p; }}",
                in(reg32) u32::from(vote)
            );
            any != 0
        },
        cpu: {
            let mut vote = vote;
            rendezvous(Group::Warp, "its warp", &mut vote, |_, lanes| {
                let any = lanes.iter().any(|lane| **lane);
                lanes.iter_mut().for_each(|lane| **lane = any);
                Ok(())
            });
            vote
        },
    }
}

/// The warp's index in its block, as a [`uniform`] value.
#[inline(always)]
#[track_caller]
pub fn index() -> u32 {
    uniform(crate::thread::thread_idx_x() / WARP_SIZE)
}

/// True in one lane, the same on every call. Needs sm_90.
#[inline(always)]
#[track_caller]
pub fn elect() -> bool {
    by_target! {
        gpu: {
            let chosen: u32 =
                ptx!(reg32 = "{{ .reg .pred p; elect.sync _|p, -1; selp.b32 {}, 1, 0, p; }}");
            chosen != 0
        },
        cpu: {
            // The hardware picks lane 0 but does not promise to.
            let mut chosen = false;
            rendezvous(Group::Warp, "its warp", &mut chosen, |_, lanes| {
                *lanes[lanes.len() / 2] = true;
                Ok(())
            });
            chosen
        },
    }
}

#[cfg(not(target_arch = "nvptx64"))]
mod model {
    use super::WARP_SIZE;
    use falchion_emulator::{Clock, FaultKind, Signal, execute, wait};
    use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

    /// One use of a barrier.
    #[derive(Default)]
    struct Meeting {
        arrived: u32,
        clock: Clock,
    }

    /// The meetings of a block that still miss a lane, by warp and mask.
    #[derive(Default)]
    struct Open(BTreeMap<(u32, u32), Rc<RefCell<Meeting>>>);

    #[track_caller]
    pub(super) fn sync_warp(mask: u32) {
        let (meeting, expected) = execute(|cx| {
            let (warp, lane) = (cx.thread_index() / WARP_SIZE, cx.thread_index() % WARP_SIZE);
            if mask >> lane & 1 == 0 {
                let detail = format!("lane {lane} is not in its own mask, {mask:#010x}");
                return Err(cx.fault(FaultKind::Illegal, detail));
            }
            // The last warp of a block may be short of lanes.
            let lanes = cx.grid().threads.iter().product::<u32>() - warp * WARP_SIZE;
            let expected = mask & u32::MAX >> WARP_SIZE.saturating_sub(lanes);

            let open = cx.block_state::<Open>(cx.map_shared(0, cx.rank()))?;
            let open = &mut open.borrow_mut().0;
            let meeting = Rc::clone(open.entry((warp, mask)).or_default());
            meeting.borrow_mut().arrived |= 1 << lane;
            cx.release(&mut meeting.borrow_mut().clock);
            if meeting.borrow().arrived == expected {
                open.remove(&(warp, mask));
                cx.raise(Signal::Warp);
            }
            Ok((meeting, expected))
        });
        wait("the lanes of its mask", Signal::Warp, |cx| {
            let meeting = meeting.borrow();
            if meeting.arrived == expected {
                cx.acquire(&meeting.clock);
            }
            Ok(meeting.arrived == expected)
        });
    }
}
