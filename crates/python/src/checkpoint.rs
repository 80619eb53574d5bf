//! The tensors of a checkpoint.

use crate::{
    Object,
    array::element_named,
    errors::{type_error, value_error, without_panics},
    quantised::{Downloaded, Layout, when_ready},
};
use falchion::{ElementType, Number, bf16, half_t};
use falchion_formats::{Error, Tensor, WeightError};
use pyo3::prelude::*;
use std::{error::Error as _, iter::successors, path::PathBuf};

#[pyclass(frozen, module = "falchion._native")]
pub(crate) struct Checkpoint {
    checkpoint: falchion_formats::Checkpoint,
    path: PathBuf,
}

/// With all its causes.
fn unreadable(what: impl std::fmt::Display, error: &Error) -> PyErr {
    let causes = successors(error.source(), |&it| it.source());
    let message =
        causes.fold(format!("cannot read {what}: {error}"), |all, it| format!("{all}: {it}"));
    match error {
        Error::Io(cause) => std::io::Error::new(cause.kind(), message).into(),
        Error::NoSuchTensor { .. } => pyo3::exceptions::PyLookupError::new_err(message),
        _ => value_error!("{message}"),
    }
}

impl Checkpoint {
    fn refusal(&self, name: &str, error: &Error) -> PyErr {
        unreadable(format_args!("{}:{name}", self.path.display()), error)
    }

    fn tensor(&self, name: &str) -> PyResult<Tensor> {
        self.checkpoint.tensor(name).map_err(|it| self.refusal(name, &it))
    }
}

fn bytes_of<T: Number>(tensor: &Tensor) -> Result<Vec<u8>, Error> {
    Ok(bytemuck::cast_slice(&tensor.read::<T>()?).into())
}

#[pymethods]
impl Checkpoint {
    #[new]
    fn new(path: PathBuf) -> PyResult<Self> {
        let opened = without_panics(|| Ok(falchion_formats::Checkpoint::open(&path)))?;
        Ok(Self { checkpoint: opened.map_err(|it| unreadable(path.display(), &it))?, path })
    }

    fn names(&self) -> &[String] {
        self.checkpoint.names()
    }

    /// The shape of a tensor's values, and whether a kernel takes its codes.
    fn describe(&self, name: &str) -> PyResult<(Vec<usize>, bool)> {
        let tensor = without_panics(|| self.tensor(name))?;
        Ok((
            tensor.shape().into(),
            tensor.has_quantised_kernel() && matches!(tensor.shape().len(), 2 | 3),
        ))
    }

    /// The bytes of its values, row by row, as this type of `element`.
    fn read(&self, py: Python, name: &str, element: &str) -> PyResult<Vec<u8>> {
        let read = match element_named(element)? {
            ElementType::F16 => bytes_of::<half_t>,
            ElementType::Bf16 => bytes_of::<bf16>,
            ElementType::F32 => bytes_of::<f32>,
            ElementType::F64 => bytes_of::<f64>,
            ElementType::S64 => bytes_of::<i64>,
            other => return Err(type_error!("`{name}` cannot be read as {other}")),
        };
        without_panics(|| {
            py.detach(|| read(&self.tensor(name)?).map_err(|it| self.refusal(name, &it)))
        })
    }

    /// Has the device of an array that it is `like` prepare its codes.
    fn prepare(
        &self,
        name: &str,
        like: &Object,
        stream: Option<usize>,
        emulates: bool,
    ) -> PyResult<Downloaded> {
        when_ready(
            (like, "like"),
            (stream, emulates),
            |_| Ok(()),
            |device, _| {
                let tensor = self.tensor(name)?;
                match tensor.upload_quantised(device) {
                    Ok(matrix) => Ok(Layout::download(matrix, tensor.shape())?),
                    Err(WeightError::File(error)) => Err(self.refusal(name, &error).into()),
                    Err(WeightError::Device(error)) => Err(error.into()),
                    Err(other) => Err(value_error!("cannot read {name}: {other}").into()),
                }
            },
        )
    }
}
