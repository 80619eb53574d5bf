//! Loading an operand by TMA.

use super::Row;
use crate::{params::Operand, sparse::Format};
use falchion_arch::{
    Param, SharedPtr,
    mbarrier::Mbarrier,
    sparse,
    tma::{self, TensorMap},
    wgmma::{Descriptor, Major},
};

/// An operand in global memory, and how many blocks receive each copy from it.
pub(super) struct Source<'a> {
    pub(super) map: Param<'a, TensorMap>,
    pub(super) operand: Operand,
    pub(super) blocks: u32,
}

impl Source<'_> {
    /// Starts loading one step of `count` indices of m or n, from `first` on.
    ///
    /// # Safety
    /// As for [`tma::multicast`].
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn load(
        &self,
        rows: SharedPtr<Row>,
        count: u32,
        [k, first, batch]: [u32; 3],
        full: SharedPtr<Mbarrier>,
    ) {
        let batch = self.matrix(batch);
        // SAFETY: the caller's promise.
        let copy = |rows: SharedPtr<Row>, at| unsafe {
            match self.blocks {
                1 => tma::load(rows, self.map, at, full),
                blocks => tma::multicast(rows, self.map, at, full, (1 << blocks) - 1),
            }
        };
        match self.operand.major {
            Major::K => copy(rows, [k, first, batch]),
            // A swizzled row holds only 64 elements, so this major takes a copy for each slab.
            Major::Mn => (0..count / Descriptor::SLAB_ROWS).for_each(|slab| {
                let offset = slab * Descriptor::SLAB_ROWS;
                copy(rows.byte_add(offset * Descriptor::ROW_BYTES), [first + offset, k, batch]);
            }),
        }
    }

    /// Starts loading one `step` of a tile of a sparse matrix, from row `first` on.
    ///
    /// # Safety
    /// As for [`tma::load`].
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn load_sparse<T>(
        &self,
        bands: SharedPtr<T>,
        format: Format,
        [step, first, batch]: [u32; 3],
        full: SharedPtr<Mbarrier>,
    ) {
        let at = [step * format.step_words(), first / sparse::ROWS, self.matrix(batch)];
        // SAFETY: the caller's promise.
        unsafe { tma::load(bands, self.map, at, full) };
    }

    #[inline(always)]
    fn matrix(&self, batch: u32) -> u32 {
        if self.operand.batch_stride == 0 { 0 } else { batch }
    }
}
