//! The kernel that joins a main loop, a scheduler and an epilogue.

use crate::{MainLoop, Params, Scheduler, params::signature, writer::EpilogueOf};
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
    const TRAITS: &[&[u32]] = &[&M::DESCRIPTION.signature(), &signature::<E>()];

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Fast, Persistent, Reduce, Wgmma};
    use bytemuck::{Pod, Zeroable};
    use falchion_arch::fingerprint;
    use falchion_epilogue::{Epilogue, Position};
    use falchion_numeric::e4m3;

    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(transparent)]
    struct Holding<T>(T);

    impl<T: Pod> Epilogue for Holding<T> {
        type Sums = f32;
        type Inputs = [f32; 0];
        type Outputs = f32;

        fn apply(&self, sum: f32, []: [f32; 0], _: Position) -> f32 {
            sum
        }
    }

    /// Padding gives all their parameters one size, though the fields lie elsewhere.
    #[test]
    fn kernels_that_differ_only_within_their_parameters_have_other_fingerprints() {
        type With<T, E> = GemmKernel<Wgmma<T, 128, 256, 4, 2>, Persistent, Holding<E>>;
        let usual = fingerprint::<With<e4m3, [f32; 0]>>();
        assert_ne!(usual, fingerprint::<With<e4m3, [f32; 2]>>());
        assert_ne!(usual, fingerprint::<With<Fast<e4m3>, [f32; 0]>>());
        assert_ne!(
            fingerprint::<Reduce<Holding<[f32; 0]>, true>>(),
            fingerprint::<Reduce<Holding<[f32; 2]>, true>>()
        );
    }
}
