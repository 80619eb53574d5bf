//! Arrays that one vector instruction can load or store.

use crate::Array;
use bytemuck::{Pod, Zeroable};
use core::{
    fmt,
    ops::{Deref, DerefMut},
};
use falchion_numeric::{Element, Number};

/// An [`Array`] that is aligned to its own size, a power of two up to 128 bytes.
///
/// ```
/// use falchion_array::{AlignedArray, Array};
/// use falchion_numeric::bf16;
///
/// let vector = AlignedArray::new(Array::<_, 8>::splat(bf16::ONE));
/// assert_eq!((size_of_val(&vector), align_of_val(&vector)), (16, 16));
/// ```
///
/// ```compile_fail,E0277
/// falchion_array::AlignedArray::new(falchion_array::Array([0f32; 3]));
/// ```
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AlignedArray<T: Element, const N: usize>
where
    [T::Unsigned; N]: Alignable,
{
    alignment: [<[T::Unsigned; N] as sealed::Aligned>::Unit; 0],
    array: Array<T, N>,
}

/// The arrays of unsigned integers whose size is a power of two up to 128 bytes.
#[diagnostic::on_unimplemented(
    message = "an `AlignedArray` must be a power of two bytes long, up to 128"
)]
pub trait Alignable: Copy + sealed::Aligned {}

mod sealed {
    pub trait Aligned {
        /// A type whose alignment is the size of `Self`.
        type Unit: Copy + Send + Sync + 'static;
    }

    macro_rules! sizes {
        ($($unit:ident, $bytes:literal: $($word:ty)*;)*) => {$(
            #[derive(Clone, Copy)]
            #[repr(align($bytes))]
            pub struct $unit;

            $(
                impl super::Alignable for [$word; $bytes / size_of::<$word>()] {}

                impl Aligned for [$word; $bytes / size_of::<$word>()] {
                    type Unit = $unit;
                }
            )*
        )*};
    }

    sizes! {
        Bytes1, 1: u8;
        Bytes2, 2: u8 u16;
        Bytes4, 4: u8 u16 u32;
        Bytes8, 8: u8 u16 u32 u64;
        Bytes16, 16: u8 u16 u32 u64 u128;
        Bytes32, 32: u8 u16 u32 u64 u128;
        Bytes64, 64: u8 u16 u32 u64 u128;
        Bytes128, 128: u8 u16 u32 u64 u128;
    }
}

impl<T: Element, const N: usize> AlignedArray<T, N>
where
    [T::Unsigned; N]: Alignable,
{
    /// The same elements, aligned.
    #[inline(always)]
    pub const fn new(array: Array<T, N>) -> Self {
        Self { alignment: [], array }
    }
}

// SAFETY: its only bytes are those of an array of `Pod` values.
unsafe impl<T: Element, const N: usize> Zeroable for AlignedArray<T, N> where
    [T::Unsigned; N]: Alignable
{
}
// SAFETY: its elements are `Pod`, and `T::Unsigned` is as wide as `T`, so alignment adds no padding.
unsafe impl<T: Element, const N: usize> Pod for AlignedArray<T, N> where [T::Unsigned; N]: Alignable {}

impl<T: Element, const N: usize> Deref for AlignedArray<T, N>
where
    [T::Unsigned; N]: Alignable,
{
    type Target = Array<T, N>;

    #[inline(always)]
    fn deref(&self) -> &Array<T, N> {
        &self.array
    }
}

impl<T: Element, const N: usize> DerefMut for AlignedArray<T, N>
where
    [T::Unsigned; N]: Alignable,
{
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Array<T, N> {
        &mut self.array
    }
}

impl<T: Element, const N: usize> PartialEq for AlignedArray<T, N>
where
    [T::Unsigned; N]: Alignable,
{
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.array == other.array
    }
}

impl<T: Element, const N: usize> fmt::Debug for AlignedArray<T, N>
where
    [T::Unsigned; N]: Alignable,
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.array.fmt(f)
    }
}

approximate!(
    [T: Element + Number, const N: usize] AlignedArray<T, N> where [[T::Unsigned; N]: Alignable],
    |aligned| aligned.0
);
