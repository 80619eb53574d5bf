//! Element types as run-time values, so that the oracle and the testbed are compiled only once.

use falchion_numeric::{ElementType, Number, bin1, s4, u4};

/// Evaluates `$body` with `$T` as the type of `$element`, which a GEMM must be able to store.
macro_rules! with_element {
    ($element:expr, $T:ident => $body:expr) => {
        with_element!($element, $T => $body;
            F16: falchion_numeric::half_t, Bf16: falchion_numeric::bf16, F32: f32, F64: f64,
            E4m3: falchion_numeric::e4m3, E5m2: falchion_numeric::e5m2, S8: i8, U8: u8, S32: i32,
            S64: i64)
    };
    ($element:expr, $T:ident => $body:expr; $($tag:ident: $type:ty),+) => {
        match $element {
            $(falchion_numeric::ElementType::$tag => {
                type $T = $type;
                $body
            })+
            other => panic!("the testbed cannot use {other} here"),
        }
    };
}
pub(crate) use with_element;

/// How the values of one type are written as bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    pub(crate) element: ElementType,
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
            is_integer: T::EPSILON == 0.0,
            decode: |bits| from_bits::<T>(bits).convert(),
            encode: |value| to_bits(value.convert::<T>()),
            round: |value| value.convert::<T>().convert(),
        }
    }

    /// # Panics
    /// If no GEMM reads or writes `element`.
    pub(crate) fn named(element: ElementType) -> Self {
        match element {
            ElementType::S4 => Self::of::<s4>(),
            ElementType::U4 => Self::of::<u4>(),
            ElementType::B1 => Self::of::<bin1>(),
            _ => with_element!(element, T => Self::of::<T>()),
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
