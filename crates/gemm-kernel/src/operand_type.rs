//! The types that kernels multiply.

use falchion_numeric::{
    Complex, ElementType, TypeTraits, bf16, bin1, e4m3, e5m2, half_t, s4, tf32, u4,
};

/// A type that kernels multiply. A kernel for it takes its other format too, as either operand: the choice
/// costs a copy of the short loop over k, where a kernel for each pair would copy all the rest.
pub trait OperandType: TypeTraits {
    /// The type of the same width with the other sign or exponent range, or else this one.
    type OtherFormat: OperandType;
}

macro_rules! other_formats {
    ($($type:ty: $other:ty,)*) => {
        $(impl OperandType for $type {
            type OtherFormat = $other;
        })*

        /// The [`OperandType::OtherFormat`] of a type.
        pub(crate) const fn other_format_of(element: ElementType) -> ElementType {
            $(if element as u32 == <$type>::TYPE as u32 {
                return <$other>::TYPE;
            })*
            element
        }
    };
}

other_formats! {
    half_t: half_t, bf16: bf16, tf32: tf32, f32: f32, f64: f64, bin1: bin1,
    e4m3: e5m2, e5m2: e4m3, i8: u8, u8: i8, s4: u4, u4: s4,
    Complex<f32>: Complex<f32>, Complex<f64>: Complex<f64>,
}

/// Whether a kernel for `T` takes a second type.
pub(crate) const fn has_other_format<T: OperandType>() -> bool {
    T::TYPE as u32 != T::OtherFormat::TYPE as u32
}

/// How many elements share a byte. Loads move such bytes as if each were one element.
#[inline]
pub(crate) const fn packing(element: ElementType) -> u32 {
    match element.bits() {
        bits @ ..8 => 8 / bits as u32,
        _ => 1,
    }
}
