//! Moving registers between the warpgroups of a block. Needs sm_90a.
//!
//! All 128 threads of a warpgroup must reach the same call.

use falchion_numeric::by_target;

/// The threads of a warpgroup.
pub const WARPGROUP_SIZE: u32 = 128;

/// Gives up registers, keeping `COUNT` for each thread.
#[inline(always)]
#[track_caller]
pub fn shrink_registers<const COUNT: u32>() {
    const { check(COUNT) };
    by_target! {
        gpu: ptx!("setmaxnreg.dec.sync.aligned.u32 {};", const COUNT),
        cpu: converge(),
    }
}

/// Waits until other warpgroups have given up enough for `COUNT` registers in each thread.
#[inline(always)]
#[track_caller]
pub fn grow_registers<const COUNT: u32>() {
    const { check(COUNT) };
    by_target! {
        gpu: ptx!("setmaxnreg.inc.sync.aligned.u32 {};", const COUNT),
        cpu: converge(),
    }
}

const fn check(count: u32) {
    assert!(
        24 <= count && count <= 256 && count.is_multiple_of(8),
        "a register count is a multiple of 8 from 24 to 256"
    );
}

#[cfg(not(target_arch = "nvptx64"))]
#[track_caller]
pub(crate) fn converge() {
    use falchion_emulator::{Group, rendezvous};
    rendezvous(Group::Warpgroup, "its warpgroup", &mut (), |_, _| Ok(()));
}
