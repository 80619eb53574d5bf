//! Sums that are staged in shared memory, and ready for the epilogue.

use crate::accumulator::{PATCH_ROWS, Staging};
use falchion_arch::SharedPtr;
use falchion_epilogue::{Epilogue, Position, SumOf, Sums, Term};

/// How many patches' worth of staging a warp needs for epilogue `E`. The second holds neighbours, or
/// what does not fit the first of a reduction's terms.
pub(crate) const fn patches_per_warp<E: Epilogue>() -> u32 {
    if E::Sums::NEIGHBOUR > 0 || size_of::<Term<E>>() > size_of::<SumOf<E>>() { 2 } else { 1 }
}

/// How many rows and columns of a kernel's sums make one output. They are neighbours in a row of D.
#[inline(always)]
pub(crate) const fn spans<E: Epilogue>(is_transposed: bool) -> [u32; 2] {
    let span = E::Sums::COLUMNS as u32;
    if is_transposed { [span, 1] } else { [1, span] }
}

/// The output that the sum `at` this position goes into.
#[inline(always)]
pub(crate) fn output_of<E: Epilogue>(at: Position, is_transposed: bool) -> Position {
    let [down, across] = spans::<E>(is_transposed).map(u32::trailing_zeros);
    Position::new(at.batch, at.row >> down, at.column >> across)
}

/// A patch of sums.
#[derive(Clone, Copy)]
pub(crate) struct Patch<S> {
    pub(crate) staging: Staging<S>,
    /// The second of the [`patches_per_warp`]. It has the patch in which the neighbours lie.
    pub(crate) second: Staging<S>,
    /// Its first output.
    pub(crate) origin: Position,
    /// How many of its columns of sums are its tile's.
    pub(crate) width: u32,
}

impl<S: Copy> Patch<S> {
    /// The bits in which the row and the column of a sum differ from those of its neighbour.
    #[inline(always)]
    pub(crate) fn neighbour_masks<E: Epilogue>(is_transposed: bool) -> [u32; 2] {
        if is_transposed { [E::Sums::NEIGHBOUR, 0] } else { [0, E::Sums::NEIGHBOUR] }
    }

    /// The neighbour of the sum at this `row` and `column`.
    #[inline(always)]
    pub(super) fn neighbour(
        &self,
        [down, across]: [u32; 2],
        row: u32,
        column: u32,
    ) -> SharedPtr<S> {
        self.second.at((row ^ down) % PATCH_ROWS, (column ^ across) % self.second.columns)
    }

    /// Where one `word` of the term of an output goes, once its sum has been read.
    #[inline(always)]
    pub(super) fn term_word(&self, row: u32, column: u32, word: u32) -> SharedPtr<u32> {
        match word {
            1 if size_of::<S>() == 4 => self.second.at(row, column).cast(),
            _ => self.staging.at(row, column).byte_add(4 * word).cast(),
        }
    }
}
