//! The kernel that joins a main loop, a scheduler and an epilogue.

use crate::{Description, MainLoop, Params, Scheduler, params::signature, writer::EpilogueOf};
use core::marker::PhantomData;
use falchion_arch::{Kernel, Param, SharedPtr, Target, thread};

/// Scheduler `S` deals out tiles of D, main loop `M` sums each, and epilogue `E` finishes it.
#[derive(Debug)]
pub struct GemmKernel<M, S, E>(PhantomData<(M, S, E)>);

impl<M: MainLoop, S, E> GemmKernel<M, S, E> {
    /// The m, n and k of what a block multiplies in one step.
    pub const TILE: [u32; 3] = M::DESCRIPTION.tile;
}

impl<M: MainLoop, S: Scheduler, E: EpilogueOf<M::Sum>> Kernel for GemmKernel<M, S, E> {
    type Params = Params<E>;
    type Shared = M::Shared;

    const TARGET: Target = M::TARGET;
    const THREADS: u32 = M::THREADS;
    const BLOCKS_PER_SM: u32 = M::DESCRIPTION.blocks_per_sm;
    const CLUSTER: u32 = M::DESCRIPTION.cluster;
    const STARTS_EARLY: bool = M::STARTS_EARLY;
    const TRAITS: &[u32] = &{
        let Description { operand, is_sparse, op_class, tile: [m, n, k], .. } = M::DESCRIPTION;
        [operand as u32, is_sparse as u32, op_class as u32, m, n, k, signature::<E>()]
    };

    #[inline(always)]
    unsafe fn run(params: Param<'_, Params<E>>, shared: SharedPtr<M::Shared>) {
        let work = || {
            let [worker, workers] =
                [thread::block_idx_x(), thread::grid_dim_x()].map(|it| it / Self::CLUSTER);
            S::work(params.tiling, worker, workers)
        };
        // SAFETY: the caller's promise.
        unsafe { M::run(params, shared, work) }
    }
}
