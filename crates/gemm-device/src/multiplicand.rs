//! A or B, whichever way it is stored.

use crate::{
    argument::Argument,
    error::{Error, Operand, Result},
};
use falchion_array::Shape;
use falchion_gemm_kernel::host::{Storage, View};
use falchion_runtime::{ConjugateRef, Matrix, MatrixMut, MatrixRef, PackedRef, Region};

/// The A or B of a [`Gemm`](crate::Gemm): a dense, packed, sparse, quantised or block-scaled matrix, or a view of one.
#[derive(Clone, Copy, Debug)]
pub struct Multiplicand<'a> {
    argument: Argument<'a>,
    /// The operand that it can be, if it is packed, sparse or quantised along only that one's k.
    only_as: Option<Operand>,
    /// Its k, if its view may have padding too.
    columns: Option<u32>,
    /// If it is block-scaled.
    scales: Option<Argument<'a>>,
    is_conjugated: bool,
}

impl<'a> Multiplicand<'a> {
    pub(crate) fn dense(argument: Argument<'a>) -> Self {
        Self { argument, only_as: None, columns: None, scales: None, is_conjugated: false }
    }

    /// One that is packed, sparse or quantised along its rows, unless it `is_transposed`.
    pub(crate) fn one_way(argument: Argument<'a>, is_transposed: bool) -> Self {
        let only_as = Some(if is_transposed { Operand::B } else { Operand::A });
        Self { argument, only_as, columns: None, scales: None, is_conjugated: false }
    }

    /// Its complex conjugate. Real numbers stay as they are.
    #[must_use]
    pub fn conj(self) -> Self {
        Self {
            is_conjugated: !self.is_conjugated && self.argument.view.element.is_complex(),
            ..self
        }
    }

    pub(crate) fn is_conjugated(&self) -> bool {
        self.is_conjugated
    }

    pub(crate) fn with_columns(self, columns: usize) -> Self {
        Self { columns: Some(columns as u32), ..self }
    }

    pub(crate) fn with_scales(self, scales: Argument<'a>) -> Self {
        Self { scales: Some(scales), ..self }
    }

    pub(crate) fn scales(&self) -> Option<&Argument<'a>> {
        self.scales.as_ref()
    }

    /// All its memory.
    pub(crate) fn regions(&self) -> impl Iterator<Item = Region<'a>> {
        [self.argument.region].into_iter().chain(self.scales().map(|it| it.region))
    }

    /// As the caller sees it.
    pub(crate) fn shape(&self) -> Shape {
        let shape = self.argument.view.layout.shape();
        match (self.columns, self.only_as) {
            (None, _) => shape,
            (Some(k), Some(Operand::B)) => Shape { rows: k as usize, ..shape },
            (Some(k), _) => Shape { columns: k as usize, ..shape },
        }
    }

    pub(crate) fn argument(&self) -> Argument<'a> {
        self.argument
    }

    /// Checks that it can be this `operand`.
    pub(crate) fn check_as(&self, operand: Operand) -> Result<()> {
        match self.argument.view.storage {
            _ if self.only_as.is_none_or(|it| it == operand) => Ok(()),
            Storage::Sparse => Err(Error::NotSparseAlongK { operand }),
            Storage::Quantised(_) => Err(Error::NotQuantisedAlongK { operand }),
            _ => Err(Error::NotPackedAlongK { operand }),
        }
    }
}

impl<'a, T> From<MatrixRef<'a, T>> for Multiplicand<'a> {
    fn from(matrix: MatrixRef<'a, T>) -> Self {
        Self::dense(Argument::new(matrix))
    }
}

impl<'a, T> From<ConjugateRef<'a, T>> for Multiplicand<'a> {
    fn from(matrix: ConjugateRef<'a, T>) -> Self {
        Self::from(matrix.conj()).conj()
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
        Self::one_way(Argument::of(region, view), matrix.is_transposed())
    }
}
