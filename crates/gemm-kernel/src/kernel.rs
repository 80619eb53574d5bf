//! The kernel that joins a main loop, a scheduler and an epilogue.

use crate::{Description, MainLoop, Params, Scheduler, writer::EpilogueOf};
use core::marker::PhantomData;
use falchion_arch::{Kernel, Param, SharedPtr, Target, thread};

/// Scheduler `S` deals out tiles of D, main loop `M` sums each, and epilogue `E` finishes it.
#[derive(Debug)]
pub struct GemmKernel<M, S, E>(PhantomData<(M, S, E)>);

impl<M: MainLoop, S, E> GemmKernel<M, S, E> {
    /// Its type and tiling.
    pub const DESCRIPTION: Description = M::DESCRIPTION;
}

impl<M: MainLoop, S: Scheduler, E: EpilogueOf<M::Sum>> Kernel for GemmKernel<M, S, E> {
    type Params = Params<E>;
    type Shared = M::Shared;

    const TARGET: Target = M::TARGET;
    const THREADS: u32 = M::THREADS;
    const CLUSTER: u32 = M::DESCRIPTION.cluster;
    const STARTS_EARLY: bool = M::STARTS_EARLY;

    #[inline(always)]
    unsafe fn run(params: Param<'_, Params<E>>, shared: SharedPtr<M::Shared>) {
        let worker = thread::block_idx_x() / Self::CLUSTER;
        let workers = thread::grid_dim_x() / Self::CLUSTER;
        // SAFETY: the caller's promise.
        unsafe { M::run(params, shared, S::work(params.tiling, worker, workers)) }
    }
}

/// Names a set of GEMM kernels that share an epilogue: an entry point for each on the GPU, and on
/// the host a list of them all.
#[doc(hidden)]
#[macro_export]
macro_rules! gemm_kernels {
    ($(#[$doc:meta])* $visibility:vis $list:ident with $epilogue:ty {
        $($name:ident: $main_loop:ty, $scheduler:ty;)*
    }) => {
        $crate::arch::entry! {
            $($name: $crate::GemmKernel<$main_loop, $scheduler, $epilogue>;)*
        }

        $(#[$doc])*
        #[cfg(not(target_arch = "nvptx64"))]
        $visibility static $list: &[$crate::host::GemmEntry<$epilogue>] = &[$(
            $crate::host::GemmEntry {
                entry: &$name,
                description: $crate::GemmKernel::<$main_loop, $scheduler, $epilogue>::DESCRIPTION,
            },
        )*];
    };
}
