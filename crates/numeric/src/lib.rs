//! Element types and arithmetic that give the same bits on a CPU and an NVIDIA GPU.
//!
//! ```
//! use falchion_numeric::{Float, Number, Overflow, Rounding, TypeTraits, bf16, e4m3, math};
//!
//! let sum = math::fma(2.0, 0.5, 3.0 / 256.0);
//! assert_eq!(bf16::round_from(sum).to_bits(), 0x3F82);
//!
//! // e⁵ is 148.4, and e4m3 has nothing between 144 and 160.
//! let power = math::exp(5.0f64);
//! assert_eq!(power.convert::<e4m3>().as_f32(), 144.0);
//! assert_eq!(e4m3::round_with(power, Rounding::Up, Overflow::Saturate).as_f32(), 160.0);
//! assert_eq!(power.convert::<i8>(), 127);
//! assert_eq!(e4m3::TYPE.name(), "e4m3");
//! ```
//!
//! | Trait | Types | Gives |
//! |---|---|---|
//! | [`TypeTraits`] | All | The run-time tag, and related types |
//! | [`Element`], [`SubByte`] | Those of whole bytes, and the rest | How they are stored |
//! | [`Number`] | All but [`Complex`] | Conversion from any to any |
//! | [`Float`], [`Float16`], [`Float8`] | The real floats | Rounding, singly and in pairs |
//! | [`Real`] | `f32` and `f64` | Arithmetic, and [`math`] |
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(asm_experimental_arch))]

mod conversion;
mod element;
mod float;
mod float8;
pub mod math;
mod microscaling;
mod number;
mod rounding;
mod sub_byte;
mod target;
mod tensor_float;
mod type_traits;
mod value;

pub use element::{Element, ElementType, TypeTraits};
pub use float::{Float, Float16};
pub use float8::{Float8, e4m3, e5m2};
pub use half::{bf16, f16 as half_t};
pub use math::Real;
pub use microscaling::{e2m1_value, e8m0_value};
pub use num_complex::Complex;
pub use number::Number;
pub use rounding::{Overflow, Rounding};
pub use sub_byte::{SubByte, bin1, s4, u4};
pub use target::rolled;
pub use tensor_float::tf32;
