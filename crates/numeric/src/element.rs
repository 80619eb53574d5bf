//! What every type says about itself, at compile time and at run time.

use core::fmt;

pub(crate) mod sealed {
    pub trait Sealed {}
}

/// The facts about a type that generic code needs.
pub trait TypeTraits:
    bytemuck::Pod + PartialEq + fmt::Debug + Send + Sync + sealed::Sealed
{
    /// The run-time tag of this type.
    const TYPE: ElementType;

    /// The type that host code holds. It is `Self`: both machines compile the one definition.
    type Host: TypeTraits;
    /// The type that kernels hold. It is `Self` too, so a copy to the device converts nothing.
    type Device: TypeTraits;
    /// The signed integer of the same width. For [`bin1`](crate::bin1), which has none, it is `bin1`.
    type Signed: bytemuck::Pod + Eq + fmt::Debug;
    /// The unsigned integer of the same width.
    type Unsigned: bytemuck::Pod + Eq + fmt::Debug;
    /// A type that holds every value and prints it as a number.
    type Printed: fmt::Display + fmt::Debug + PartialEq;

    /// Turns -0 into +0 and changes nothing else, so that equal numbers have equal bits.
    #[must_use]
    fn remove_negative_zero(self) -> Self;

    /// The value, for printing.
    fn to_print(self) -> Self::Printed;
}

/// A type of whole bytes, which a matrix can hold.
pub trait Element: TypeTraits {}

macro_rules! tags {
    ($($(#[$doc:meta])* $tag:ident: $name:literal, $bits:literal, $cuda:expr;)*) => {
        /// The run-time tag of a type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u32)]
        pub enum ElementType {
            $($(#[$doc])* $tag,)*
        }

        impl ElementType {
            /// Every tag.
            pub const ALL: &[Self] = &[$(Self::$tag),*];

            /// The width of one element.
            pub const fn bits(self) -> usize {
                match self {
                    $(Self::$tag => $bits,)*
                }
            }

            /// The short name used in kernel names and on the command line.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$tag => $name,)*
                }
            }

            /// Its `cudaDataType` code. CUDA stores tf32 as f32, and has no code for one bit.
            pub const fn cuda_data_type(self) -> Option<u32> {
                match self {
                    $(Self::$tag => $cuda,)*
                }
            }
        }
    };
}

// Tag: name, bits, CUDA's code.
tags! {
    /// IEEE half precision: 5 exponent bits, 10 fraction bits.
    F16: "f16", 16, Some(2);
    /// Brain float: 8 exponent bits, 7 fraction bits.
    Bf16: "bf16", 16, Some(14);
    /// TensorFloat-32: 8 exponent bits and 10 fraction bits, in 32.
    Tf32: "tf32", 32, Some(0);
    /// IEEE single precision.
    F32: "f32", 32, Some(0);
    /// IEEE double precision.
    F64: "f64", 64, Some(1);
    /// A float with 4 exponent bits and 3 fraction bits.
    E4m3: "e4m3", 8, Some(28);
    /// A float with 5 exponent bits and 2 fraction bits.
    E5m2: "e5m2", 8, Some(29);
    /// A signed 8-bit integer.
    S8: "s8", 8, Some(3);
    /// An unsigned 8-bit integer.
    U8: "u8", 8, Some(8);
    /// A signed 4-bit integer.
    S4: "s4", 4, Some(16);
    /// An unsigned 4-bit integer.
    U4: "u4", 4, Some(18);
    /// One bit.
    B1: "b1", 1, None;
    /// A signed 32-bit integer.
    S32: "s32", 32, Some(10);
    /// An unsigned 32-bit integer.
    U32: "u32", 32, Some(12);
    /// A signed 64-bit integer.
    S64: "s64", 64, Some(24);
    /// An unsigned 64-bit integer.
    U64: "u64", 64, Some(26);
    /// A complex number of two `f32`.
    C32: "c32", 64, Some(4);
    /// A complex number of two `f64`.
    C64: "c64", 128, Some(5);
}

impl ElementType {
    /// Whether it is an integer type, as a bit is.
    pub const fn is_integer(self) -> bool {
        use ElementType::{B1, S4, S8, S32, S64, U4, U8, U32, U64};
        matches!(self, B1 | S4 | U4 | S8 | U8 | S32 | U32 | S64 | U64)
    }

    /// Whether it is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
