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

mod integer_combination;
mod linear_combination;
mod params;
mod scaled_combination;
mod values;

pub use integer_combination::IntegerCombination;
pub use linear_combination::{Factor, LinearCombination, ScaleMode};
pub use params::LinearCombinationParams;
pub use scaled_combination::ScaledCombination;
pub use values::{IntOrFloat, Scalar, Values};

/// Where an output element is, as the caller sees D, whatever its layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// The matrix in the batch.
    pub batch: u32,
    /// The row.
    pub row: u32,
    /// The column.
    pub column: u32,
}

impl Position {
    /// This row and column of this matrix.
    #[inline(always)]
    pub const fn new(batch: u32, row: u32, column: u32) -> Self {
        Self { batch, row, column }
    }
}

/// Turns sums of A·B into output elements. The value itself carries its scalar parameters.
pub trait Epilogue: bytemuck::Pod {
    /// The sums behind one output. With `[f32; 2]`, output column `j` gets columns `2j` and
    /// `2j + 1` of A·B, and so the output is half as wide.
    type Sums: Values;
    /// One value from each extra matrix, such as C. A vector is a matrix with a stride of zero.
    type Inputs: Values;
    /// One value for each output matrix.
    type Outputs: Values;

    /// The inputs, by index, that usually have one value for each row. It is only a hint, with which
    /// such a vector costs Hopper's writer far less than a matrix does.
    const ROW_INPUTS: &[usize] = &[];
    /// The same for inputs with one value for each column.
    const COLUMN_INPUTS: &[usize] = &[];

    /// Computes the outputs at one position. At the edges it is also called on values whose
    /// result is dropped.
    fn apply(&self, sums: Self::Sums, inputs: Self::Inputs, at: Position) -> Self::Outputs;

    /// Whether the sums matter. If not, A and B are never read, and the sums are zero.
    fn reads_sums(&self) -> bool {
        true
    }

    /// Whether the input with this index matters. If not, it is never read, and is zero.
    fn reads_input(&self, index: usize) -> bool {
        let _ = index;
        true
    }

    /// Whether each [`IntOrFloat`] is an integer. Then its inputs and outputs have integer types.
    #[inline(always)]
    fn is_exact(&self) -> bool {
        false
    }

    /// Calls `body` once, with this epilogue or an equal one.
    ///
    /// A kernel's loop over elements is the body. An epilogue with modes can branch here, and pass
    /// a copy whose mode is a constant, which takes the branch out of the loop.
    #[inline(always)]
    fn specialise<R>(&self, mut body: impl FnMut(&Self) -> R) -> R {
        body(self)
    }

    /// A copy whose mode is a constant, if it is in the one mode that deserves code of its own.
    #[inline(always)]
    fn as_plain(&self) -> Option<Self> {
        Some(*self)
    }
}
