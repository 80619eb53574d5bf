//! What an epilogue gives at one position: values to store, and perhaps a term of a reduction.

use crate::values::{Scalar, Values, sealed::Sealed};
use bytemuck::{Pod, Zeroable};
use falchion_numeric::Element;

/// What an epilogue gives at one position: a [`Scalar`], an array of them, or [`Reduced`].
#[diagnostic::on_unimplemented(
    message = "an epilogue cannot take or give `{Self}`",
    note = "use `f32` or an array of them; or `f64` for f64 operands, and `IntOrFloat` for integers. \
            How a matrix is stored is chosen at run time, and the kernel converts. For e4m3 and e5m2, \
            set `STORES_FP8`"
)]
pub trait Outputs: Copy + Sealed {
    /// A value for each matrix of D's shape.
    type Stored: Values;
    /// The term, or `()` if there is no reduction.
    type Term: Reduction;
    /// An array of a `()` for each matrix that a launch is given: those, and then the reduction's.
    type Matrices;

    /// Both parts.
    fn split(self) -> (Self::Stored, Self::Term);
}

#[diagnostic::do_not_recommend]
impl<V: Values> Outputs for V {
    type Stored = V;
    type Term = ();
    type Matrices = V::Each<()>;

    #[inline(always)]
    fn split(self) -> (V, ()) {
        (self, ())
    }
}

/// Values to store, of which there may be none, and a term of a [`Reduction`].
///
/// A launch takes one more matrix, last, for the results: m by 1 for one from each row of D, or
/// 1 by 1 for one from each matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reduced<V, R>(pub V, pub R);

impl<V, R> Sealed for Reduced<V, R> {}

macro_rules! reduced {
    ($($stored:ty: $matrices:literal,)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<S: Scalar, R: Reduction> Outputs for Reduced<$stored, R> {
            type Stored = $stored;
            type Term = R;
            type Matrices = [(); $matrices];

            #[inline(always)]
            fn split(self) -> ($stored, R) {
                (self.0, self.1)
            }
        }
    )*};
}

reduced! { S: 2, [S; 0]: 1, [S; 1]: 2, [S; 2]: 3, [S; 3]: 4, }

/// A way to combine terms, of 4 or 8 bytes each, into one result.
///
/// Terms are combined in an order that the kernel chooses, and that is the same in every launch of a
/// plan. No atomic is used, so the bits repeat.
pub trait Reduction: Pod {
    /// The type of the matrix that takes the results, such as `f32` or `i32`.
    type Result: Element;
    /// The term that changes nothing.
    const IDENTITY: Self;

    /// Two terms as one. But for rounding, neither order nor grouping may matter.
    #[must_use]
    fn combine(self, other: Self) -> Self;

    /// The result, once all terms are combined.
    fn finish(self) -> Self::Result;
}

/// No reduction.
impl Reduction for () {
    type Result = u8;
    const IDENTITY: Self = ();

    fn combine(self, (): ()) {}

    fn finish(self) -> u8 {
        0
    }
}

/// The sum of the terms.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Total(pub f32);

impl Reduction for Total {
    type Result = f32;
    const IDENTITY: Self = Self(0.0);

    #[inline(always)]
    fn combine(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }

    #[inline(always)]
    fn finish(self) -> f32 {
        self.0
    }
}

/// The largest of the terms, or a NaN if any is one.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Max(pub f32);

impl Reduction for Max {
    type Result = f32;
    const IDENTITY: Self = Self(f32::NEG_INFINITY);

    #[inline(always)]
    fn combine(self, other: Self) -> Self {
        if other.0 > self.0 || other.0.is_nan() { other } else { self }
    }

    #[inline(always)]
    fn finish(self) -> f32 {
        self.0
    }
}
