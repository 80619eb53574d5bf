//! Complex conjugates, as views.

use crate::{matrix::Matrix, view::MatrixRef};

/// The complex conjugate of a view, to be the A or B of a GEMM. Nothing is copied, and real numbers stay as they are.
#[derive(Debug)]
pub struct ConjugateRef<'a, T>(MatrixRef<'a, T>);

impl<T> Clone for ConjugateRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for ConjugateRef<'_, T> {}

impl<'a, T> ConjugateRef<'a, T> {
    /// The transpose of each matrix.
    #[must_use]
    pub fn t(self) -> Self {
        Self(self.0.t())
    }

    /// The view that it is the conjugate of.
    pub fn conj(self) -> MatrixRef<'a, T> {
        self.0
    }
}

impl<'a, T> MatrixRef<'a, T> {
    /// Its complex conjugate.
    pub fn conj(self) -> ConjugateRef<'a, T> {
        ConjugateRef(self)
    }

    /// The conjugate transpose of each matrix.
    pub fn h(self) -> ConjugateRef<'a, T> {
        self.conj().t()
    }
}

impl<T> Matrix<T> {
    /// Its complex conjugate, to read.
    pub fn conj(&self) -> ConjugateRef<'_, T> {
        self.view().conj()
    }

    /// Its conjugate transpose, to read.
    pub fn h(&self) -> ConjugateRef<'_, T> {
        self.view().h()
    }
}
