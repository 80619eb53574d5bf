//! Why a GEMM was refused.

use falchion_arch::{Capability, Target};
use falchion_array::Shape;
use falchion_numeric::ElementType;
use falchion_runtime::DeviceError;
use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// One of the matrices in D = alpha·A·B + beta·C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Operand {
    A,
    B,
    C,
    D,
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Why a GEMM was refused, or failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("A is {a} and B is {b}: A needs as many columns as B has rows")]
    InnerExtents { a: Shape, b: Shape },
    #[error("{operand} is {found}, and A·B is {needed}")]
    WrongShape { operand: Operand, found: Shape, needed: Shape },
    #[error("{operand} is a batch of {found}, and D of {needed}: it needs as many, or just one")]
    WrongBatch { operand: Operand, found: usize, needed: usize },
    #[error("{operand} is {found}, and no extent may be above {limit}")]
    ExtentTooLarge { operand: Operand, found: Shape, limit: usize },
    #[error("D is {found}, which is more tiles than the {limit} of one launch: split the batch")]
    TooManyTiles { found: Shape, limit: u64 },
    #[error(
        "{operand} is not aligned to 16 bytes, and its aligned copy would be above {limit} bytes: \
         align its address and strides, or split it"
    )]
    TooLargeToAlign { operand: Operand, limit: usize },
    #[error("{operand} is on another device than D")]
    WrongDevice { operand: Operand },
    #[error("beta is {beta}, and there is no C for it to scale")]
    MissingC { beta: f64 },
    #[error("{name} is {value:e}, which is outside the range of {needed}")]
    ScalarOutOfRange { name: &'static str, value: f64, needed: ElementType },
    #[error("no kernel multiplies {a} by {b}; A and B may both be {}", list(available))]
    UnsupportedTypes { a: ElementType, b: ElementType, available: Vec<ElementType> },
    #[error(
        "no {element} kernel runs on compute capability {found}; they are built for {}",
        list(needed)
    )]
    UnsupportedArchitecture { element: ElementType, found: Capability, needed: Vec<Target> },
    #[error("no kernel for {element} is named {name:?}; there is {}", list(available))]
    UnknownKernel { name: String, element: ElementType, available: Vec<&'static str> },
    #[error("{operand} differs from the planned one in its {difference}: make a new plan")]
    NotAsPlanned { operand: Operand, difference: &'static str },
    #[error("the workspace has {found} bytes, and the plan needs {needed}")]
    WorkspaceTooSmall { found: usize, needed: usize },
    #[error(transparent)]
    Device(#[from] DeviceError),
}

fn list(items: &[impl fmt::Display]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
}
