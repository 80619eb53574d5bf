//! A 2:4 sparse matrix, in memory of Falchion's own.

use crate::{
    Object,
    array::Array,
    errors::{Failure, Names, value_error, without_panics},
    place::Place,
    quantised::{when_ready, whole},
};
use falchion::{AnyElement, ElementType, SparseMatrix, tensor::Strided};
use pyo3::prelude::*;

#[pyclass(frozen, module = "falchion._native")]
pub(crate) struct Sparse {
    pub(crate) matrix: SparseMatrix<AnyElement>,
    element: ElementType,
    place: Place,
}

#[pymethods]
impl Sparse {
    /// Compresses `dense`, and waits for that. If it `prunes`, it drops the smaller half of each group.
    #[new]
    fn new(dense: &Object, prunes: bool, stream: Option<usize>, emulates: bool) -> PyResult<Self> {
        let check = |dense: &mut Array| match dense.strided.len() {
            2 => Ok(()),
            axes => Err(value_error!("`dense` has {axes} axes, and needs 2")),
        };
        when_ready((dense, "dense"), (stream, emulates), check, |device, dense| {
            // SAFETY: nothing is at work on the array.
            let view = unsafe { dense.view(device, whole(dense)) }?;
            let matrix = if prunes {
                SparseMatrix::prune_any(view)
            } else {
                SparseMatrix::compress_any(view)
            }?;
            Ok(Self { matrix, element: dense.element, place: dense.place })
        })
    }

    /// The bytes of the dense matrix, row by row.
    fn expand(&self, py: Python) -> PyResult<Vec<u8>> {
        let download = || -> Result<_, Failure> {
            let (dense, shape) = (self.matrix.expand_any()?, self.matrix.shape());
            let mut bytes = vec![0; shape.rows * shape.columns * (self.element.bits() / 8)];
            dense.read_bytes_at(0, &mut bytes)?;
            Ok(bytes)
        };
        without_panics(|| py.detach(download).map_err(|it| it.explained(Names::SPARSE)))
    }
}

impl Sparse {
    /// As an array with no bytes.
    pub(crate) fn described(&self, name: &'static str) -> Array {
        let Self { element, place, .. } = *self;
        let strided = Strided::dense(&[self.matrix.shape().rows, self.matrix.shape().columns]);
        Array { name, place, element, strided, bytes: 0..0, is_writable: false }
    }
}
