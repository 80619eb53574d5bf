//! The first round of a reduction: a term for each block of columns of each row of D.
//!
//! Each has a place of its own in the workspace, so no order in which tiles end changes any bit.

use super::patch::Patch;
use bytemuck::{bytes_of, bytes_of_mut, pod_read_unaligned};
use core::array::from_fn;
use falchion_arch::GlobalPtr;
use falchion_array::Shape;
use falchion_epilogue::{Epilogue, Position, Reduction, Term};
use falchion_numeric::rolled;
use falchion_tile::{RegisterTile, lane};

/// Whether `E` has a reduction.
pub(crate) const fn reduces<E: Epilogue>() -> bool {
    size_of::<Term<E>>() > 0
}

/// The terms in the workspace, by matrix, row of D, and block.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Terms {
    base: GlobalPtr<u8>,
    /// Of the kernel's output.
    extents: [u32; 2],
    is_transposed: bool,
    pub(crate) per_row: u32,
}

impl Terms {
    /// At this `address`, for an output that has this `shape` in the kernel's orientation.
    pub(crate) fn new(address: u64, shape: Shape, is_transposed: bool) -> Self {
        let extents @ [rows, columns] = [shape.rows, shape.columns].map(|it| it as u32);
        // A block is what one warp holds of a row of D.
        let per_row = match is_transposed {
            true => rows.div_ceil(RegisterTile::ROWS),
            false => columns.div_ceil(RegisterTile::COLUMNS),
        };
        Self { base: GlobalPtr::new(address), extents, is_transposed, per_row }
    }

    #[inline(always)]
    fn is_inside(&self, at: Position) -> bool {
        at.row < self.extents[0] && at.column < self.extents[1]
    }

    /// Stores the `term` of the block that starts `at` this position of the kernel's output, unless
    /// that is outside.
    ///
    /// # Safety
    /// The workspace is live, and no other thread has this block.
    #[inline(always)]
    unsafe fn store<R: Reduction>(&self, at: Position, term: R) {
        let (rows, row, block) = match self.is_transposed {
            true => (self.extents[1], at.column, at.row / RegisterTile::ROWS),
            false => (self.extents[0], at.row, at.column / RegisterTile::COLUMNS),
        };
        let index = u64::from(at.batch * rows + row) * u64::from(self.per_row) + u64::from(block);
        if self.is_inside(at) {
            // SAFETY: the workspace has a term for each block inside, and below 2³¹ rows in all.
            unsafe { write_term(self.base.cast().add(index), term) };
        }
    }

    /// Combines and stores the `terms` of the register tile at `origin`.
    ///
    /// # Safety
    /// The whole warp calls it, the tile is its alone, and the workspace is live.
    #[inline(always)]
    pub(super) unsafe fn fold_tile<R: Reduction>(&self, origin: Position, terms: RegisterTile<R>) {
        let lane = lane();
        let at = |index| {
            let (row, column) = RegisterTile::position(lane, index);
            origin.moved(row, column)
        };
        let inside = RegisterTile(from_fn(|index| {
            if self.is_inside(at(index)) { terms.0[index] } else { R::IDENTITY }
        }));
        // SAFETY: of the lanes that have a block's total, only the one with its first element stores.
        unsafe {
            if self.is_transposed {
                let totals = inside.reduce_columns(R::combine);
                if lane < 4 {
                    (0..8).for_each(|i| self.store(at(i / 2 * 4 + i % 2), totals[i / 2][i % 2]));
                }
            } else {
                let totals = inside.reduce_rows(R::combine);
                if lane.is_multiple_of(4) {
                    (0..2).for_each(|i| self.store(at(2 * i), totals[i]));
                }
            }
        }
    }
}

/// Leaves the `term` of one output of a `patch` where its sum was.
///
/// # Safety
/// No other thread reads or writes that place until a barrier.
#[inline(always)]
pub(super) unsafe fn stage_term<S: Copy, R: Reduction>(
    patch: &Patch<S>,
    row: u32,
    column: u32,
    term: R,
) {
    for (index, &word) in (0..).zip(&words(term)[..size_of::<R>() / 4]) {
        // SAFETY: the place is this thread's, in both stagings.
        unsafe { patch.term_word(row, column, index).write(word) };
    }
}

/// Combines and stores the terms that are [staged](stage_term) in `patch`. They go back to register
/// tiles, so that the order, and so the bits, are those of the TMA path.
///
/// # Safety
/// One whole warp calls it, after a barrier that follows the staging of every term inside.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(crate) unsafe fn fold_patch<S: Copy, R: Reduction>(terms: &Terms, patch: &Patch<S>) {
    for part in 0..rolled(patch.width / RegisterTile::COLUMNS) {
        let (first, lane) = (part * RegisterTile::COLUMNS, lane());
        let term = |index| {
            let (row, column) = RegisterTile::position(lane, index);
            if !terms.is_inside(patch.origin.moved(row, first + column)) {
                return R::IDENTITY;
            }
            // SAFETY: the term of every position inside is staged.
            let word = |index| unsafe { patch.term_word(row, first + column, index).read() };
            from_words([word(0), if size_of::<R>() > 4 { word(1) } else { 0 }])
        };
        // SAFETY: the patch, and so this part of it, is the warp's alone.
        unsafe { terms.fold_tile(patch.origin.moved(0, first), RegisterTile(from_fn(term))) };
    }
}

/// # Safety
/// The term is written, and is aligned to its size.
#[inline(always)]
pub(crate) unsafe fn read_term<R: Reduction>(at: GlobalPtr<R>) -> R {
    // SAFETY: either way it reads the term's own bytes.
    from_words(unsafe { if size_of::<R>() > 4 { at.cast().read() } else { [at.cast().read(), 0] } })
}

/// # Safety
/// The place is this thread's alone, and is aligned to the term's size.
#[inline(always)]
pub(crate) unsafe fn write_term<R: Reduction>(at: GlobalPtr<R>, term: R) {
    let words = words(term);
    // SAFETY: either way it writes the term's own bytes.
    unsafe { if size_of::<R>() > 4 { at.cast().write(words) } else { at.cast().write(words[0]) } }
}

#[inline(always)]
fn words<R: Reduction>(term: R) -> [u32; 2] {
    let mut words = [0; 2];
    bytes_of_mut(&mut words)[..size_of::<R>()].copy_from_slice(bytes_of(&term));
    words
}

#[inline(always)]
fn from_words<R: Reduction>(words: [u32; 2]) -> R {
    pod_read_unaligned(&bytes_of(&words)[..size_of::<R>()])
}
