//! Block-scaled 8-bit floats: e4m3 codes, with an `f32` scale for each [`BLOCK`] columns of a row, or of that many rows.

mod quantise;
mod scales;

pub use quantise::{Quantise, QuantiseParams};
pub use scales::BlockScales;

use crate::view::View;

/// The columns that share a scale.
pub const BLOCK: u32 = 128;
/// The largest e4m3.
const LARGEST_CODE: f32 = 448.0;
/// A block of zeros is scaled as if it held this, so that its scale can be divided by.
const LEAST_MAGNITUDE: f32 = 1e-4;

/// The scales that a kernel takes of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scaling {
    /// The second operand has one for each [`BLOCK`] of its rows, as a checkpoint's weight does.
    SquareSecond,
    /// Either may have one for each row.
    Any,
}

/// Whether the rows of each square of `codes` have one of these `scales` in common.
pub fn has_squares(codes: &View, scales: &View) -> bool {
    let [rows, lines] = [codes, scales].map(|it| it.layout.shape().rows);
    lines < rows || lines <= 1
}

/// The scale of a block that has this `largest` magnitude, and what its values are multiplied by.
#[inline(always)]
pub(crate) fn scale_of(largest: f32) -> (f32, f32) {
    let scale = largest.max(LEAST_MAGNITUDE) / LARGEST_CODE;
    (scale, 1.0 / scale)
}
