//! The kinds of number that files hold.

use falchion_numeric::ElementType;
use std::fmt;

macro_rules! dtypes {
    ($($(#[$doc:meta])* $tag:ident: $name:literal, $bytes:literal, $element:expr;)*) => {
        /// The type of a file's entries, which need not be one that a kernel takes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Dtype {
            $(#[doc = concat!("`", $name, "`.")] $(#[$doc])* $tag,)*
        }

        impl Dtype {
            /// The size of one entry.
            pub const fn bytes(self) -> usize {
                match self {
                    $(Self::$tag => $bytes,)*
                }
            }

            /// The element type that has the same bytes, if one does.
            pub const fn element_type(self) -> Option<ElementType> {
                match self {
                    $(Self::$tag => $element,)*
                }
            }

            /// The inverse of [`element_type`](Self::element_type).
            pub fn of(element: ElementType) -> Option<Self> {
                [$(Self::$tag),*].into_iter().find(|it| it.element_type() == Some(element))
            }
        }

        impl fmt::Display for Dtype {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$tag => $name,)*
                })
            }
        }
    };
}

dtypes! {
    Bool: "bool", 1, None;
    I8: "int8", 1, Some(ElementType::S8);
    I16: "int16", 2, None;
    I32: "int32", 4, Some(ElementType::S32);
    I64: "int64", 8, Some(ElementType::S64);
    U8: "uint8", 1, Some(ElementType::U8);
    U16: "uint16", 2, None;
    U32: "uint32", 4, Some(ElementType::U32);
    U64: "uint64", 8, Some(ElementType::U64);
    E4m3: "e4m3", 1, Some(ElementType::E4m3);
    E5m2: "e5m2", 1, Some(ElementType::E5m2);
    F16: "f16", 2, Some(ElementType::F16);
    Bf16: "bf16", 2, Some(ElementType::Bf16);
    F32: "f32", 4, Some(ElementType::F32);
    F64: "f64", 8, Some(ElementType::F64);
    C32: "complex64", 8, Some(ElementType::C32);
    C64: "complex128", 16, Some(ElementType::C64);
    /// NumPy saves most of ml_dtypes' types so. See [`Tensor::assume`](crate::Tensor::assume).
    Void8: "void8", 1, None;
    /// NumPy saves ml_dtypes' bfloat16 so.
    Void16: "void16", 2, None;
}

impl Dtype {
    /// Whether every value of the type is a whole number.
    pub const fn is_integer(self) -> bool {
        use Dtype::*;
        matches!(self, Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64)
    }

    /// The type of each of its two parts, if it is complex.
    pub const fn part(self) -> Option<Self> {
        match self {
            Self::C32 => Some(Self::F32),
            Self::C64 => Some(Self::F64),
            _ => None,
        }
    }

    /// The types that untyped entries may stand for. There are none if the file names the type.
    pub const fn candidates(self) -> &'static [Self] {
        match self {
            Self::Void8 => &[Self::E4m3, Self::E5m2],
            Self::Void16 => &[Self::Bf16],
            _ => &[],
        }
    }
}
