//! What a backend needs to know of some launches, whatever they compute.

use crate::error::{Error, Name};
use candle_core::{DType, Tensor};
use falchion::{
    Stream, Workspace,
    tensor::{Axis, Strided},
};
use smallvec::SmallVec;
use std::{iter::zip, ops::Range};

/// Something for each input of some work, or for each result.
pub(crate) type Few<T> = SmallVec<[T; 4]>;
/// Gives a workspace of so many bytes.
pub(crate) type Allocate<'a, 's> = &'a mut dyn FnMut(usize) -> Result<Workspace<'s>, Error>;

/// Where a tensor lies in its storage.
pub(crate) struct Input {
    pub(crate) name: Name,
    pub(crate) dtype: DType,
    pub(crate) strided: Strided,
    /// From its first element to its last.
    pub(crate) elements: Range<usize>,
    /// Whether the work also writes it, where it lies.
    pub(crate) is_updated: bool,
}

impl Input {
    pub(crate) fn of(name: Name, tensor: &Tensor) -> Result<Self, Error> {
        let axes = zip(tensor.dims(), tensor.stride());
        let strided = Strided::from_iter(axes.map(|(&extent, &stride)| Axis { extent, stride }));
        let span = strided.span().ok_or(Error::OutOfBounds(name))?;
        // An empty view may start past the end of its storage.
        let start = if span == 0 { 0 } else { tensor.layout().start_offset() };
        let end = start.checked_add(span).ok_or(Error::OutOfBounds(name))?;
        Ok(Self { name, dtype: tensor.dtype(), strided, elements: start..end, is_updated: false })
    }
}

/// The elements of a result of this `shape` and `dtype`.
pub(crate) fn length(shape: &[usize], dtype: DType) -> Result<usize, Error> {
    // cudarc multiplies a length by the element's size unchecked.
    let fits = |len: &usize| len.checked_mul(8 * dtype.size_in_bytes()).is_some();
    Strided::dense(shape).span().filter(fits).ok_or_else(|| Error::TooLarge(shape.into()))
}

pub(crate) trait Work {
    /// There is at least one.
    fn inputs(&self) -> impl Iterator<Item = &Input>;

    /// The type and [`length`] of each. It writes all their elements, and reads none before that.
    fn results(&self) -> impl Iterator<Item = (DType, usize)>;

    /// Queues it on `stream`. It calls `allocate` for each launch that needs a workspace.
    ///
    /// # Safety
    /// The `addresses` are those of each input's `elements`, and of each result, which overlaps nothing, as an updated input does not.
    /// Other work uses and frees that memory only in order with `stream`.
    unsafe fn launch<'s>(
        &self,
        stream: &'s Stream,
        addresses: [&[u64]; 2],
        allocate: Allocate<'_, 's>,
    ) -> Result<(), Error>;
}

/// `$body`, with `$T` as the type that has this `$dtype`.
macro_rules! with_type {
    ($dtype:expr, |$T:ident| $body:expr) => {
        with_type!(@ $dtype, $T, $body, F16 falchion::half_t, BF16 falchion::bf16, F32 f32, F64 f64, U32 u32, I32 i32, I64 i64)
    };
    (@ $dtype:expr, $T:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $dtype {
            $(candle_core::DType::$variant => {
                type $T = $type;
                $body
            })*
            other => unreachable!("{other:?} is refused before any work"),
        }
    };
}
pub(crate) use with_type;
