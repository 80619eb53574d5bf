//! Element types and arithmetic that give the same bits on a CPU and an NVIDIA GPU.
//!
//! ```
//! use falchion_numeric::{Float, bf16, math};
//!
//! let sum = math::fma(2.0, 0.5, 3.0 / 256.0);
//! assert_eq!(bf16::round_from(sum).to_bits(), 0x3F82);
//! ```
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(asm_experimental_arch))]

mod element;
mod float;
pub mod math;
mod sub_byte;
mod target;
mod tensor_float;

pub use element::{Element, ElementType};
pub use float::{Float, Float16};
pub use half::{bf16, f16 as half_t};
pub use math::Real;
pub use sub_byte::{bin1, s4, u4};
pub use tensor_float::tf32;
