//! Shapes, layouts and swizzles for host and GPU code.
//!
//! ```
//! use falchion_array::Layout;
//!
//! let layout = Layout::row_major((2, 3));
//! assert_eq!(layout.offset(0, 1, 2), 5);
//! assert_eq!(layout.transposed().offset(0, 2, 1), 5);
//! ```
#![no_std]

mod layout;
mod shape;
mod swizzle;

pub use layout::{Layout, Strides};
pub use shape::Shape;
pub use swizzle::Swizzle;
