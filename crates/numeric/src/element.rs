//! The types that a matrix can hold, and their run-time tags.

use crate::{bf16, half_t, tf32};
use core::fmt;

mod sealed {
    pub trait Sealed {}
}

/// A type that a matrix can hold.
pub trait Element: bytemuck::Pod + PartialEq + fmt::Debug + Send + Sync + sealed::Sealed {
    /// The run-time tag of this type.
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($tag:ident: $type:ty, $name:literal, $bits:literal, $doc:literal;)*) => {
        /// The run-time tag of an [`Element`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u32)]
        pub enum ElementType {
            $(#[doc = $doc] $tag,)*
        }

        impl ElementType {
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
        }

        $(
            impl sealed::Sealed for $type {}

            impl Element for $type {
                const TYPE: ElementType = ElementType::$tag;
            }
        )*
    };
}

elements! {
    F16: half_t, "f16", 16, "IEEE half precision: 5 exponent bits, 10 fraction bits.";
    Bf16: bf16, "bf16", 16, "Brain float: 8 exponent bits, 7 fraction bits.";
    Tf32: tf32, "tf32", 32, "TensorFloat-32: 8 exponent bits and 10 fraction bits, in 32.";
    F32: f32, "f32", 32, "IEEE single precision.";
    F64: f64, "f64", 64, "IEEE double precision.";
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
