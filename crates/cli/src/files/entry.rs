//! The numbers that files hold, and what becomes of them in each element type.

use falchion::{Number, bf16, bin1, e4m3, e5m2, half_t, s4, u4};
use std::fmt;

/// Any number that a file can hold, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Entry {
    Signed(i64),
    Unsigned(u64),
    Real(f64),
}

impl Entry {
    /// The nearest `T`, ties to even, rounded once.
    fn nearest<T: Number>(self) -> T {
        match self {
            Self::Signed(value) => value.convert(),
            Self::Unsigned(value) => value.convert(),
            Self::Real(value) => value.convert(),
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(value) => write!(f, "{value}"),
            Self::Unsigned(value) => write!(f, "{value}"),
            // `Display` would write out all 301 digits of 1e300.
            Self::Real(value) => write!(f, "{value:?}"),
        }
    }
}

/// An entry in an element type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Converted<T> {
    /// It is in range, and was rounded if `T` is a float.
    Fits(T),
    /// It is beyond a float type's range, and became its [`extremes`].
    Overflows(T),
    /// An integer type does not have it.
    Misfit,
}

/// An element type that entries convert to.
pub(crate) trait FromEntry: Number {
    fn from_entry(entry: Entry) -> Converted<Self>;
}

/// The least and the greatest that conversion to `T` gives.
pub(super) fn extremes<T: Number>() -> [f64; 2] {
    [f64::NEG_INFINITY, f64::INFINITY].map(|end| end.convert::<T>().convert())
}

/// Every value of these types is an `f64`, so no other entry can compare equal to one.
fn exactly<T: Number>(entry: Entry) -> Converted<T> {
    let value = entry.nearest::<T>();
    if value.convert::<f64>() == entry.nearest::<f64>() {
        Converted::Fits(value)
    } else {
        Converted::Misfit
    }
}

fn rounded<T: Number>(entry: Entry) -> Converted<T> {
    let value = entry.nearest::<T>();
    let overflows = value.convert::<f64>().is_infinite() && entry.nearest::<f64>().is_finite();
    if overflows { Converted::Overflows(value) } else { Converted::Fits(value) }
}

/// The 8-bit floats stop at their largest finite value, as the GPU's own conversion does.
fn saturated<T: Number>(entry: Entry) -> Converted<T> {
    let value = entry.nearest::<T>();
    let (magnitude, [_, largest]) = (entry.nearest::<f64>().abs(), extremes::<T>());
    if magnitude > largest { Converted::Overflows(value) } else { Converted::Fits(value) }
}

/// Saturation must not make an infinity finite in a type that has one.
fn to_e5m2(entry: Entry) -> Converted<e5m2> {
    match entry {
        Entry::Real(f64::INFINITY) => Converted::Fits(e5m2::from_bits(0x7C)),
        Entry::Real(f64::NEG_INFINITY) => Converted::Fits(e5m2::from_bits(0xFC)),
        _ => saturated(entry),
    }
}

macro_rules! from_entry {
    ($($convert:ident: $($type:ty),+;)+) => {$($(
        impl FromEntry for $type {
            fn from_entry(entry: Entry) -> Converted<Self> {
                $convert(entry)
            }
        }
    )+)+};
}

from_entry! {
    exactly: i32, i8, u8, s4, u4, bin1;
    rounded: half_t, bf16, f32, f64;
    saturated: e4m3;
    to_e5m2: e5m2;
}

#[cfg(test)]
mod tests {
    use super::{Converted::*, Entry::*, *};

    #[test]
    fn an_integer_type_takes_only_its_own_values() {
        assert_eq!(i8::from_entry(Signed(-128)), Fits(-128));
        assert_eq!(u8::from_entry(Real(-0.0)), Fits(0));
        assert_eq!(i32::from_entry(Real(16_777_217.0)), Fits(16_777_217));
        let wraps = [Signed(128), Signed(-129), Signed(1 << 32), Unsigned(u64::MAX)];
        let reals = [0.5, 1e-300, f64::NAN, f64::INFINITY].map(Real);
        for entry in wraps.into_iter().chain(reals) {
            assert_eq!(i8::from_entry(entry), Misfit, "{entry}");
        }
    }

    #[test]
    fn a_long_integer_is_rounded_once() {
        let tie = (1 << 60) + (1 << 52);
        let exact = |value: i64| Fits(bf16::from_f32(value as f32));
        assert_eq!(bf16::from_entry(Signed(tie)), exact(1 << 60));
        assert_eq!(bf16::from_entry(Signed(tie + 1)), exact((1 << 60) + (1 << 53)));
    }

    #[test]
    fn an_infinity_overflows_only_a_type_without_one() {
        let infinity = Real(f64::NEG_INFINITY);
        assert_eq!(bf16::from_entry(infinity), Fits(bf16::NEG_INFINITY));
        assert!(matches!(e5m2::from_entry(infinity), Fits(it) if Real(it.convert()) == infinity));
        assert_eq!(e4m3::from_entry(infinity), Overflows((-448).convert()));
    }

    #[test]
    fn a_finite_overflow_is_infinite_but_in_8_bits() {
        assert_eq!(bf16::from_entry(Real(f64::MIN)), Overflows(bf16::NEG_INFINITY));
        assert_eq!(e5m2::from_entry(Real(1e6)), Overflows(57344.convert()));
        assert_eq!(e4m3::from_entry(Signed(448)), Fits(448.convert()));
    }
}
