//! The element types that the program offers, and exact rounding into them.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use falchion::{ElementType, Float, bf16, half_t};

/// The types that `--type` and `--out-type` can name. [`with_element`] covers the same ones.
pub(crate) const TYPES: [ElementType; 5] =
    [ElementType::F16, ElementType::Bf16, ElementType::Tf32, ElementType::F32, ElementType::F64];

/// The type of the arrays that are multiplied as `operand`.
pub(crate) fn stored(operand: ElementType) -> ElementType {
    if operand == ElementType::Tf32 { ElementType::F32 } else { operand }
}

/// Evaluates `$body` with `$T` as the Rust type that the tag is [`stored`] as.
macro_rules! with_element {
    ($tag:expr, |$T:ident| $body:expr) => {
        with_element!(
            $crate::element::stored($tag), $T, $body,
            F16: falchion::half_t, Bf16: falchion::bf16, F32: f32, F64: f64
        )
    };
    ($tag:expr, $T:ident, $body:expr, $($variant:ident: $type:ty),*) => {
        match $tag {
            $(falchion::ElementType::$variant => {
                type $T = $type;
                $body
            })*
            other => unreachable!("{other} is not in `TYPES`"),
        }
    };
}
pub(crate) use with_element;

/// Parses the name of one of [`TYPES`].
pub(crate) fn parser() -> impl TypedValueParser<Value = ElementType> {
    PossibleValuesParser::new(TYPES.map(ElementType::name))
        .try_map(|name| TYPES.into_iter().find(|tag| tag.name() == name).ok_or("unknown type"))
}

/// Any number that a file can hold, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
    pub(crate) fn is_finite(self) -> bool {
        match self {
            Self::Integer(_) => true,
            Self::Real(value) => value.is_finite(),
        }
    }

    fn nearest_f32(self) -> f32 {
        match self {
            Self::Integer(value) => value as f32,
            Self::Real(value) => value as f32,
        }
    }

    /// The number itself if it is an `f32`, or else the neighbour whose last bit is set.
    ///
    /// That bit stands for all that was cut off, so rounding on to a narrower type gives what one
    /// rounding would. `half`'s `from_f64` does not: it drops low bits, and so sees false ties.
    fn odd_f32(self) -> f32 {
        let nearest = self.nearest_f32();
        let order = match self {
            Self::Integer(value) => Some(value.cmp(&(nearest as i128))),
            Self::Real(value) => value.partial_cmp(&nearest.into()),
        };
        match order {
            _ if nearest.to_bits() & 1 == 1 => nearest,
            Some(std::cmp::Ordering::Less) => nearest.next_down(),
            Some(std::cmp::Ordering::Greater) => nearest.next_up(),
            _ => nearest,
        }
    }
}

/// An element type that numbers from files convert to.
pub(crate) trait FromNumber: Float {
    /// The nearest value, ties to even, rounded once.
    fn from_number(number: Number) -> Self;
}

impl FromNumber for f32 {
    fn from_number(number: Number) -> Self {
        number.nearest_f32()
    }
}

impl FromNumber for f64 {
    fn from_number(number: Number) -> Self {
        match number {
            Number::Integer(value) => value as f64,
            Number::Real(value) => value,
        }
    }
}

impl FromNumber for half_t {
    fn from_number(number: Number) -> Self {
        Self::round_from(number.odd_f32())
    }
}

impl FromNumber for bf16 {
    fn from_number(number: Number) -> Self {
        Self::round_from(number.odd_f32())
    }
}

#[cfg(test)]
mod tests {
    use super::{Number::*, *};
    use falchion::TypeTraits;

    /// Tries each tie between neighbouring finite values, and the `f64` on either side of it.
    fn check_every_tie<T: FromNumber>(largest: u16) {
        for (bits, sign) in (0..largest).flat_map(|bits| [(bits, 0), (bits, 0x8000)]) {
            let [inner, outer] = [bits | sign, (bits + 1) | sign];
            let value = |bits| f64::from(bytemuck::cast::<u16, T>(bits).as_f32());
            let tie = value(inner).midpoint(value(outer)).to_bits();
            let round = |bits| bytemuck::cast::<T, u16>(T::from_number(Real(f64::from_bits(bits))));
            assert_eq!(round(tie - 1), inner);
            assert_eq!(round(tie), if bits % 2 == 0 { inner } else { outer });
            assert_eq!(round(tie + 1), outer);
        }
    }

    #[test]
    fn reals_are_rounded_once() {
        check_every_tie::<half_t>(half_t::MAX.to_bits());
        check_every_tie::<bf16>(bf16::MAX.to_bits());
    }

    #[test]
    fn integers_are_rounded_once() {
        let tie = (1 << 60) + (1 << 52);
        assert_eq!(bf16::from_number(Integer(tie)).as_f32() as i128, 1 << 60);
        assert_eq!(bf16::from_number(Integer(tie + 1)).as_f32() as i128, (1 << 60) + (1 << 53));
    }

    #[test]
    fn extremes_keep_their_kind_and_sign() {
        assert!(bf16::from_number(Real(f64::NAN)).is_nan());
        assert_eq!(bf16::from_number(Real(f64::MIN)), bf16::NEG_INFINITY);
        assert_eq!(bf16::from_number(Real(f64::INFINITY)), bf16::INFINITY);
        assert_eq!(bf16::from_number(Real(-1e-300)).to_bits(), 0x8000);
    }

    #[test]
    fn every_offered_type_is_dispatched_to_itself() {
        assert_eq!(TYPES.map(|tag| with_element!(tag, |T| T::TYPE)), TYPES.map(stored));
    }
}
