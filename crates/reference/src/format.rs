//! Element types as run-time values, so that the oracle and the testbed are compiled only once.

use falchion_numeric::{ElementType, Number};

/// How the values of one type are written as bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    pub(crate) element: ElementType,
    pub(crate) is_integer: bool,
    /// The value of these bits. Any above the type's width are ignored.
    pub(crate) decode: fn(u64) -> f64,
    /// The nearest value that the type has.
    pub(crate) round: fn(f64) -> f64,
}

impl Format {
    pub(crate) fn of<T: Number>() -> Self {
        Self {
            element: T::TYPE,
            is_integer: T::EPSILON == 0.0,
            decode: |bits| from_bits::<T>(bits).convert(),
            round: |value| value.convert::<T>().convert(),
        }
    }
}

pub(crate) fn from_bits<T: Number>(bits: u64) -> T {
    bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()])
}

/// Field `index` of `bytes`, where each is `width` bits and the least significant come first.
pub(crate) fn field(bytes: &[u8], width: usize, index: usize) -> u64 {
    match width {
        64 => u64::from_le_bytes(bytes.as_chunks().0[index]),
        32 => u32::from_le_bytes(bytes.as_chunks().0[index]).into(),
        16 => u16::from_le_bytes(bytes.as_chunks().0[index]).into(),
        _ => u64::from(bytes[index * width / 8] >> (index * width % 8)) & ((1 << width) - 1),
    }
}
