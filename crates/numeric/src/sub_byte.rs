//! Integers of less than a byte.

use bytemuck::{Pod, Zeroable};

macro_rules! sub_byte {
    ($($(#[$doc:meta])* $name:ident: $bits:literal bits of $wide:ty;)*) => {$(
        $(#[$doc])*
        ///
        /// Alone it takes a byte, whose other bits it ignores.
        #[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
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

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_bits() == other.to_bits()
            }
        }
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
