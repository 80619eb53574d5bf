//! A or B, whichever way it is stored.

use crate::{Error, Operand, SparseMatrix, SparseRef, arguments::Argument, error::Result};
use falchion_gemm_kernel::{SparseElement, host::View};
use falchion_numeric::{Element, SubByte};
use falchion_runtime::{Matrix, MatrixMut, MatrixRef, PackedRef};

/// The A or B of a [`Gemm`](crate::Gemm): a dense, packed or sparse matrix, or a view of one.
#[derive(Clone, Copy, Debug)]
pub struct Multiplicand<'a> {
    argument: Argument<'a>,
    /// The operand that it can be, if it is packed or sparse along only that one's k.
    only_as: Option<Operand>,
}

impl<'a> Multiplicand<'a> {
    /// One that is packed or sparse along its rows, unless it `is_transposed`.
    pub(crate) fn one_way(argument: Argument<'a>, is_transposed: bool) -> Self {
        Self { argument, only_as: Some(if is_transposed { Operand::B } else { Operand::A }) }
    }

    pub(crate) fn argument(&self) -> Argument<'a> {
        self.argument
    }

    /// Checks that it can be this `operand`.
    pub(crate) fn check_as(&self, operand: Operand) -> Result<()> {
        match self.only_as {
            Some(other) if other != operand && self.argument.view.is_sparse => {
                Err(Error::NotSparseAlongK { operand })
            }
            Some(other) if other != operand => Err(Error::NotPackedAlongK { operand }),
            _ => Ok(()),
        }
    }
}

impl<'a, T: Element> From<MatrixRef<'a, T>> for Multiplicand<'a> {
    fn from(matrix: MatrixRef<'a, T>) -> Self {
        Self { argument: Argument::new(matrix), only_as: None }
    }
}

impl<'a, T: Element> From<&'a Matrix<T>> for Multiplicand<'a> {
    fn from(matrix: &'a Matrix<T>) -> Self {
        matrix.view().into()
    }
}

impl<'a, T: Element> From<&'a MatrixMut<'_, T>> for Multiplicand<'a> {
    fn from(matrix: &'a MatrixMut<'_, T>) -> Self {
        matrix.view().into()
    }
}

impl<'a, T: SubByte> From<PackedRef<'a, T>> for Multiplicand<'a> {
    fn from(matrix: PackedRef<'a, T>) -> Self {
        let (device, address, layout, home, is_transposed) = matrix.parts();
        Self::one_way(
            Argument { device, view: View::dense(address, layout, T::TYPE), home },
            is_transposed,
        )
    }
}

impl<'a, T: SparseElement> From<SparseRef<'a, T>> for Multiplicand<'a> {
    fn from(matrix: SparseRef<'a, T>) -> Self {
        matrix.multiplicand()
    }
}

impl<'a, T: SparseElement> From<&'a SparseMatrix<T>> for Multiplicand<'a> {
    fn from(matrix: &'a SparseMatrix<T>) -> Self {
        matrix.view().into()
    }
}
