//! An ordinary small kernel, such as a model runs between its GEMMs.

use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, thread};

/// Adds one to an `f32` for each thread, from the address that it is given on.
#[derive(Debug)]
pub struct Increment;

impl Kernel for Increment {
    type Params = u64;
    type Shared = ();
    const TARGET: Target = Target::Sm75;
    const THREADS: u32 = 128;

    unsafe fn run(address: Param<'_, u64>, _: SharedPtr<()>) {
        let index = thread::block_idx_x() * Self::THREADS + thread::thread_idx_x();
        let own = GlobalPtr::<f32>::new(*address).add(index.into());
        // SAFETY: the launch gives an element for each thread, and this one is this thread's alone.
        unsafe { own.write(own.read() + 1.0) };
    }
}
