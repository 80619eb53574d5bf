//! Instructions that the 32 threads of a warp execute together. All 32 must reach the same call.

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
