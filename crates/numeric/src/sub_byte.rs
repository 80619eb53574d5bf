//! Integers of less than a byte.

use crate::Number;
use bytemuck::{Pod, Zeroable};

/// An integer that is stored several to a byte.
pub trait SubByte: Number {
    /// The value in the low bits of `bits`.
    fn from_bits(bits: u8) -> Self;

    /// Its bits, at the low end of a byte.
    fn to_bits(self) -> u8;
}

macro_rules! sub_byte {
    ($($(#[$doc:meta])* $name:ident: $bits:literal bits of $wide:ty;)*) => {$(
        $(#[$doc])*
        ///
        /// Alone it takes a byte, whose other bits it ignores.
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(transparent)]
        #[allow(non_camel_case_types)]
        pub struct $name(u8);

        impl $name {
            /// The value in the low bits of `bits`.
            #[inline(always)]
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// Its bits, at the low end of a byte.
            #[inline(always)]
            pub const fn to_bits(self) -> u8 {
                self.0 & ((1 << $bits) - 1)
            }

            /// Its value.
            #[inline(always)]
            pub const fn get(self) -> $wide {
                ((self.0 << (8 - $bits)) as $wide) >> (8 - $bits)
            }
        }

        impl SubByte for $name {
            #[inline(always)]
            fn from_bits(bits: u8) -> Self {
                Self::from_bits(bits)
            }

            #[inline(always)]
            fn to_bits(self) -> u8 {
                self.to_bits()
            }
        }

        impl Eq for $name {}
    )*};
}

sub_byte! {
    /// An integer from -8 to 7.
    s4: 4 bits of i8;
    /// An integer from 0 to 15.
    u4: 4 bits of u8;
    /// One bit.
    bin1: 1 bits of u8;
}

impl From<bool> for bin1 {
    #[inline(always)]
    fn from(bit: bool) -> Self {
        Self(bit.into())
    }
}
