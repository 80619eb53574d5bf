//! One value or several, behind one interface.

use bytemuck::{Pod, Zeroable};
use falchion_numeric::Complex;

pub(crate) mod sealed {
    pub trait Sealed {}
}

/// A type that an epilogue takes or gives.
///
/// | Operands | Sums | Inputs and outputs |
/// |---|---|---|
/// | `f64`, or complex | Their own type | The same |
/// | Other floats | `f32` | `f32` |
/// | Integers and bits | `i32`, the nearest to the true sum | [`IntOrFloat`] |
#[diagnostic::on_unimplemented(
    message = "an epilogue cannot take or give `{Self}`",
    note = "use `f32`; or `f64` for f64 operands, and `IntOrFloat` for integers. How a matrix is \
            stored is chosen at run time, and the kernel converts"
)]
pub trait Scalar: Pod + sealed::Sealed {}

impl sealed::Sealed for f32 {}
impl sealed::Sealed for f64 {}
impl sealed::Sealed for Complex<f32> {}
impl sealed::Sealed for Complex<f64> {}
impl sealed::Sealed for i32 {}
impl sealed::Sealed for IntOrFloat {}
impl Scalar for f32 {}
impl Scalar for f64 {}
impl Scalar for Complex<f32> {}
impl Scalar for Complex<f64> {}
impl Scalar for i32 {}
impl Scalar for IntOrFloat {}

/// An input or output of an integer GEMM: an `i32` throughout a launch whose epilogue
/// [is exact](crate::Epilogue::is_exact), and an `f32` throughout any other.
///
/// It has no tag, so one kernel serves both kinds of launch at no cost for each element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct IntOrFloat(u32);

impl IntOrFloat {
    /// Its value in an exact launch.
    #[inline(always)]
    pub const fn int(self) -> i32 {
        self.0 as i32
    }

    /// Its value in any other launch.
    #[inline(always)]
    pub const fn float(self) -> f32 {
        f32::from_bits(self.0)
    }
}

impl From<i32> for IntOrFloat {
    #[inline(always)]
    fn from(value: i32) -> Self {
        Self(value as u32)
    }
}

impl From<f32> for IntOrFloat {
    #[inline(always)]
    fn from(value: f32) -> Self {
        Self(value.to_bits())
    }
}

/// What an epilogue takes or gives at one position: a [`Scalar`], or an array of them.
#[diagnostic::on_unimplemented(
    message = "an epilogue cannot take or give `{Self}`",
    note = "use `f32` or an array of them; or `f64` for f64 operands, and `IntOrFloat` for integers. \
            How a matrix is stored is chosen at run time, and the kernel converts"
)]
pub trait Values: Copy + sealed::Sealed {
    /// The type of each value.
    type Item: Copy;
    /// An array with a `U` for each value.
    type Each<U: Copy>: Copy + AsRef<[U]> + AsMut<[U]>;
    /// The number of values.
    const LEN: usize;

    /// The values that `item` gives for each index.
    fn from_fn(item: impl FnMut(usize) -> Self::Item) -> Self;

    /// The array that `item` gives for each index.
    fn each<U: Copy>(item: impl FnMut(usize) -> U) -> Self::Each<U>;

    /// The value at `index`.
    fn get(self, index: usize) -> Self::Item;
}

#[diagnostic::do_not_recommend]
impl<S: Scalar> Values for S {
    type Item = S;
    type Each<U: Copy> = [U; 1];
    const LEN: usize = 1;

    #[inline(always)]
    fn from_fn(mut item: impl FnMut(usize) -> S) -> Self {
        item(0)
    }

    #[inline(always)]
    fn each<U: Copy>(mut item: impl FnMut(usize) -> U) -> [U; 1] {
        [item(0)]
    }

    #[inline(always)]
    fn get(self, index: usize) -> S {
        [self][index]
    }
}

impl<S: Scalar, const N: usize> sealed::Sealed for [S; N] {}

#[diagnostic::do_not_recommend]
impl<S: Scalar, const N: usize> Values for [S; N] {
    type Item = S;
    type Each<U: Copy> = [U; N];
    const LEN: usize = N;

    #[inline(always)]
    fn from_fn(item: impl FnMut(usize) -> S) -> Self {
        core::array::from_fn(item)
    }

    #[inline(always)]
    fn each<U: Copy>(item: impl FnMut(usize) -> U) -> [U; N] {
        core::array::from_fn(item)
    }

    #[inline(always)]
    fn get(self, index: usize) -> S {
        self[index]
    }
}
