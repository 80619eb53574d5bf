//! The skeleton for unrelated problems in one launch.

use super::{Cooperative, Multistage, Skeleton, Staggered};
use crate::{
    description::{Described, Description},
    preparation::Preparation,
    scheduler::ListedTiles,
    value::EpilogueOf,
    writer::{Destination, reduces},
};
use core::marker::PhantomData;
use falchion_arch::{GlobalPtr, Param, SharedPtr, Target, thread, tma, warp};
use falchion_epilogue::Epilogue;

/// Each block looks up its problem in a table, and runs skeleton `K` with the parameters that it finds there. So a
/// problem has its own pointers, extents, layouts and epilogue, and the GPU hands out the blocks as others end.
///
/// `K` has [`ListedTiles`] as its scheduler, and no cluster.
#[derive(Debug)]
pub struct ProblemList<K>(PhantomData<K>);

/// A skeleton whose blocks may be a part of the grid.
#[diagnostic::on_unimplemented(
    message = "the skeleton of a `ProblemList` needs `ListedTiles` as its scheduler"
)]
pub trait Listable: Skeleton {}

impl<L, D, M, W> Listable for Cooperative<L, D, M, ListedTiles, W> where Self: Skeleton {}
impl<L, D, M, W> Listable for Staggered<L, D, M, ListedTiles, W> where Self: Skeleton {}
impl<W, T, K, D, X, O> Listable for Multistage<W, T, K, D, X, ListedTiles, O> where Self: Skeleton {}

/// What is prepared for one problem is its entry of the table. A launch has only the first field.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Params<P> {
    /// For each block, the address of its problem's entry.
    entries: GlobalPtr<u64>,
    problem: P,
}

impl<K: Listable> Described for ProblemList<K> {
    const DESCRIPTION: Description = {
        let kernel = K::DESCRIPTION;
        assert!(
            !kernel.is_dynamic() && kernel.cluster.blocks() == 1,
            "the problems of a list share one tiling, without a cluster"
        );
        Description { takes_list: true, ..kernel }
    };
}

// SAFETY: each problem has a run of as many blocks as it was prepared for, which is all that `ListedTiles` needs of a grid.
unsafe impl<K: Listable> Skeleton for ProblemList<K> {
    type Sum = K::Sum;
    type Params<E: Epilogue> = Params<K::Params<E>>;

    const TARGET: Target = K::TARGET;
    const THREADS: u32 = K::THREADS;
    const SHARED_BYTES: u32 = K::SHARED_BYTES;
    const STARTS_EARLY: bool = false;

    fn prepare<E: EpilogueOf<K::Sum>>(
        launch: &Preparation,
        to: &Destination<E>,
    ) -> Self::Params<E> {
        const { assert!(!reduces::<E>(), "an epilogue that reduces cannot go with a `ProblemList`") };
        Params { entries: GlobalPtr::new(0), problem: K::prepare(launch, to) }
    }

    #[inline(always)]
    unsafe fn run<E: EpilogueOf<K::Sum>>(
        params: Param<'_, Self::Params<E>>,
        shared: SharedPtr<u8>,
    ) {
        // SAFETY: the table is live and constant, and has an entry that was prepared for this block. That is at most 4 KiB.
        unsafe {
            let entry = params.entries.add(thread::block_idx_x().into()).read();
            let halves = bytemuck::cast::<u64, [u32; 2]>(entry).map(warp::uniform);
            let offset = core::mem::offset_of!(Self::Params<E>, problem) as u64;
            let problem = GlobalPtr::new(bytemuck::cast::<_, u64>(halves) + offset);
            if matches!(K::TARGET, Target::Sm90a) {
                tma::acquire_maps(problem);
            }
            Param::in_global(problem, |params| K::run::<E>(params, shared))
        }
    }
}
