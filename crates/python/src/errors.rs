//! The library's errors as Python's exceptions, with the names that the caller gave its arguments.

use falchion::{DeviceError, Error, ErrorKind};
use pyo3::{
    PyErr, PyResult,
    exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError},
};
use std::panic::{AssertUnwindSafe, catch_unwind};

macro_rules! value_error {
    ($($format:tt)*) => { pyo3::exceptions::PyValueError::new_err(format!($($format)*)) };
}
macro_rules! type_error {
    ($($format:tt)*) => { pyo3::exceptions::PyTypeError::new_err(format!($($format)*)) };
}
pub(crate) use {type_error, value_error};

/// What a function calls A, B and C.
#[derive(Clone, Copy)]
pub(crate) struct Names {
    pub(crate) a: &'static str,
    pub(crate) b: &'static str,
    pub(crate) c: &'static str,
}

impl Names {
    pub(crate) const MATMUL: Self = Self { a: "a", b: "b", c: "c" };
    pub(crate) const LINEAR: Self = Self { a: "x", b: "weight", c: "residual" };
    pub(crate) const SPARSE: Self = Self { a: "dense", ..Self::MATMUL };

    fn reworded(self, message: &str) -> String {
        let word = |word: &str| {
            let (letters, rest) = word.split_at(word.trim_end_matches([',', ':', ';']).len());
            let name = match letters {
                "A" => self.a,
                "B" => self.b,
                "C" => self.c,
                "D" => "out",
                "alpha" | "beta" | "bias" | "gate" => letters,
                _ => return word.replace("Gemm::", ""),
            };
            format!("`{name}`{rest}")
        };
        let message = message
            .replace("the bias", "bias")
            .replace("the gate", "gate")
            .replace("the matrix", "A")
            .replace("`new[", "`appending[")
            .replace("`frequencies`", "`rotary`");
        Vec::from_iter(message.split(' ').map(word)).join(" ")
    }
}

/// What may go wrong while the interpreter runs other threads.
pub(crate) enum Failure {
    Refused(Error),
    Raised(PyErr),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<DeviceError> for Failure {
    fn from(error: DeviceError) -> Self {
        Self::Refused(error.into())
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Raised(error)
    }
}

impl Failure {
    pub(crate) fn explained(self, names: Names) -> PyErr {
        let error = match self {
            Self::Raised(error) => return error,
            Self::Refused(error) => error,
        };
        let message = names.reworded(&error.to_string());
        match error {
            Error::UnsupportedType { element, available, .. } => {
                let available = Vec::from_iter(available.iter().map(|it| it.name())).join(", ");
                type_error!(
                    "`{}` and `{}` are {element}, and kernels multiply {available}",
                    names.a,
                    names.b
                )
            }
            Error::NotWithGate { option: "accumulate", .. } => {
                value_error!("`{}` cannot be `out` beside a `gate`", names.c)
            }
            // Its shapes are those of a launch, which may have transposed or folded the caller's.
            Error::WrongBlockScales { operand, .. } => value_error!(
                "{} needs a scale for each 128 along the axis that is summed, and along the other for each or for each 128",
                names.reworded(&operand.to_string())
            ),
            Error::NoSplits => value_error!("`split_k`: {message}"),
            Error::UnknownKernel { .. } => value_error!("`kernel`: {message}"),
            Error::UnsupportedOpClass { .. } => value_error!("`op_class`: {message}"),
            Error::NotBatchInvariant { .. } => value_error!("`batch_invariant`: {message}"),
            // No argument is at fault.
            Error::Device(DeviceError::Capturing { .. }) => PyRuntimeError::new_err(message),
            // Of what no kernel computes, these are not for their types.
            Error::UnsupportedWidth { .. }
            | Error::SparseWithGate
            | Error::BothSparse
            | Error::SparseByPacked
            | Error::BlockScaledDWithGate => PyValueError::new_err(message),
            _ => match error.kind() {
                ErrorKind::WrongArgument | ErrorKind::TooLarge => PyValueError::new_err(message),
                ErrorKind::WrongType | ErrorKind::Unsupported => PyTypeError::new_err(message),
                ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
                _ => PyRuntimeError::new_err(message),
            },
        }
    }
}

/// PyO3 would raise a panic as an exception that `except Exception` does not catch.
pub(crate) fn without_panics<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(PyRuntimeError::new_err("Falchion has a bug, whose details are on standard error"))
    })
}
