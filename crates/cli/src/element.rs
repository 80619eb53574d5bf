//! The element types that the program offers, and the way from their tags to Rust types.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use falchion::ElementType::{self, *};

/// The types that `--type` can name.
pub(crate) const OPERANDS: [ElementType; 14] =
    [F16, Bf16, Tf32, F32, F64, C32, C64, E4m3, E5m2, S8, U8, S4, U4, B1];

/// The types that C and D can have. [`with_output`] covers the same ones.
pub(crate) const OUTPUTS: [ElementType; 10] = [F16, Bf16, F32, F64, C32, C64, S64, S32, S8, U8];

/// The type of the arrays that are multiplied as `operand`.
pub(crate) fn stored(operand: ElementType) -> ElementType {
    if operand == Tf32 { F32 } else { operand }
}

/// The type of D that kernels for `operand` usually write.
pub(crate) fn natural_output(operand: ElementType) -> ElementType {
    match operand {
        _ if operand.is_integer() => S32,
        _ if is_fp8(operand) => Bf16,
        _ => stored(operand),
    }
}

pub(crate) fn is_fp8(element: ElementType) -> bool {
    matches!(element, E4m3 | E5m2)
}

/// Whether the device holds several to a word, which must lie along k.
pub(crate) fn is_packed(element: ElementType) -> bool {
    element.bits() < 8
}

/// The `u32`s that hold `len` packed elements.
pub(crate) fn words(element: ElementType, len: usize) -> usize {
    len.div_ceil(u32::BITS as usize / element.bits())
}

/// Evaluates `$body` with `$T` as that one of the listed types which has the tag.
macro_rules! with_type {
    ($tag:expr, [$($type:ty),+], |$T:ident| $body:expr) => {
        match $tag {
            $(<$type as falchion::TypeTraits>::TYPE => {
                type $T = $type;
                $body
            })+
            other => unreachable!("{other} is not among {}", stringify!($($type),+)),
        }
    };
}
pub(crate) use with_type;

/// [`with_type`] for [`OUTPUTS`].
macro_rules! with_output {
    ($tag:expr, |$T:ident| $body:expr) => {
        $crate::element::with_type!(
            $tag,
            [falchion::half_t, falchion::bf16, f32, f64, falchion::Complex<f32>, falchion::Complex<f64>, i64, i32, i8, u8],
            |$T| $body
        )
    };
}
pub(crate) use with_output;

/// The same for those that are real.
macro_rules! with_real_output {
    ($tag:expr, |$T:ident| $body:expr) => {
        $crate::element::with_type!(
            $tag,
            [falchion::half_t, falchion::bf16, f32, f64, i64, i32, i8, u8],
            |$T| $body
        )
    };
}
pub(crate) use with_real_output;

/// Parses the value of `--type`.
pub(crate) fn operand_parser() -> impl TypedValueParser<Value = ElementType> {
    parser(OPERANDS.map(ElementType::name))
}

/// Parses the value of `--out-type`. It lets tf32 through, to be refused with an explanation.
pub(crate) fn output_parser() -> impl TypedValueParser<Value = ElementType> {
    let shown = OUTPUTS.map(|tag| PossibleValue::new(tag.name()));
    parser(shown.into_iter().chain([PossibleValue::new(Tf32.name()).hide(true)]))
}

fn parser(
    names: impl IntoIterator<Item = impl Into<PossibleValue>>,
) -> impl TypedValueParser<Value = ElementType> {
    PossibleValuesParser::new(names).try_map(|name| {
        ElementType::ALL.iter().copied().find(|tag| tag.name() == name).ok_or("unknown type")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use falchion::TypeTraits;

    #[test]
    fn every_output_type_is_dispatched_to_itself() {
        assert_eq!(OUTPUTS.map(|tag| with_output!(tag, |T| T::TYPE)), OUTPUTS);
    }

    #[test]
    fn every_type_with_a_kernel_is_offered() {
        let mut types = falchion::kernels().flat_map(|kernel| kernel.operand_types());
        assert_eq!(types.find(|tag| !OPERANDS.contains(tag)), None);
    }
}
