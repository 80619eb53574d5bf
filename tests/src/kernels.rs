//! The kernels that only tests run. The build script compiles this file for the GPU.

#[path = "kernels/async_copy.rs"]
pub(crate) mod async_copy;
#[path = "kernels/basics.rs"]
pub(crate) mod basics;
#[path = "kernels/epilogues.rs"]
pub(crate) mod epilogues;
#[path = "kernels/hopper.rs"]
pub(crate) mod hopper;
#[path = "kernels/mma.rs"]
pub(crate) mod mma;
#[path = "kernels/numbers.rs"]
pub(crate) mod numbers;
#[path = "kernels/parts.rs"]
pub(crate) mod parts;
#[path = "kernels/row_epilogues.rs"]
pub(crate) mod row_epilogues;
#[path = "kernels/scores.rs"]
pub(crate) mod scores;
#[path = "kernels/threads.rs"]
pub(crate) mod threads;
#[path = "kernels/wgmma.rs"]
pub(crate) mod wgmma;
#[path = "kernels/wmma.rs"]
pub(crate) mod wmma;

use falchion_arch::GlobalPtr;

/// Where a test kernel reads and writes.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Io {
    pub(crate) input: GlobalPtr<u32>,
    pub(crate) output: GlobalPtr<u32>,
}

/// The parameters of a kernel that does one of several things.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Choice {
    pub(crate) io: Io,
    pub(crate) number: u32,
}

/// Defines a kernel type and its entry point, from its constants and its body.
macro_rules! test_kernel {
    ($(#[$doc:meta])* $entry:ident: $kernel:ident { $($constant:item)* }
     |$params:ident: $params_type:ty, $shared:tt: $shared_type:ty| $body:expr) => {
        $(#[$doc])*
        pub(crate) struct $kernel;

        impl falchion_arch::Kernel for $kernel {
            type Params = $params_type;
            type Shared = $shared_type;
            $($constant)*

            unsafe fn run(
                $params: falchion_arch::Param<'_, $params_type>,
                $shared: falchion_arch::SharedPtr<$shared_type>,
            ) {
                // SAFETY: the test that launches it sizes the buffers, and runs it on the
                // emulator too, which checks every access.
                unsafe { $body }
            }
        }

        falchion_arch::entry! { pub(crate) $entry: $kernel; }
    };
}
pub(crate) use test_kernel;
