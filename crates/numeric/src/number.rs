//! Conversion between any two real types.

use crate::TypeTraits;

/// An integer or a real float: every type here but the complex ones.
pub trait Number: TypeTraits + PartialOrd + Nearest {
    /// The gap from one to the next value of a float type, and zero for an integer type.
    const EPSILON: f64;

    /// The nearest `T`, ties to even, rounding only once.
    ///
    /// A float overflows as in [`Float::round_from`](crate::Float::round_from), and needs the same
    /// GPU. An integer saturates, and takes NaN as zero. For other modes, see
    /// [`Float::round_with`](crate::Float::round_with) and [`math::round`](crate::math::round).
    ///
    /// ```
    /// use falchion_numeric::{Number, Rounding, math, s4};
    ///
    /// assert_eq!(2.5f32.convert::<i8>(), 2);
    /// assert_eq!(math::round(2.5f32, Rounding::Up).convert::<i8>(), 3);
    /// assert_eq!((-200).convert::<s4>().get(), -8);
    /// ```
    fn convert<T: Number>(self) -> T;
}

/// Conversion from the four types that hold all the others exactly. No other crate can name this.
pub trait Nearest {
    fn nearest_to_f32(value: f32) -> Self;
    fn nearest_to_f64(value: f64) -> Self;
    fn nearest_to_i64(value: i64) -> Self;
    fn nearest_to_u64(value: u64) -> Self;
}
