//! alpha and beta, as a caller gives them.

use falchion_numeric::{Complex, bf16, half_t};

/// A real number that `f64` holds exactly, or a complex one.
pub trait Coefficient {
    /// Its value.
    fn to_complex(self) -> Complex<f64>;
}

macro_rules! reals {
    ($($type:ty)*) => {$(
        impl Coefficient for $type {
            fn to_complex(self) -> Complex<f64> {
                f64::from(self).into()
            }
        }
    )*};
}

reals!(f64 f32 half_t bf16 i32 u32 i16 u16 i8 u8 bool);

impl<T: Into<f64>> Coefficient for Complex<T> {
    fn to_complex(self) -> Complex<f64> {
        Complex::new(self.re.into(), self.im.into())
    }
}
