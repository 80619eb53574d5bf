//! Where an element is.

/// Where an output element is, as the caller sees D, whatever its layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// The matrix in the batch.
    pub batch: u32,
    /// The row.
    pub row: u32,
    /// The column.
    pub column: u32,
}

impl Position {
    /// This row and column of this matrix.
    #[inline(always)]
    pub const fn new(batch: u32, row: u32, column: u32) -> Self {
        Self { batch, row, column }
    }

    /// The position that is this many `rows` and `columns` further on in the same matrix.
    #[inline(always)]
    #[must_use]
    pub const fn moved(self, rows: u32, columns: u32) -> Self {
        Self::new(self.batch, self.row + rows, self.column + columns)
    }
}
