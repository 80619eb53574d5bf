//! Why a call fails.

use candle_core::{DType, DeviceLocation, Shape};

/// An argument's name.
pub(crate) type Name = &'static str;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("`{0}` is {1:?}, and needs to be F16, BF16, F32 or F64")]
    UnsupportedType(Name, DType),
    #[error("`{0}` is {1:?}, and `{2}` is {3:?}: they need one type")]
    MixedTypes(Name, DType, Name, DType),
    #[error("`{0}` is on {1:?}, and `{2}` is on {3:?}: they need one device")]
    MixedDevices(Name, DeviceLocation, Name, DeviceLocation),
    #[error(
        "`{0}` is on the CPU: move it to a GPU, or test within `falchion_candle::with_emulator`"
    )]
    OnCpu(Name),
    #[cfg(not(feature = "cuda"))]
    #[error("`{0}` is on a GPU, which needs the feature `cuda` of falchion-candle")]
    CudaNotBuilt(Name),
    #[error("`{0}` has shape {1:?}, and needs {2} axes")]
    WrongRank(Name, Shape, &'static str),
    #[error("`{0}` has shape {1:?}, and needs [{2}]")]
    WrongShape(Name, Shape, String),
    #[error("`{0}` has shape {1:?}, and `{2}` has shape {3:?}: {4}")]
    MismatchedShapes(Name, Shape, Name, Shape, &'static str),
    #[error("`{0}` has shape {1:?}, and needs to broadcast to {2:?}")]
    NoBroadcast(Name, Shape, Shape),
    #[error("the shape of `{0}` reaches past the end of its storage")]
    OutOfBounds(Name),
    #[error("`{0}` may hold an element twice, so it cannot be written")]
    Repeats(Name),
    #[error("`{0}` is written, and overlaps `{1}`")]
    Overlaps(Name, Name),
    #[error("a result of shape {0:?} is too large")]
    TooLarge(Shape),
    #[error("attention has no gradient: detach its inputs, or train with candle's own operations")]
    NoAttentionGradient,
    #[error("cannot read {0}: {1}")]
    Unreadable(String, #[source] Box<falchion_formats::WeightError>),
    #[error(transparent)]
    Gemm(#[from] falchion::Error),
    #[error(transparent)]
    Device(#[from] falchion::DeviceError),
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

impl From<Error> for candle_core::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Candle(own) => own,
            other => Self::wrap(other),
        }
    }
}
