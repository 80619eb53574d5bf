//! Which rows are a sequence's queries, and which its keys.

use crate::indices::Indices;
use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, thread};
use falchion_tile::{BlockScan, Divisor};

/// Some rows of one matrix.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span {
    /// The matrix's step along the tensor's first axis.
    pub(crate) matrix: u32,
    pub(crate) first: u32,
    pub(crate) len: u32,
}

/// The queries of all sequences.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Queries {
    /// Of each matrix.
    pub(crate) rows: u32,
    pub(crate) sequences: u32,
    /// What [`ListSequences`] has written, if all the sequences are packed into one matrix.
    pub(crate) boundaries: GlobalPtr<u32>,
}

impl Queries {
    /// The sequence that has the tile of this `index` in a `matrix`, its queries, and the tile's index among its own. A tile
    /// has `tile_rows`, and a query is `each` of those.
    ///
    /// A packed sequence has a tile more than its rows need, or as many, so its first is known without a sum over the others.
    /// The rows before the first sequence, and after the last, come with a number that is no sequence's.
    ///
    /// # Safety
    /// The boundaries are written.
    #[inline(always)]
    pub(crate) unsafe fn find(
        &self,
        matrix: u32,
        index: u32,
        [tile_rows, each]: [u32; 2],
    ) -> (u32, Span, u32) {
        if self.boundaries.address() == 0 {
            return (matrix, Span { matrix, first: 0, len: self.rows }, index);
        }
        // SAFETY: there are three more boundaries than sequences.
        let boundary = |part: u32| unsafe { self.boundaries.add(part.into()).read() };
        let first_tile = |part| boundary(part) * each / tile_rows + part;
        let (mut part, mut end) = (0, self.sequences + 2);
        while end - part > 1 {
            let middle = part.midpoint(end);
            if first_tile(middle) <= index { part = middle } else { end = middle }
        }
        let span = Span { matrix, first: boundary(part), len: boundary(part + 1) - boundary(part) };
        (part.wrapping_sub(1), span, index - first_tile(part))
    }
}

/// The keys and values of all sequences.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Keys {
    /// Of each matrix, or of all the pages that a table's row can name.
    pub(crate) rows: u32,
    /// Whether all the sequences are in one matrix.
    pub(crate) is_packed: bool,
    /// The rows at which each starts and ends, if those are not the first and the last.
    pub(crate) starts: Indices,
    pub(crate) ends: Indices,
    /// The pages of each, if it has any.
    pub(crate) table: Indices,
    pub(crate) pages: u32,
    pub(crate) page_rows: Divisor,
}

impl Keys {
    /// # Safety
    /// There is such a `sequence`.
    #[inline(always)]
    pub(crate) unsafe fn of(&self, sequence: u32) -> Span {
        let row = |list: &Indices, otherwise| match list.is_given() {
            // SAFETY: a list has an item for each sequence.
            true => unsafe { list.clamped(sequence, self.rows) },
            false => otherwise,
        };
        let (first, end) = (row(&self.starts, 0), row(&self.ends, self.rows));
        Span {
            matrix: if self.is_packed { 0 } else { sequence },
            first,
            len: end.saturating_sub(first),
        }
    }

    /// Whether there is such a `key` in this `span`, and if so its matrix and its row. A number that is no page's has none.
    ///
    /// # Safety
    /// The span is one of its own.
    #[inline(always)]
    pub(crate) unsafe fn locate(&self, span: Span, key: u32) -> (bool, [u32; 2]) {
        if !self.table.is_given() || key >= span.len {
            return (key < span.len, [span.matrix, span.first.wrapping_add(key)]);
        }
        let (column, row) = self.page_rows.divide(key);
        // SAFETY: no span has more keys than its row of the table has room for.
        let page = unsafe { self.table.get(span.matrix, column) };
        (page.cast_unsigned() < self.pages.into(), [page as u32, row])
    }
}

/// Writes zero, then the running maximum of the sequences' offsets, and then the count of all rows. So each row has one
/// owner, whatever the offsets are. It is one block.
#[derive(Debug)]
pub struct ListSequences;

/// The parameters of [`ListSequences`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ListParams {
    pub(crate) offsets: Indices,
    pub(crate) queries: Queries,
}

impl Kernel for ListSequences {
    type Params = ListParams;
    type Shared = BlockScan<8>;

    const TARGET: Target = Target::Sm80;
    const THREADS: u32 = 256;

    #[inline(always)]
    unsafe fn run(params: Param<'_, ListParams>, scan: SharedPtr<BlockScan<8>>) {
        let (Queries { rows, sequences, boundaries }, mut most) = (params.queries, 0);
        for first in (0..sequences + 3).step_by(Self::THREADS as usize) {
            let index = first + thread::thread_idx_x();
            // SAFETY: there is an offset more than there are sequences, and each boundary has one thread.
            unsafe {
                let own =
                    if index <= sequences { params.offsets.clamped(index, rows) } else { rows };
                let (before, all) = BlockScan::before(scan, own, u32::max);
                if index < sequences + 3 {
                    boundaries.add(index.into()).write(before.max(most));
                }
                most = most.max(all);
            }
            thread::sync_threads();
        }
    }
}
