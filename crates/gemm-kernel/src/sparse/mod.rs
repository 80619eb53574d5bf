//! How a 2:4 sparse matrix is stored: in the very order in which warps read it.
//!
//! A matrix is bands of 16 rows, and a band is slices of 64 bytes of k, an even number of them. A
//! slice holds each lane's four registers of values, and then each word of metadata:
//!
//! ```text
//! | lane 0's values | lane 1's | ... | lane 31's | 16 or 32 words of metadata |
//!   16 bytes
//! ```
//!
//! So a step of a band is one run of memory, and a fragment takes two loads with no swizzle. The
//! metadata is stored so that zeros are valid, since loads past an edge bring zeros.

mod bands;
mod convert;
mod format;

pub use bands::{Bands, MAX_SPARSE_BYTES, MAX_SPARSE_COLUMNS};
pub use convert::{Compress, Expand, SparseParams};
pub use format::SparseElement;
pub(crate) use format::{Format, STEP_SLICES, decode};
