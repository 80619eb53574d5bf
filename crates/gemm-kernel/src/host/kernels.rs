//! The kernels of one epilogue, as the host lists them.

use crate::{
    description::Description,
    kernel::GemmKernel,
    preparation::Preparation,
    reduce::{ReduceParams, RowsParams},
    skeleton::Skeleton,
    value::EpilogueOf,
    writer::Destination,
};
use core::{fmt, mem::MaybeUninit, ptr};
use falchion_arch::{Entry, Modules};
use falchion_epilogue::Epilogue;

/// Room for the parameters of any kernel, which start it.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct RawParams(MaybeUninit<[u8; 4096]>);

impl RawParams {
    pub(super) const EMPTY: Self = Self(MaybeUninit::uninit());

    /// Those of a [`ProblemList`](crate::ProblemList), which finds the address of each block's entry at `entries`.
    pub fn of_list(entries: u64) -> Self {
        let mut params = Self::EMPTY;
        // SAFETY: it has room, and is aligned.
        unsafe { params.0.as_mut_ptr().cast::<u64>().write(entries) };
        params
    }
}

/// A GEMM kernel with epilogue `E`.
pub struct GemmEntry<E: Epilogue> {
    entry: Entry<RawParams>,
    description: Description,
    params_bytes: usize,
    pub(super) prepare: fn(&Preparation, &Destination<E>, &mut RawParams),
}

impl<E: Epilogue> GemmEntry<E> {
    /// The kernel with skeleton `K`, whose entry point among `modules` has this `name`.
    pub const fn new<K: Skeleton>(name: &'static str, modules: Modules) -> Self
    where
        E: EpilogueOf<K::Sum>,
    {
        Self {
            entry: Entry::padded::<GemmKernel<K, E>>(name, modules),
            description: K::DESCRIPTION,
            params_bytes: size_of::<K::Params<E>>(),
            // SAFETY: `Entry::padded` compiles only if the parameters fit, and are aligned there.
            prepare: |launch, destination, room| unsafe {
                ptr::from_mut(room).cast::<K::Params<E>>().write(K::prepare(launch, destination));
            },
        }
    }

    /// What to load and launch.
    pub fn entry(&self) -> &Entry<RawParams> {
        &self.entry
    }

    /// How much of [`RawParams`] it has.
    pub fn params_bytes(&self) -> usize {
        self.params_bytes
    }

    /// Its type and tiling.
    pub fn description(&self) -> &Description {
        &self.description
    }
}

/// The kernels that [`gemm_kernels!`](crate::gemm_kernels) has made for epilogue `E`.
pub struct Kernels<E: Epilogue> {
    list: &'static [GemmEntry<E>],
    reducers: &'static [Entry<ReduceParams<E>>; 2],
    row_reducer: &'static Entry<RowsParams>,
}

impl<E: Epilogue> Kernels<E> {
    /// What the macro makes.
    ///
    /// # Safety
    /// Each entry is the kernel that the method of its name says, for `E`, and its PTX is what
    /// `falchion-build` made of some kernel.
    pub const unsafe fn new(
        list: &'static [GemmEntry<E>],
        reducers: &'static [Entry<ReduceParams<E>>; 2],
        row_reducer: &'static Entry<RowsParams>,
    ) -> Self {
        Self { list, reducers, row_reducer }
    }

    /// The GEMM kernels.
    pub fn list(&self) -> &'static [GemmEntry<E>] {
        self.list
    }

    /// The kernels that finish cut tiles: for Hopper and later, and for any GPU.
    pub fn reducers(&self) -> &'static [Entry<ReduceParams<E>>; 2] {
        self.reducers
    }

    /// The kernel that ends the epilogue's reduction, if it has one.
    pub fn row_reducer(&self) -> Option<&'static Entry<RowsParams>> {
        Some(self.row_reducer).filter(|entry| entry.launch.threads > 0)
    }
}

impl<E: Epilogue> fmt::Debug for Kernels<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.list.iter().map(|kernel| kernel.entry.launch.name)).finish()
    }
}
