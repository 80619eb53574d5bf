//! An operand that owns its device memory, with its type and form erased.

use falchion::{DeviceError, Multiplicand, SparseElement, SparseMatrix};

pub(crate) trait Uploaded {
    /// As the A or B of a GEMM.
    fn multiplicand(&self) -> Result<Multiplicand<'_>, DeviceError>;
}

impl<T: SparseElement> Uploaded for SparseMatrix<T> {
    fn multiplicand(&self) -> Result<Multiplicand<'_>, DeviceError> {
        Ok(self.into())
    }
}
