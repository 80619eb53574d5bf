//! A 2:4 sparse matrix, in memory of Falchion's own.

use crate::{
    Object,
    array::{Array, Loans},
    errors::{Failure, Names, value_error, without_panics},
    place::{self, Place},
};
use falchion::{AnyElement, ElementType, Layout, SparseMatrix, Stream, Strides, tensor::Strided};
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
        without_panics(|| {
            let mut loans = Loans::new(stream);
            let mut array = loans.borrow(dense, "dense")?;
            let place = place::common([(array.name, array.place)], emulates)?;
            let [rows, columns] = *array.strided else {
                return Err(value_error!("`dense` has {} axes, and needs 2", array.strided.len()));
            };
            let strides = Strides { batch: 0, row: rows.stride, column: columns.stride };
            let layout = Layout::strided((rows.extent, columns.extent), strides);
            let stream = loans.stream(place)?;
            let compress = || -> Result<_, Failure> {
                let device = place.device()?;
                // SAFETY: the array is live throughout, and the stream is its framework's.
                unsafe {
                    let _copy = place::upload(&device, &mut array)?;
                    Stream::from_raw(&device, place::handle(stream)).synchronize()?;
                    let view = array.view(&device, (0, layout))?;
                    Ok(if prunes {
                        SparseMatrix::prune_any(view)
                    } else {
                        SparseMatrix::compress_any(view)
                    }?)
                }
            };
            let matrix = dense.py().detach(compress).map_err(|it| it.explained(Names::SPARSE))?;
            Ok(Self { matrix, element: array.element, place })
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
