//! One value or several, behind one interface.

mod sealed {
    pub trait Sealed {}
}

/// What an epilogue takes or gives at one position: an `f32`, or an array of them.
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

impl sealed::Sealed for f32 {}

impl Values for f32 {
    type Item = f32;
    type Each<U: Copy> = [U; 1];
    const LEN: usize = 1;

    #[inline(always)]
    fn from_fn(mut item: impl FnMut(usize) -> f32) -> Self {
        item(0)
    }

    #[inline(always)]
    fn each<U: Copy>(mut item: impl FnMut(usize) -> U) -> [U; 1] {
        [item(0)]
    }

    #[inline(always)]
    fn get(self, index: usize) -> f32 {
        [self][index]
    }
}

impl<const N: usize> sealed::Sealed for [f32; N] {}

impl<const N: usize> Values for [f32; N] {
    type Item = f32;
    type Each<U: Copy> = [U; N];
    const LEN: usize = N;

    #[inline(always)]
    fn from_fn(item: impl FnMut(usize) -> f32) -> Self {
        core::array::from_fn(item)
    }

    #[inline(always)]
    fn each<U: Copy>(item: impl FnMut(usize) -> U) -> [U; N] {
        core::array::from_fn(item)
    }

    #[inline(always)]
    fn get(self, index: usize) -> f32 {
        self[index]
    }
}
