//! Integers of less than a byte, stored without gaps.

use crate::Array;
use bytemuck::{Pod, Zeroable};
use core::{fmt, marker::PhantomData};
use falchion_numeric::SubByte;

/// `WORDS` 32-bit words full of `T`, least significant first, as the tensor cores read them.
///
/// ```
/// use falchion_array::{Array, PackedArray};
/// use falchion_numeric::s4;
///
/// let packed = PackedArray::<s4, 1>::pack(Array([1, -1, 2, 3, 100]).convert());
/// assert_eq!(packed.to_words(), [0x0007_32F1]);
/// assert_eq!(packed.get(1).get(), -1);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct PackedArray<T, const WORDS: usize> {
    words: [u32; WORDS],
    element: PhantomData<T>,
}

impl<T: SubByte, const WORDS: usize> PackedArray<T, WORDS> {
    /// How many elements it holds.
    pub const LEN: usize = WORDS * 32 / T::TYPE.bits();

    /// The elements that these words hold.
    #[inline(always)]
    pub const fn from_words(words: [u32; WORDS]) -> Self {
        Self { words, element: PhantomData }
    }

    /// Its words.
    #[inline(always)]
    pub const fn to_words(self) -> [u32; WORDS] {
        self.words
    }

    /// These elements, followed by zeros. More than fit do not compile.
    ///
    /// ```compile_fail,E0080
    /// # use falchion_array::{Array, PackedArray};
    /// PackedArray::<falchion_numeric::u4, 1>::pack(Array([0; 9]).convert());
    /// ```
    #[inline(always)]
    pub fn pack<const N: usize>(elements: Array<T, N>) -> Self {
        const { assert!(N <= Self::LEN, "the words are too few for the elements") };
        let mut packed = Self::default();
        for index in 0..N {
            packed.set(index, elements[index]);
        }
        packed
    }

    /// The first `N` elements, each in a byte of its own.
    #[inline(always)]
    pub fn unpack<const N: usize>(self) -> Array<T, N> {
        const { assert!(N <= Self::LEN, "the words are too few for the elements") };
        Array::from_fn(|index| self.get(index))
    }

    /// The element at `index`.
    ///
    /// # Panics
    /// If `index` is not below [`LEN`](Self::LEN).
    #[inline(always)]
    pub fn get(self, index: usize) -> T {
        let (word, shift) = Self::locate(index);
        T::from_bits((self.words[word] >> shift & Self::MASK) as u8)
    }

    /// Replaces the element at `index`.
    ///
    /// # Panics
    /// If `index` is not below [`LEN`](Self::LEN).
    #[inline(always)]
    pub fn set(&mut self, index: usize, value: T) {
        let (word, shift) = Self::locate(index);
        self.words[word] &= !(Self::MASK << shift);
        self.words[word] |= u32::from(value.to_bits()) << shift;
    }

    /// Its elements in order.
    #[inline(always)]
    pub fn iter(self) -> impl ExactSizeIterator<Item = T> {
        (0..Self::LEN).map(move |index| self.get(index))
    }

    const MASK: u32 = (1 << T::TYPE.bits()) - 1;

    #[inline(always)]
    const fn locate(index: usize) -> (usize, usize) {
        let per_word = 32 / T::TYPE.bits();
        (index / per_word, index % per_word * T::TYPE.bits())
    }
}

impl<T: SubByte, const WORDS: usize> Default for PackedArray<T, WORDS> {
    #[inline(always)]
    fn default() -> Self {
        Self::from_words([0; WORDS])
    }
}

impl<T: SubByte, const WORDS: usize> fmt::Debug for PackedArray<T, WORDS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

approximate!([T: SubByte, const WORDS: usize] PackedArray<T, WORDS>, |packed| packed.iter());
