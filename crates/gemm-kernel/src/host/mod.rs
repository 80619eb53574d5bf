//! The host's half of each kernel: from matrices to parameters.

mod ahead;
mod bit_counts;
mod gemm;
mod rehearsal;
mod repack;
mod sharing;
mod sparse;
mod traffic;
mod view;

pub use bit_counts::{Counting, MAX_COUNT_BYTES};
pub use gemm::{Arrangement, Call, MAX_EXTENT, MAX_TILES, Problem, stored_types};
pub use rehearsal::Rehearsal;
pub use repack::{MAX_REPACKED_BYTES, Repacking};
pub use sharing::{Load, Sharing};
pub use sparse::{Bands, MAX_SPARSE_BYTES, MAX_SPARSE_COLUMNS};
pub use traffic::{Reading, Writing};
pub use view::View;

use crate::{Description, GemmKernel, MainLoop, Params, Persistent, writer::EpilogueOf};
use core::fmt;
use falchion_arch::{Entry, Modules};
use falchion_epilogue::{Epilogue, Values};

/// A GEMM kernel with epilogue `E`.
pub struct GemmEntry<E: Epilogue> {
    entry: Entry<Params<E>>,
    description: Description,
}

impl<E: Epilogue> GemmEntry<E> {
    /// The kernel with main loop `M`, whose entry point among `modules` has this `name`.
    pub const fn new<M: MainLoop>(name: &'static str, modules: Modules) -> Self
    where
        E: EpilogueOf<M::Sum>,
    {
        const {
            let (sums, outputs) = (E::Sums::LEN, E::Outputs::LEN);
            assert!(matches!(sums, 1 | 2 | 4 | 8), "an output is made from 1, 2, 4 or 8 sums");
            assert!(1 <= outputs && outputs <= 4, "an epilogue has 1 to 4 outputs");
            assert!(E::Inputs::LEN <= 6, "an epilogue has at most 6 inputs");
            assert!(size_of::<E>() <= 1024, "an epilogue's own parameters have at most 1024 bytes");
        }
        let entry = Entry::new::<GemmKernel<M, Persistent, E>>(name, modules);
        Self { entry, description: M::DESCRIPTION }
    }

    /// What to load and launch.
    pub fn entry(&self) -> &Entry<Params<E>> {
        &self.entry
    }

    /// Its type and tiling.
    pub fn description(&self) -> &Description {
        &self.description
    }
}

/// The kernels that [`gemm_kernels!`](crate::gemm_kernels) has made for epilogue `E`.
pub struct Kernels<E: Epilogue> {
    list: &'static [GemmEntry<E>],
    reducers: &'static [Entry<Params<E>>; 2],
}

impl<E: Epilogue> Kernels<E> {
    /// # Safety
    /// The PTX of each entry is what `falchion-build` made of some kernel.
    #[doc(hidden)]
    pub const unsafe fn new(
        list: &'static [GemmEntry<E>],
        reducers: &'static [Entry<Params<E>>; 2],
    ) -> Self {
        Self { list, reducers }
    }

    #[doc(hidden)]
    pub fn list(&self) -> &'static [GemmEntry<E>] {
        self.list
    }

    /// The kernels that finish cut tiles: for Hopper and later, and for any GPU.
    #[doc(hidden)]
    pub fn reducers(&self) -> &'static [Entry<Params<E>>; 2] {
        self.reducers
    }
}

impl<E: Epilogue> fmt::Debug for Kernels<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.list.iter().map(|kernel| kernel.entry.launch.name)).finish()
    }
}
