//! One value or several, behind one interface.

mod sealed {
    pub trait Sealed {}
}

/// A type that an epilogue computes in: `f32`, or `f64` for a GEMM of `f64`.
pub trait Scalar: falchion_numeric::Real + sealed::Sealed {}

impl sealed::Sealed for f32 {}
impl sealed::Sealed for f64 {}
impl Scalar for f32 {}
impl Scalar for f64 {}

/// What an epilogue takes or gives at one position: a [`Scalar`], or an array of them.
pub trait Values: Copy + sealed::Sealed {
    /// The type of each value.
    type Item: Copy;
    /// An array with a `U` for each value.
    type Each<U: Copy>: Copy + AsRef<[U]>;
    /// The number of values.
    const LEN: usize;

    /// The values that `item` gives for each index.
    fn from_fn(item: impl FnMut(usize) -> Self::Item) -> Self;

    /// The array that `item` gives for each index.
    fn each<U: Copy>(item: impl FnMut(usize) -> U) -> Self::Each<U>;

    /// The value at `index`.
    fn get(self, index: usize) -> Self::Item;
}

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
