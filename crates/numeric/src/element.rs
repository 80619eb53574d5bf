//! What every type says about itself, at compile time and at run time.

use crate::{Complex, Float, bf16, bin1, e4m3, e5m2, half_t, s4, tf32, u4};
use core::{convert::identity, fmt};

mod sealed {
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
    /// The signed integer of the same width. For [`bin1`], which has none, it is `bin1`.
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

macro_rules! types {
    ($(
        $(#[$doc:meta])*
        $tag:ident: $type:ty $(as $element:ident)?, $name:literal, $bits:literal, $cuda:expr,
        $signed:ty, $unsigned:ty, $print:expr => $printed:ty, $unsign_zero:expr;
    )*) => {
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

        $(
            impl sealed::Sealed for $type {}
            $(impl $element for $type {})?

            impl TypeTraits for $type {
                const TYPE: ElementType = ElementType::$tag;

                type Host = Self;
                type Device = Self;
                type Signed = $signed;
                type Unsigned = $unsigned;
                type Printed = $printed;

                #[inline(always)]
                fn remove_negative_zero(self) -> Self {
                    $unsign_zero(self)
                }

                fn to_print(self) -> $printed {
                    $print(self)
                }
            }
        )*
    };
}

// Tag: type, name, bits, CUDA's code, signed, unsigned, how it prints, how it loses -0.
types! {
    /// IEEE half precision: 5 exponent bits, 10 fraction bits.
    F16: half_t as Element, "f16", 16, Some(2), i16, u16, Float::as_f32 => f32, unsign_zero;
    /// Brain float: 8 exponent bits, 7 fraction bits.
    Bf16: bf16 as Element, "bf16", 16, Some(14), i16, u16, Float::as_f32 => f32, unsign_zero;
    /// TensorFloat-32: 8 exponent bits and 10 fraction bits, in 32.
    Tf32: tf32 as Element, "tf32", 32, Some(0), i32, u32, Float::as_f32 => f32, unsign_zero;
    /// IEEE single precision.
    F32: f32 as Element, "f32", 32, Some(0), i32, u32, identity => f32, unsign_zero;
    /// IEEE double precision.
    F64: f64 as Element, "f64", 64, Some(1), i64, u64, identity => f64, unsign_zero;
    /// A float with 4 exponent bits and 3 fraction bits.
    E4m3: e4m3 as Element, "e4m3", 8, Some(28), i8, u8, Float::as_f32 => f32, unsign_zero;
    /// A float with 5 exponent bits and 2 fraction bits.
    E5m2: e5m2 as Element, "e5m2", 8, Some(29), i8, u8, Float::as_f32 => f32, unsign_zero;
    /// A signed 8-bit integer.
    S8: i8 as Element, "s8", 8, Some(3), i8, u8, i32::from => i32, identity;
    /// An unsigned 8-bit integer.
    U8: u8 as Element, "u8", 8, Some(8), i8, u8, u32::from => u32, identity;
    /// A signed 4-bit integer.
    S4: s4, "s4", 4, Some(16), s4, u4, s4::get => i8, identity;
    /// An unsigned 4-bit integer.
    U4: u4, "u4", 4, Some(18), s4, u4, u4::get => u8, identity;
    /// One bit.
    B1: bin1, "b1", 1, None, bin1, bin1, bin1::get => u8, identity;
    /// A signed 32-bit integer.
    S32: i32 as Element, "s32", 32, Some(10), i32, u32, identity => i32, identity;
    /// An unsigned 32-bit integer.
    U32: u32 as Element, "u32", 32, Some(12), i32, u32, identity => u32, identity;
    /// A signed 64-bit integer.
    S64: i64 as Element, "s64", 64, Some(24), i64, u64, identity => i64, identity;
    /// An unsigned 64-bit integer.
    U64: u64 as Element, "u64", 64, Some(26), i64, u64, identity => u64, identity;
    /// A complex number of two `f32`.
    C32: Complex<f32> as Element, "c32", 64, Some(4), i64, u64, identity => Self, unsign_zeros;
    /// A complex number of two `f64`.
    C64: Complex<f64> as Element, "c64", 128, Some(5), i128, u128, identity => Self, unsign_zeros;
}

#[inline(always)]
fn unsign_zero<T: Float>(value: T) -> T {
    if value == T::zeroed() { T::zeroed() } else { value }
}

#[inline(always)]
fn unsign_zeros<T: Float>(value: Complex<T>) -> Complex<T> {
    Complex::new(unsign_zero(value.re), unsign_zero(value.im))
}

impl ElementType {
    /// Whether it is an integer type, as a bit is.
    pub const fn is_integer(self) -> bool {
        use ElementType::{B1, S4, S8, S32, S64, U4, U8, U32, U64};
        matches!(self, B1 | S4 | U4 | S8 | U8 | S32 | U32 | S64 | U64)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
