//! Arrays, small matrices, quaternions and layouts, for host and GPU code alike.
//!
//! ```
//! use falchion_array::{Array, Layout, SmallMatrix, Vector};
//!
//! let sums = Array([10.0f32, 25.0, 4000.0]) * 0.5 + 1.0;
//! assert_eq!(sums.convert::<i8>(), Array([6, 14, 127]));
//!
//! let moved = SmallMatrix::<f32, 3, 3>::translation(Vector::new([3.0, 4.0]));
//! assert_eq!(moved * Vector::new([1.0, 1.0, 1.0]), Vector::new([4.0, 5.0, 1.0]));
//!
//! let layout = Layout::row_major((2, 3));
//! assert_eq!(layout.offset(0, 1, 2), 5);
//! assert_eq!(layout.transposed().offset(0, 2, 1), 5);
//! ```
//!
//! The types that hold numbers are [`Pod`](bytemuck::Pod) and compare with [`approx`]. They give
//! the same bits on a CPU and on any GPU from sm_75 on, where they need no local memory.
#![no_std]

#[macro_use]
mod operators;

mod aligned;
mod array;
mod layout;
mod matrix;
mod packed;
mod quaternion;
mod shape;
mod swizzle;

pub use aligned::{Alignable, AlignedArray};
pub use array::Array;
pub use layout::{BatchAxis, Layout, Strides};
pub use matrix::{SmallMatrix, Vector};
pub use packed::PackedArray;
pub use quaternion::Quaternion;
pub use shape::Shape;
pub use swizzle::Swizzle;
