//! The kernel that joins a skeleton and an epilogue.

use crate::{
    skeleton::Skeleton,
    value::EpilogueOf,
    writer::{patches_per_warp, reduces},
};
use core::marker::PhantomData;
use falchion_arch::{Kernel, Param, SharedPtr, Target};
use falchion_epilogue::{Epilogue, Stored, SumOf, Sums, Term, Values};

/// Skeleton `K` sums each tile of D, and epilogue `E` finishes it.
#[derive(Debug)]
pub struct GemmKernel<K, E>(PhantomData<(K, E)>);

impl<K: Skeleton, E: EpilogueOf<K::Sum>> Kernel for GemmKernel<K, E> {
    type Params = K::Params<E>;
    type Shared = ();

    const SHARED_BYTES: u32 = K::SHARED_BYTES;
    const TARGET: Target = K::TARGET;
    const THREADS: u32 = K::THREADS;
    const BLOCKS_PER_SM: u32 = K::DESCRIPTION.blocks_per_sm;
    const CLUSTER: u32 = K::DESCRIPTION.cluster.blocks();
    const STARTS_EARLY: bool = K::STARTS_EARLY;
    const TRAITS: &[&[u32]] = &[&K::DESCRIPTION.signature(), &signature::<E>()];

    #[inline(always)]
    unsafe fn run(params: Param<'_, K::Params<E>>, shared: SharedPtr<()>) {
        // SAFETY: the launch has the skeleton's threads, cluster and shared memory, which are above.
        unsafe { K::run(params, shared.cast()) }
    }
}

/// Compiles only if `E` is within every writer's limits, and suits the tiles of `K`.
pub(crate) const fn check_limits<K: Skeleton, E: Epilogue>() {
    let (span, matrices) = (E::Sums::COLUMNS, Stored::<E>::LEN + reduces::<E>() as usize);
    assert!(matches!(span, 1 | 2 | 4 | 8), "an output is made from 1, 2, 4 or 8 sums");
    assert!(1 <= matrices && matrices <= 4, "an epilogue has 1 to 4 outputs");
    assert!(E::Inputs::LEN <= 6, "an epilogue has at most 6 inputs");
    assert!(E::MODES.len() <= 16, "an epilogue has at most 16 modes");
    assert!(size_of::<E>() <= 1024, "an epilogue's own parameters have at most 1024 bytes");
    assert!(!E::STORES_FP8 || size_of::<K::Sum>() == 4, "only f32 outputs can be stored as fp8");

    let (term, group) = (size_of::<Term<E>>(), 2 * E::Sums::NEIGHBOUR);
    assert!(matches!(term, 0 | 4 | 8), "a reduction's term has 4 or 8 bytes");
    assert!(term == 0 || span == 1, "an epilogue that reduces has one sum for each output");
    assert!(
        group == 0 || term <= size_of::<K::Sum>(),
        "beside neighbours, a term is no larger than a sum"
    );

    let kernel = K::DESCRIPTION;
    assert!(
        !kernel.is_dynamic() && !kernel.is_skinny() && kernel.k_slices == 1
            || span == 1 && group == 0 && term == 0,
        "dynamic, skinny and sliced kernels take epilogues with one sum for each output, and no reduction"
    );
    assert!(!kernel.coverage.has_triangle() || span == 1, "a triangle has one sum for each output");
    assert!(
        size_of::<K::Sum>() < 16 || span == 1 && term == 0,
        "an epilogue of complex f64 has one sum for each output, and no reduction"
    );
    assert!(
        group == 0
            || kernel.tile[1].is_multiple_of(group)
                && (!kernel.has_fixed_order() || kernel.written_rows().is_multiple_of(group)),
        "a tile's columns, and a sparse or quantised tile's rows, are a multiple of twice the distance to a neighbour"
    );
    assert!(
        kernel.is_skinny()
            || kernel.staging_bytes >= patches_per_warp::<E>() * kernel.team_rows * 128,
        "this epilogue needs 256 bytes of shared memory for each row of a tile: use fewer stages"
    );
    assert!(
        term == 0 || kernel.writes_every_tile,
        "a reduction needs a scheduler that gives every tile, and says so by `GIVES_EVERY_TILE`"
    );
}

/// All that a launch relies on of an epilogue, for a kernel's fingerprint.
pub(crate) const fn signature<E: Epilogue>() -> [u32; 5] {
    let counts = [E::Sums::COLUMNS, E::Inputs::LEN, Stored::<E>::LEN, size_of::<SumOf<E>>()];
    let counts =
        u32::from_le_bytes([counts[0] as u8, counts[1] as u8, counts[2] as u8, counts[3] as u8]);
    let options = u32::from_le_bytes([
        size_of::<Term<E>>() as u8,
        E::STORES_FP8 as u8,
        E::MODES.len() as u8,
        0,
    ]);
    [counts, options, E::Sums::NEIGHBOUR, size_of::<E>() as u32, align_of::<E>() as u32]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cluster, Cooperative, Promoted, Stages, TileShape, Tma, Wgmma, reduce::Reduce};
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
        type Load = Tma<e4m3, TileShape<128, 256>, Cluster<2>>;
        type With<M, E> = GemmKernel<Cooperative<Load, Stages<4>, M>, Holding<E>>;
        let usual = fingerprint::<With<Promoted, [f32; 0]>>();
        assert_ne!(usual, fingerprint::<With<Promoted, [f32; 2]>>());
        assert_ne!(usual, fingerprint::<With<Wgmma, [f32; 0]>>());
        assert_ne!(
            fingerprint::<Reduce<Holding<[f32; 0]>, true>>(),
            fingerprint::<Reduce<Holding<[f32; 2]>, true>>()
        );
    }
}
