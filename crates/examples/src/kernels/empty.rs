//! A kernel that does nothing, to time what a launch costs at the least.

use falchion_arch::{Kernel, Param, SharedPtr, Target, entry};

pub(crate) struct Empty;

impl Kernel for Empty {
    type Params = u32;
    type Shared = ();
    const TARGET: Target = Target::Sm75;
    const THREADS: u32 = 32;

    unsafe fn run(_: Param<'_, u32>, _: SharedPtr<()>) {}
}

entry! { pub(crate) empty: Empty; }
