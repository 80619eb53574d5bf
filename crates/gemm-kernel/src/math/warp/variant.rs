//! What an operand may be at run time that changes the instructions of the loop.

use crate::load::GlobalOperand;
use falchion_arch::{wgmma::Major, wmma};
use falchion_numeric::{ElementType, bf16, bin1, e4m3, e5m2, half_t, s4, tf32, u4};

/// One form in which a kernel takes an operand. Each pair of them has its own copy of the loop.
pub trait Variant {
    /// Which axis is contiguous.
    const MAJOR: Major = Major::K;
    /// Whether it has the other format of the kernel's type.
    const IS_OTHER_FORMAT: bool = false;
    /// What WMMA calls that as A.
    type OfA: wmma::Order;
    /// And as B.
    type OfB: wmma::Order;

    /// Whether `operand` needs this variant or the [`Usual`] one, in a kernel for this `element`.
    #[inline(always)]
    fn choose(operand: &GlobalOperand, element: ElementType) -> VariantChoice {
        match (Self::MAJOR, operand.major) {
            (Major::K, _) if Self::IS_OTHER_FORMAT && operand.element != element => {
                VariantChoice::Other
            }
            (Major::K, _) | (Major::Mn, Major::K) => VariantChoice::Usual,
            (Major::Mn, Major::Mn) => VariantChoice::Other,
        }
    }
}

/// Which of a kernel's two variants an operand needs.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum VariantChoice {
    /// [`Usual`].
    Usual,
    /// The other one.
    Other,
}

/// The kernel's own type, with k contiguous.
pub struct Usual;
/// With m or n contiguous.
pub struct AlongMn;
/// The other format.
pub struct OtherFormat;

impl Variant for Usual {
    type OfA = wmma::RowMajor;
    type OfB = wmma::ColumnMajor;
}

impl Variant for AlongMn {
    const MAJOR: Major = Major::Mn;
    type OfA = wmma::ColumnMajor;
    type OfB = wmma::RowMajor;
}

impl Variant for OtherFormat {
    const IS_OTHER_FORMAT: bool = true;
    type OfA = wmma::RowMajor;
    type OfB = wmma::ColumnMajor;
}

/// The second variant of a type that `mma.sync` multiplies. `ldmatrix` cannot transpose bytes.
pub trait HasVariants {
    /// That of a dense operand.
    type Dense: Variant;
    /// A sparse matrix has one layout.
    type Sparse: Variant;
}

macro_rules! varies {
    ($($($type:ty),+: $dense:ty, $sparse:ty;)*) => {$($(
        impl HasVariants for $type {
            type Dense = $dense;
            type Sparse = $sparse;
        }
    )+)*};
}

varies! {
    half_t, bf16, tf32, f64: AlongMn, Usual;
    i8, u8, s4, u4, e4m3, e5m2: OtherFormat, OtherFormat;
    bin1: Usual, Usual;
}
