//! What a GEMM does with each sum before it is stored.
//!
//! An [`Epilogue`] is a function of values. It sees no pointer, tile or layout: the kernel does
//! the bounds, the loads, the conversions and the stores.
//!
//! ```
//! use falchion_epilogue::{Epilogue, LinearCombination, Position};
//!
//! let (sum, c, unread) = (3.0, 8.0, 0.0);
//! let epilogue = LinearCombination::new(2.0f32, 0.5);
//! assert_eq!(epilogue.apply(sum, [c, unread, unread], Position::new(0, 4, 7)), 10.0);
//! ```
#![no_std]

mod activation;
mod complex_combination;
mod epilogue;
mod fused_combination;
mod integer_combination;
mod linear_combination;
mod mode;
mod outputs;
mod params;
mod position;
mod sums;
mod values;

pub use activation::{Activation, Gating};
pub use complex_combination::ComplexCombination;
pub use epilogue::{Epilogue, Fragment, Input, Stored, SumOf, Term, is_in_mode};
pub use fused_combination::{FusedCombination, Fusion};
pub use integer_combination::IntegerCombination;
pub use linear_combination::{Factor, LinearCombination, ScaleMode};
pub use mode::{InputShape, Mode};
pub use outputs::{Max, Outputs, Reduced, Reduction, Total};
pub use params::LinearCombinationParams;
pub use position::Position;
pub use sums::{Sums, WithNeighbour};
pub use values::{IntOrFloat, Scalar, Values};
