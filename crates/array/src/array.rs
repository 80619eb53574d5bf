//! A fixed number of values, worked on element by element.

use bytemuck::{Pod, Zeroable};
use core::{
    array::from_fn,
    ops::{Deref, DerefMut},
};
use falchion_numeric::{Number, Real, math};

/// `[T; N]` with element-wise arithmetic, against another array or a scalar.
///
/// In a kernel it stays in registers as long as every index is a constant once loops are unrolled.
/// Each operator is `T`'s own, which for the 16-bit floats is software: convert those to `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Array<T, const N: usize>(pub [T; N]);

impl<T: Copy, const N: usize> Array<T, N> {
    /// `value` in every place.
    #[inline(always)]
    pub const fn splat(value: T) -> Self {
        Self([value; N])
    }

    /// `element(i)` in place `i`.
    #[inline(always)]
    pub fn from_fn(element: impl FnMut(usize) -> T) -> Self {
        Self(from_fn(element))
    }

    /// `f` of each element.
    #[inline(always)]
    pub fn map<U>(self, mut f: impl FnMut(T) -> U) -> Array<U, N> {
        Array(from_fn(|i| f(self[i])))
    }

    /// `f` of each element and its counterpart in `other`.
    #[inline(always)]
    pub fn zip_map<U: Copy, V>(
        self,
        other: Array<U, N>,
        mut f: impl FnMut(T, U) -> V,
    ) -> Array<V, N> {
        Array(from_fn(|i| f(self[i], other[i])))
    }
}

impl<T: Number, const N: usize> Array<T, N> {
    /// Each element as the nearest `U`, by the rules of [`Number::convert`].
    #[inline(always)]
    pub fn convert<U: Number>(self) -> Array<U, N> {
        self.map(T::convert)
    }
}

impl<T: Real, const N: usize> Array<T, N> {
    /// `self * factor + addend`, rounded once.
    #[inline(always)]
    #[must_use]
    pub fn fma(self, factor: Self, addend: Self) -> Self {
        Self::from_fn(|i| math::fma(self[i], factor[i], addend[i]))
    }
}

impl<T: Copy + Default, const N: usize> Default for Array<T, N> {
    #[inline(always)]
    fn default() -> Self {
        Self::splat(T::default())
    }
}

impl<T, const N: usize> From<[T; N]> for Array<T, N> {
    #[inline(always)]
    fn from(elements: [T; N]) -> Self {
        Self(elements)
    }
}

impl<T, const N: usize> Deref for Array<T, N> {
    type Target = [T; N];

    #[inline(always)]
    fn deref(&self) -> &[T; N] {
        &self.0
    }
}

impl<T, const N: usize> DerefMut for Array<T, N> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T; N] {
        &mut self.0
    }
}

element_wise!([const N: usize] Array<T, N>: Add, Sub, Mul, Div; by scalar: Add, Sub, Mul, Div);
approximate!([T: Number, const N: usize] Array<T, N>, |array| array.0);
