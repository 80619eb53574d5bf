//! Codes, scales and zero points in tensors of their own, however a file packs them.

use super::prepare::{Affine, Source};
use core::num::NonZeroU32;
use falchion_arch::GlobalPtr;
use falchion_numeric::{ElementType, Float, bf16, half_t};

/// How a tensor holds its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Encoding {
    /// As f16, bf16 or f32.
    Floats(ElementType),
    /// As fields of bits, for each of which a table has the number.
    Packed {
        /// The size of an entry: 8 or 32.
        word_bits: u8,
        /// That of a field: 2, 4 or 8.
        bits: u8,
        /// Whether an entry's fields are neighbours in a column, and not in a row. The first is lowest.
        is_down_columns: bool,
        /// Whether all the even ones come before the odd ones.
        is_interleaved: bool,
    },
}

/// A tensor on the device, as a batch of matrices of numbers.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Field {
    /// Its first entry, or null if all its numbers are zero.
    pub start: GlobalPtr<u8>,
    /// The numbers of packed fields.
    pub table: GlobalPtr<f32>,
    /// In entries: from one matrix, one row and one column to the next.
    pub strides: [u64; 3],
    /// What those are.
    pub encoding: Encoding,
}

/// A weight whose values are scale·(code − zero point).
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Fields {
    /// One for each value.
    pub codes: Field,
    /// One for each group.
    pub scales: Field,
    /// The same.
    pub zero_points: Field,
    /// The rows that share each group.
    pub block_rows: NonZeroU32,
    /// What is taken from codes and zero points alike, to bring them into the range of the [`Codes`](super::Codes).
    pub centre: f32,
    /// Whether the zero points become offsets, since they need not be whole.
    pub has_offsets: bool,
}

impl Encoding {
    /// The bit at which the number of this `index` starts, in a tensor with these `strides`.
    #[inline(always)]
    pub fn bit(self, strides: [u64; 3], [matrix, mut row, mut column]: [u64; 3]) -> u64 {
        let (entry_bits, within) = match self {
            Self::Floats(element) => (element.bits() as u64, 0),
            Self::Packed { word_bits, bits, is_down_columns, is_interleaved } => {
                // All are powers of two, and a division would take as long as the rest.
                let (word_bits, bits) = (u64::from(word_bits), u64::from(bits));
                let packed = if is_down_columns { row } else { column };
                let bit = (packed * bits) & (word_bits - 1);
                let entry = (packed * bits) >> word_bits.trailing_zeros();
                (row, column) = if is_down_columns { (entry, column) } else { (row, entry) };
                (
                    word_bits,
                    if is_interleaved {
                        (bit & !bits) / 2 + packed % 2 * word_bits / 2
                    } else {
                        bit
                    },
                )
            }
        };
        (matrix * strides[0] + row * strides[1] + column * strides[2]) * entry_bits + within
    }
}

impl Field {
    /// # Safety
    /// It is live, and has that `index`.
    #[inline(always)]
    unsafe fn get(&self, index: [u32; 3]) -> f32 {
        let bit = self.encoding.bit(self.strides, index.map(u64::from));
        let start = self.start.add(bit / 8);
        // SAFETY: the number starts there, and a table has an entry for each field.
        unsafe {
            match self.encoding {
                _ if self.start.address() == 0 => 0.0,
                Encoding::Floats(element) => read_float(start, 0, element),
                Encoding::Packed { bits, .. } => {
                    self.table.add(u64::from(start.read()) >> (bit % 8) & ((1 << bits) - 1)).read()
                }
            }
        }
    }
}

/// # Safety
/// The `element` of this `index`, which is f16, bf16 or f32, is live.
#[inline(always)]
pub(super) unsafe fn read_float(start: GlobalPtr<u8>, index: u64, element: ElementType) -> f32 {
    // SAFETY: each load has the element's size.
    unsafe {
        match element {
            ElementType::F16 => start.cast::<half_t>().add(index).read().as_f32(),
            ElementType::Bf16 => start.cast::<bf16>().add(index).read().as_f32(),
            _ => start.cast().add(index).read(),
        }
    }
}

impl Source for Fields {
    #[inline(always)]
    unsafe fn affine(&self, [matrix, row, group]: [u32; 3]) -> Affine {
        let index = [matrix, row / self.block_rows, group];
        // SAFETY: both have a number for each block.
        let (scale, zero) =
            unsafe { (self.scales.get(index), self.zero_points.get(index) - self.centre) };
        match self.has_offsets {
            true => Affine { scale, zero: 0.0, offset: -scale * zero },
            false => Affine { scale, zero, offset: 0.0 },
        }
    }

    #[inline(always)]
    unsafe fn number(&self, index: [u32; 3], _: impl Fn() -> Affine) -> f32 {
        // SAFETY: there is a code for each value.
        unsafe { self.codes.get(index) - self.centre }
    }
}
