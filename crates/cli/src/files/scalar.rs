//! The kinds of number that files hold.

use super::entry::Entry;
use falchion::{ElementType, Float, bf16, e4m3, e5m2, half_t};
use std::fmt;

/// The type of a file's entries, which need not be one that the library computes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Bool,
    Signed { bytes: usize },
    Unsigned { bytes: usize },
    E4m3,
    E5m2,
    F16,
    Bf16,
    F32,
    F64,
}

impl Scalar {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::E4m3 | Self::E5m2 => 1,
            Self::Signed { bytes } | Self::Unsigned { bytes } => bytes,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// Whether every value of the type is a whole number.
    pub(crate) fn is_integer(self) -> bool {
        matches!(self, Self::Bool | Self::Signed { .. } | Self::Unsigned { .. })
    }

    /// The operand type that it is, if any.
    pub(crate) fn element_type(self) -> Option<ElementType> {
        match self {
            Self::Bool => Some(ElementType::B1),
            Self::Signed { bytes: 1 } => Some(ElementType::S8),
            Self::Unsigned { bytes: 1 } => Some(ElementType::U8),
            Self::E4m3 => Some(ElementType::E4m3),
            Self::E5m2 => Some(ElementType::E5m2),
            Self::F16 => Some(ElementType::F16),
            Self::Bf16 => Some(ElementType::Bf16),
            Self::F32 => Some(ElementType::F32),
            Self::F64 => Some(ElementType::F64),
            _ => None,
        }
    }

    /// The number that one entry's bytes stand for.
    pub(super) fn decode(self, entry: &[u8], order: ByteOrder) -> Entry {
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = match order {
            ByteOrder::Big => entry.iter().fold(0, append),
            ByteOrder::Little => entry.iter().rev().fold(0, append),
        };
        match self {
            Self::Bool => Entry::Unsigned((bits != 0).into()),
            Self::Unsigned { .. } => Entry::Unsigned(bits),
            Self::Signed { bytes } => {
                let unused = 64 - 8 * bytes;
                Entry::Signed((bits << unused).cast_signed() >> unused)
            }
            Self::E4m3 => Entry::Real(e4m3::from_bits(bits as u8).as_f64()),
            Self::E5m2 => Entry::Real(e5m2::from_bits(bits as u8).as_f64()),
            Self::F16 => Entry::Real(half_t::from_bits(bits as u16).into()),
            Self::Bf16 => Entry::Real(bf16::from_bits(bits as u16).into()),
            Self::F32 => Entry::Real(f32::from_bits(bits as u32).into()),
            Self::F64 => Entry::Real(f64::from_bits(bits)),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => write!(f, "bool"),
            Self::Signed { bytes } => write!(f, "int{}", 8 * bytes),
            Self::Unsigned { bytes } => write!(f, "uint{}", 8 * bytes),
            Self::E4m3 => write!(f, "e4m3"),
            Self::E5m2 => write!(f, "e5m2"),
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
        assert_eq!(Scalar::Signed { bytes: 2 }.decode(&[0xFE, 0xFF], Little), Entry::Signed(-2));
        assert_eq!(Scalar::Signed { bytes: 2 }.decode(&[0xFE, 0xFF], Big), Entry::Signed(-257));
        let largest = Entry::Unsigned(u64::MAX);
        assert_eq!(Scalar::Unsigned { bytes: 8 }.decode(&[0xFF; 8], Big), largest);
    }
}
