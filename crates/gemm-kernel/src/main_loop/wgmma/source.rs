//! Loading an operand by TMA.

use super::Row;
use crate::{
    params::{Maps, Operand},
    sparse::Format,
};
use falchion_arch::{
    Param, SharedPtr, field,
    mbarrier::Mbarrier,
    sparse,
    tma::{self, TensorMap},
    wgmma::{Descriptor, Major},
};

/// An operand in global memory.
pub(super) struct Source<'a> {
    maps: Param<'a, Maps>,
    major: Major,
    is_broadcast: bool,
    /// Its m or n.
    extent: u32,
    /// The indices of those that this block loads.
    count: u32,
    /// How many blocks receive each copy.
    blocks: u32,
}

/// What one block loads of an operand in each step of a tile.
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// The first index of m or n, and the matrix.
    first: u32,
    matrix: u32,
    /// The rows of the stage that it fills.
    rows: u32,
    /// The same, with the shares of the whole cluster.
    pub(super) bytes: u32,
}

impl<'a> Source<'a> {
    #[inline(always)]
    pub(super) fn new(
        maps: Param<'a, Maps>,
        operand: Operand,
        takes_either_major: bool,
        count: u32,
        blocks: u32,
    ) -> Self {
        let major = if takes_either_major { operand.major } else { Major::K };
        let (is_broadcast, extent) = (operand.batch_stride == 0, operand.extents[0]);
        Self { maps, major, is_broadcast, extent, count, blocks }
    }

    /// The share of the block of this `rank`, of a tile that starts at this `first` index of m or n
    /// in this matrix of the `batch`. One that `is_trimmed` leaves out the rows past the edge.
    #[inline(always)]
    pub(super) fn share(&self, [first, batch]: [u32; 2], rank: u32, is_trimmed: bool) -> Share {
        let whole = self.count * self.blocks;
        let inside = self.extent.saturating_sub(first).min(whole);
        let all = match self.major {
            _ if !is_trimmed => whole,
            Major::K => inside,
            Major::Mn => inside.next_multiple_of(Descriptor::SLAB_ROWS),
        };
        Share {
            first: first + rank * self.count,
            matrix: if self.is_broadcast { 0 } else { batch },
            rows: all.saturating_sub(rank * self.count).min(self.count),
            bytes: all * Descriptor::ROW_BYTES,
        }
    }

    /// Starts fetching each map that a first step may use, since finding out which would take longer.
    /// `Problem::prepare` encodes those under the same conditions.
    #[inline(always)]
    pub(super) fn prefetch_maps(&self, may_be_trimmed: bool) {
        let has_edge = may_be_trimmed && self.major == Major::K;
        if !has_edge || self.extent >= self.count {
            tma::prefetch_map(field!(self.maps, Maps, whole));
        }
        if has_edge && !self.extent.is_multiple_of(self.count) {
            tma::prefetch_map(field!(self.maps, Maps, edge));
        }
    }

    /// Whether each step of `share` takes exactly one copy.
    #[inline(always)]
    pub(super) fn is_one_copy(&self, share: Share) -> bool {
        self.major == Major::K && share.rows > 0
    }

    /// Starts loading a `share` of the step that starts at `k`.
    ///
    /// # Safety
    /// As for [`tma::multicast`]; and if it `IS_ONE_COPY`, [so it is](Self::is_one_copy).
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn load<const IS_ONE_COPY: bool>(
        &self,
        rows: SharedPtr<Row>,
        (share, k): (Share, u32),
        full: SharedPtr<Mbarrier>,
    ) {
        let copy = |row: u32, at| {
            let (rows, map) = (rows.byte_add(row * Descriptor::ROW_BYTES), self.map(share));
            // SAFETY: the caller's promise.
            unsafe {
                match self.blocks {
                    _ if !IS_ONE_COPY && row >= share.rows => (),
                    1 => tma::load(rows, map, at, full),
                    blocks => tma::multicast(rows, map, at, full, (1 << blocks) - 1),
                }
            }
        };
        match if IS_ONE_COPY { Major::K } else { self.major } {
            Major::K => copy(0, [k, share.first, share.matrix]),
            // A swizzled row holds only 64 elements, so this major takes a copy for each slab.
            Major::Mn => (0..self.count / Descriptor::SLAB_ROWS).for_each(|slab| {
                let offset = slab * Descriptor::SLAB_ROWS;
                copy(offset, [share.first + offset, k, share.matrix]);
            }),
        }
    }

    /// Starts loading a whole `share` of one `step` of a sparse matrix.
    ///
    /// # Safety
    /// As for [`tma::load`].
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn load_sparse<T>(
        &self,
        bands: SharedPtr<T>,
        format: Format,
        (share, step): (Share, u32),
        full: SharedPtr<Mbarrier>,
    ) {
        let at = [step * format.step_words(), share.first / sparse::ROWS, share.matrix];
        // SAFETY: the caller's promise.
        unsafe { tma::load(bands, self.map(share), at, full) };
    }

    #[inline(always)]
    fn map(&self, share: Share) -> Param<'a, TensorMap> {
        match self.major == Major::K && share.rows < self.count {
            true => field!(self.maps, Maps, edge),
            false => field!(self.maps, Maps, whole),
        }
    }
}
