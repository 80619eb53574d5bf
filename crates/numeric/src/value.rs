//! The types that this crate defines compare and print by value, not by their bits.

use crate::{Float, Number, bin1, e4m3, e5m2, s4, tf32, u4};
use approx::{AbsDiffEq, RelativeEq};
use core::{cmp::Ordering, fmt};

macro_rules! by_value {
    ($($type:ty: $value:ident),*) => {$(
        impl PartialEq for $type {
            #[inline(always)]
            fn eq(&self, other: &Self) -> bool {
                self.$value() == other.$value()
            }
        }

        impl PartialOrd for $type {
            #[inline(always)]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.$value().partial_cmp(&other.$value())
            }
        }

        impl AbsDiffEq for $type {
            type Epsilon = f64;

            fn default_epsilon() -> f64 {
                Self::EPSILON
            }

            fn abs_diff_eq(&self, other: &Self, epsilon: f64) -> bool {
                self.convert::<f64>().abs_diff_eq(&other.convert(), epsilon)
            }
        }

        impl RelativeEq for $type {
            fn default_max_relative() -> f64 {
                Self::EPSILON
            }

            fn relative_eq(&self, other: &Self, epsilon: f64, max_relative: f64) -> bool {
                self.convert::<f64>().relative_eq(&other.convert(), epsilon, max_relative)
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.$value(), f)
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.$value(), f)
            }
        }
    )*};
}

by_value!(tf32: as_f32, e4m3: as_f32, e5m2: as_f32, s4: get, u4: get, bin1: get);
