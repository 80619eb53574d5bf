//! The numbers that files hold, and what becomes of them in each element type.

use crate::{Dtype, Error, Result};
use falchion_numeric::{ElementType, Float, Number, Overflow, Rounding, bf16, e4m3, e5m2, half_t};
use std::fmt;

/// Any number that a file can hold, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Entry {
    Signed(i64),
    Unsigned(u64),
    Real(f64),
}

impl Entry {
    /// Replaces `entries` with those that these little-endian `bytes` stand for.
    pub(crate) fn decode(dtype: Dtype, bytes: &[u8], entries: &mut Vec<Self>) -> Result<()> {
        macro_rules! decode {
            ($type:ty, $entry:expr) => {{
                let stored = bytes.as_chunks::<{ size_of::<$type>() }>().0.iter();
                entries.extend(stored.map(|&bytes| $entry(bytemuck::cast::<_, $type>(bytes))))
            }};
        }
        fn signed(value: impl Into<i64>) -> Entry {
            Entry::Signed(value.into())
        }
        fn real(value: impl Float) -> Entry {
            Entry::Real(value.as_f64())
        }
        entries.clear();
        match dtype {
            Dtype::Bool => decode!(u8, |byte| signed(byte != 0)),
            Dtype::I8 => decode!(i8, signed),
            Dtype::I16 => decode!(i16, signed),
            Dtype::I32 => decode!(i32, signed),
            Dtype::I64 => decode!(i64, signed),
            Dtype::U8 => decode!(u8, signed),
            Dtype::U16 => decode!(u16, signed),
            Dtype::U32 => decode!(u32, signed),
            Dtype::U64 => decode!(u64, Self::Unsigned),
            Dtype::E4m3 => decode!(e4m3, real),
            Dtype::E5m2 => decode!(e5m2, real),
            Dtype::F16 => decode!(half_t, real),
            Dtype::Bf16 => decode!(bf16, real),
            Dtype::F32 => decode!(f32, real),
            Dtype::F64 => decode!(f64, real),
            Dtype::C32 | Dtype::C64 => return Err(Error::Complex),
            Dtype::Void8 | Dtype::Void16 => return Err(Error::Untyped(dtype)),
        }
        Ok(())
    }

    /// The nearest `T`, ties to even, rounded once.
    #[inline]
    pub(crate) fn nearest<T: Number>(self) -> T {
        match self {
            Self::Signed(value) => value.convert(),
            Self::Unsigned(value) => value.convert(),
            Self::Real(value) => value.convert(),
        }
    }

    /// As a `T`, unless that is an integer type that lacks it or a float type that it overflows.
    #[inline]
    pub(crate) fn convert<T: Number>(self) -> Option<T> {
        // `nearest` would saturate these two, as the GPU does.
        fn unclipped<F: Float, T: Number>(value: f64) -> T {
            bytemuck::cast(F::round_with(value, Rounding::NearestEven, Overflow::Infinite))
        }
        let value = match T::TYPE {
            ElementType::E4m3 => unclipped::<e4m3, T>(self.nearest()),
            ElementType::E5m2 => unclipped::<e5m2, T>(self.nearest()),
            _ => self.nearest(),
        };
        let fits = match T::TYPE {
            ElementType::U64 => self.whole() == Some(value.convert::<u64>().into()),
            element if element.is_integer() => self.whole() == Some(value.convert::<i64>().into()),
            _ => {
                let [found, exact]: [f64; 2] = [value.convert(), self.nearest()];
                found.is_finite() || found == exact || exact.is_nan()
            }
        };
        fits.then_some(value)
    }

    #[inline]
    fn whole(self) -> Option<i128> {
        match self {
            Self::Signed(value) => Some(value.into()),
            Self::Unsigned(value) => Some(value.into()),
            Self::Real(value) => (value.fract() == 0.0).then_some(value as i128),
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

#[cfg(test)]
mod tests {
    use super::{Entry::*, *};

    #[test]
    fn an_integer_type_takes_only_its_own_values() {
        assert_eq!(Signed(-128).convert(), Some(i8::MIN));
        assert_eq!(Real(-0.0).convert(), Some(0u8));
        assert_eq!(Unsigned(u64::MAX).convert(), Some(u64::MAX));
        let wraps = [Signed(128), Signed(-129), Signed(1 << 32), Unsigned(u64::MAX)];
        let reals = [0.5, 1e-300, f64::NAN, f64::INFINITY].map(Real);
        for entry in wraps.into_iter().chain(reals) {
            assert_eq!(entry.convert::<i8>(), None, "{entry}");
        }
        for entry in [Real(2f64.powi(63)), Unsigned(1 << 63)] {
            assert_eq!(entry.convert::<i64>(), None, "{entry}");
        }
    }

    #[test]
    fn a_long_integer_is_rounded_once() {
        let tie = (1 << 60) + (1 << 52);
        let exact = |value: i64| Some(bf16::from_f32(value as f32));
        assert_eq!(Signed(tie).convert(), exact(1 << 60));
        assert_eq!(Signed(tie + 1).convert(), exact((1 << 60) + (1 << 53)));
    }

    #[test]
    fn an_infinity_overflows_only_a_type_without_one() {
        let infinity = Real(f64::NEG_INFINITY);
        assert_eq!(infinity.convert(), Some(bf16::NEG_INFINITY));
        assert_eq!(infinity.convert().map(e5m2::as_f32), Some(f32::NEG_INFINITY));
        assert_eq!(infinity.convert::<e4m3>(), None);
    }

    #[test]
    fn no_float_type_overflows_or_clips() {
        assert_eq!(Real(f64::MIN).convert::<bf16>(), None);
        assert_eq!(Real(65519.0).convert(), Some(half_t::MAX));
        assert_eq!(Real(65520.0).convert::<half_t>(), None);
        assert_eq!(Real(1e6).convert::<e5m2>(), None);
        assert_eq!(Signed(448).convert().map(e4m3::as_f32), Some(448.0));
        assert_eq!(Signed(480).convert::<e4m3>(), None);
    }
}
