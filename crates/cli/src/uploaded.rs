//! An operand on the device, with its type and form erased.

use falchion::{DeviceError, Multiplicand, SparseElement, SparseMatrix};

pub(crate) trait Uploaded {
    /// As the A or B of a GEMM.
    fn multiplicand(&self) -> Result<Multiplicand<'_>, DeviceError>;
}

impl Uploaded for Multiplicand<'_> {
    fn multiplicand(&self) -> Result<Multiplicand<'_>, DeviceError> {
        Ok(*self)
    }
}

impl<T: SparseElement> Uploaded for SparseMatrix<T> {
    fn multiplicand(&self) -> Result<Multiplicand<'_>, DeviceError> {
        Ok(self.into())
    }
}
