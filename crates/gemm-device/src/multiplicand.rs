//! A or B, whichever way it is stored.

use crate::{
    argument::Argument,
    error::{Error, Operand, Result},
};
use falchion_gemm_kernel::host::View;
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

impl<'a, T> From<MatrixRef<'a, T>> for Multiplicand<'a> {
    fn from(matrix: MatrixRef<'a, T>) -> Self {
        Self { argument: Argument::new(matrix), only_as: None }
    }
}

impl<'a, T> From<&'a Matrix<T>> for Multiplicand<'a> {
    fn from(matrix: &'a Matrix<T>) -> Self {
        matrix.view().into()
    }
}

impl<'a, T> From<&'a MatrixMut<'_, T>> for Multiplicand<'a> {
    fn from(matrix: &'a MatrixMut<'_, T>) -> Self {
        matrix.view().into()
    }
}

impl<'a, T> From<PackedRef<'a, T>> for Multiplicand<'a> {
    fn from(matrix: PackedRef<'a, T>) -> Self {
        let region = matrix.region();
        let view = View::dense(region.address(), matrix.layout(), matrix.element());
        Self::one_way(Argument { region, view }, matrix.is_transposed())
    }
}
