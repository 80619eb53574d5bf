//! Overlapping a kernel's start with the end of the one before it. Needs sm_90.
//!
//! The emulator runs one launch at a time, but faults on an access that could have overlapped.

use falchion_numeric::by_target;

/// Waits until the previous kernel of the stream has ended and its writes are visible.
#[inline(always)]
#[track_caller]
pub fn wait_for_previous() {
    by_target! {
        gpu: ptx!("griddepcontrol.wait;"),
        cpu: falchion_emulator::execute(|cx| {
            cx.wait_for_previous_launch();
            Ok(())
        }),
    }
}

/// Lets the next kernel start once a thread of every block has called this, if that kernel
/// [starts early](crate::Kernel::STARTS_EARLY).
#[inline(always)]
pub fn let_next_start() {
    by_target! { gpu: ptx!("griddepcontrol.launch_dependents;"), cpu: () }
}
