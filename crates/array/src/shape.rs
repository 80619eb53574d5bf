//! The extents of a batch of matrices.

use core::fmt;

/// The extents of a batch of matrices, made from `(rows, columns)` or `(batch, rows, columns)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// How many matrices there are.
    pub batch: usize,
    /// The rows of each matrix.
    pub rows: usize,
    /// The columns of each matrix.
    pub columns: usize,
}

impl Shape {
    /// Whether any extent is zero.
    pub const fn is_empty(self) -> bool {
        self.batch == 0 || self.rows == 0 || self.columns == 0
    }

    /// The number of elements, or `None` if that overflows.
    pub fn elements(self) -> Option<usize> {
        if self.is_empty() {
            return Some(0);
        }
        self.batch.checked_mul(self.rows)?.checked_mul(self.columns)
    }

    /// The shape with rows and columns exchanged.
    #[must_use]
    pub const fn transposed(self) -> Self {
        Self { batch: self.batch, rows: self.columns, columns: self.rows }
    }
}

impl From<(usize, usize)> for Shape {
    fn from((rows, columns): (usize, usize)) -> Self {
        Self { batch: 1, rows, columns }
    }
}

impl From<(usize, usize, usize)> for Shape {
    fn from((batch, rows, columns): (usize, usize, usize)) -> Self {
        Self { batch, rows, columns }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.batch != 1 {
            write!(f, "{}x", self.batch)?;
        }
        write!(f, "{}x{}", self.rows, self.columns)
    }
}
