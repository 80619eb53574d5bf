//! The kinds of number that files hold.

use crate::element::Number;
use falchion::{ElementType, bf16, half_t};
use std::fmt;

/// The type of a file's entries, which need not be one that the library computes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Bool,
    Signed { bytes: usize },
    Unsigned { bytes: usize },
    F16,
    Bf16,
    F32,
    F64,
}

impl Scalar {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Signed { bytes } | Self::Unsigned { bytes } => bytes,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The library's name for this type, if it has one.
    pub(crate) fn element_type(self) -> Option<ElementType> {
        match self {
            Self::F16 => Some(ElementType::F16),
            Self::Bf16 => Some(ElementType::Bf16),
            Self::F32 => Some(ElementType::F32),
            Self::F64 => Some(ElementType::F64),
            _ => None,
        }
    }

    /// The number that one entry's bytes stand for.
    pub(super) fn decode(self, entry: &[u8], order: ByteOrder) -> Number {
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = match order {
            ByteOrder::Big => entry.iter().fold(0, append),
            ByteOrder::Little => entry.iter().rev().fold(0, append),
        };
        match self {
            Self::Bool => Number::Integer((bits != 0).into()),
            Self::Unsigned { .. } => Number::Integer(bits.into()),
            Self::Signed { bytes } => {
                let unused = 64 - 8 * bytes;
                Number::Integer(((bits << unused).cast_signed() >> unused).into())
            }
            Self::F16 => Number::Real(half_t::from_bits(bits as u16).into()),
            Self::Bf16 => Number::Real(bf16::from_bits(bits as u16).into()),
            Self::F32 => Number::Real(f32::from_bits(bits as u32).into()),
            Self::F64 => Number::Real(f64::from_bits(bits)),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => write!(f, "bool"),
            Self::Signed { bytes } => write!(f, "int{}", 8 * bytes),
            Self::Unsigned { bytes } => write!(f, "uint{}", 8 * bytes),
            Self::Bf16 => write!(f, "bf16"),
            Self::F16 | Self::F32 | Self::F64 => write!(f, "f{}", 8 * self.bytes()),
        }
    }
}

/// Which end of an entry comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ByteOrder {
    Little,
    Big,
}

#[cfg(test)]
mod tests {
    use super::{ByteOrder::*, *};

    #[test]
    fn only_signed_integers_extend_their_sign() {
        assert_eq!(Scalar::Signed { bytes: 2 }.decode(&[0xFE, 0xFF], Little), Number::Integer(-2));
        assert_eq!(Scalar::Signed { bytes: 2 }.decode(&[0xFE, 0xFF], Big), Number::Integer(-257));
        let largest = Number::Integer(u64::MAX.into());
        assert_eq!(Scalar::Unsigned { bytes: 8 }.decode(&[0xFF; 8], Big), largest);
    }
}
