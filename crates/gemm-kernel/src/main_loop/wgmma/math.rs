//! What the wgmma loop multiplies.

use super::Row;
use crate::{OperandType, SparseElement, sealed::Sealed, writer::Sum};
use core::marker::PhantomData;
use falchion_arch::wgmma::Operand;
use falchion_numeric::{ElementType, bf16, bin1, e4m3, e5m2, half_t, tf32};

/// A 2:4 sparse A, and a dense B, of type `T`.
#[derive(Debug)]
pub struct Sparse<T>(PhantomData<T>);

/// 8-bit floats `T` whose sums stay in the tensor core, which keeps only 14 bits of them.
#[derive(Debug)]
pub struct Fast<T>(PhantomData<T>);

/// A type that wgmma multiplies.
pub trait WgmmaElement:
    Operand<Sum: Sum>
    + OperandType<Twin: Operand<Sum = <Self as Operand>::Sum, Family = <Self as Operand>::Family>>
{
    /// The output that the writer is fastest for.
    const PLAIN_OUTPUT: ElementType;
}

/// An element type, alone or within [`Sparse`] or [`Fast`].
#[diagnostic::on_unimplemented(
    message = "wgmma does not multiply `{Self}`",
    note = "it multiplies half_t, bf16, tf32, e4m3, e5m2, i8, u8 and bin1; f32 and f64 need `Multistage`"
)]
pub trait WgmmaMath: Sealed {
    #[doc(hidden)]
    type Element: WgmmaElement;
    /// Room for one step of a row of A.
    #[doc(hidden)]
    type RowOfA;
    /// Room for a row of the writer's staging.
    #[doc(hidden)]
    type StagingRow;
    #[doc(hidden)]
    const IS_SPARSE: bool = false;
    #[doc(hidden)]
    const IS_FAST: bool = false;
}

macro_rules! elements {
    ($($($type:ty),+ => $output:ident;)*) => {$($(
        impl WgmmaElement for $type {
            const PLAIN_OUTPUT: ElementType = ElementType::$output;
        }

        impl Sealed for $type {}

        impl WgmmaMath for $type {
            type Element = Self;
            type RowOfA = Row;
            type StagingRow = [u32; 64];
        }
    )+)*};
}

elements! {
    half_t => F16;
    bf16, e4m3, e5m2 => Bf16;
    tf32 => F32;
    i8, u8, bin1 => S32;
}

impl<T> Sealed for Sparse<T> {}
impl<T> Sealed for Fast<T> {}

impl<T: WgmmaElement + SparseElement> WgmmaMath for Sparse<T> {
    type Element = T;
    type RowOfA = T::Row;
    /// Its steps are so short that it needs the room for a fifth stage.
    type StagingRow = [u32; 32];
    const IS_SPARSE: bool = true;
}

impl<T: WgmmaMath<Element: Operand<Family = e4m3>>> WgmmaMath for Fast<T> {
    type Element = T::Element;
    type RowOfA = T::RowOfA;
    type StagingRow = T::StagingRow;
    const IS_SPARSE: bool = T::IS_SPARSE;
    const IS_FAST: bool = true;
}
