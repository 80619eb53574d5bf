//! An oracle and a testbed for GEMMs. They share no code with the kernels.
//!
//! ```
//! use falchion_array::Layout;
//! use falchion_reference::{Expected, HostMatrix};
//!
//! let a = HostMatrix::new(&[1.0f32, 2.0], Layout::row_major((1, 2)));
//! let b = HostMatrix::new(&[3.0f32, 4.0], Layout::row_major((2, 1)));
//! let d = |value| Expected::new(a, b).check(HostMatrix::new(&[value], Layout::row_major((1, 1))));
//! assert!(d(11.0f32).is_ok());
//! assert!(d(11.000001).is_err());
//! ```

mod format;
mod host_matrix;
mod oracle;
mod random;
mod testbed;

pub use host_matrix::HostMatrix;
pub use oracle::{Expected, Mismatch};
pub use random::{normal, small_integers, uniform};
pub use testbed::{Case, Factors, Failure, Fill, Placement, Side, StagedCase, Testbed};
