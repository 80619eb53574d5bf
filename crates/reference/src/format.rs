//! Element types as run-time values, so that the oracle and the testbed are compiled only once.

use falchion_numeric::{ElementType, Number, bf16, bin1, e4m3, e5m2, half_t, s4, tf32, u4};

/// How the values of one type are written as bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    /// Of a complex number, that of each of its two `parts`.
    pub(crate) element: ElementType,
    pub(crate) parts: usize,
    pub(crate) is_integer: bool,
    /// The value of these bits. Any above the type's width are ignored.
    pub(crate) decode: fn(u64) -> f64,
    /// The bits of the nearest value.
    pub(crate) encode: fn(f64) -> u64,
    /// The nearest value that the type has.
    pub(crate) round: fn(f64) -> f64,
}

impl Format {
    pub(crate) fn of<T: Number>() -> Self {
        Self {
            element: T::TYPE,
            parts: 1,
            is_integer: T::EPSILON == 0.0,
            decode: |bits| from_bits::<T>(bits).convert(),
            encode: |value| to_bits(value.convert::<T>()),
            round: |value| value.convert::<T>().convert(),
        }
    }

    pub(crate) fn named(element: ElementType) -> Self {
        match element {
            ElementType::S4 => Self::of::<s4>(),
            ElementType::U4 => Self::of::<u4>(),
            ElementType::B1 => Self::of::<bin1>(),
            ElementType::F16 => Self::of::<half_t>(),
            ElementType::Bf16 => Self::of::<bf16>(),
            ElementType::F32 => Self::of::<f32>(),
            ElementType::F64 => Self::of::<f64>(),
            ElementType::E4m3 => Self::of::<e4m3>(),
            ElementType::E5m2 => Self::of::<e5m2>(),
            ElementType::S8 => Self::of::<i8>(),
            ElementType::U8 => Self::of::<u8>(),
            ElementType::S32 => Self::of::<i32>(),
            ElementType::S64 => Self::of::<i64>(),
            ElementType::U32 => Self::of::<u32>(),
            ElementType::U64 => Self::of::<u64>(),
            ElementType::Tf32 => Self::of::<tf32>(),
            ElementType::C32 => Self { parts: 2, ..Self::of::<f32>() },
            ElementType::C64 => Self { parts: 2, ..Self::of::<f64>() },
            other => panic!("the oracle does not know {other}"),
        }
    }
}

fn to_bits<T: Number>(value: T) -> u64 {
    let mut bytes = [0; 8];
    bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    u64::from_le_bytes(bytes)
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

/// Replaces what [`field`] reads with the low `width` of these `bits`.
pub(crate) fn set_field(bytes: &mut [u8], width: usize, index: usize, bits: u64) {
    match width {
        64 => bytes.as_chunks_mut().0[index] = bits.to_le_bytes(),
        32 => bytes.as_chunks_mut().0[index] = (bits as u32).to_le_bytes(),
        16 => bytes.as_chunks_mut().0[index] = (bits as u16).to_le_bytes(),
        _ => {
            let (byte, shift) = (&mut bytes[index * width / 8], index * width % 8);
            let mask = u8::MAX >> (8 - width) << shift;
            *byte = *byte & !mask | (bits as u8) << shift & mask;
        }
    }
}
