//! Writers: from a warp's sums, through the epilogue, to global memory.
//!
//! A writer works on patches of 16x64 sums, each held by one warp, so it needs no barrier wider
//! than a warp.

mod hopper;
mod staged;
mod tensor;

pub(crate) use hopper::HopperWriter;
pub(crate) use tensor::Tensor;

use falchion_epilogue::{Epilogue, Position, Values};

pub(crate) const PATCH_ROWS: u32 = 16;
pub(crate) const PATCH_COLUMNS: u32 = 64;
/// The elements that a lane loads or stores at once on [`Path::Vectors`].
pub(crate) const VECTOR: usize = 4;

/// One row of the shared memory that a warp passes its patches through.
pub(crate) type StagingRow = [f32; PATCH_COLUMNS as usize];
type Staging = [StagingRow; PATCH_ROWS as usize];

/// An epilogue that computes in `f32`.
pub trait FloatEpilogue:
    Epilogue<Sums: Values<Item = f32>, Inputs: Values<Item = f32>, Outputs: Values<Item = f32>>
{
}

impl<E> FloatEpilogue for E where
    E: Epilogue<Sums: Values<Item = f32>, Inputs: Values<Item = f32>, Outputs: Values<Item = f32>>
{
}

/// The fastest way to memory that the inputs and outputs of a launch allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Path {
    /// One output of the operands' type that TMA can store, and no input to read.
    Tma,
    /// Every matrix has contiguous rows that start at a multiple of [`VECTOR`] elements.
    Vectors,
    /// Any strides and addresses.
    Elements,
}

/// The epilogue and its matrices, in the kernel's orientation.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Output<E: Epilogue> {
    pub(crate) rows: u32,
    pub(crate) columns: u32,
    pub(crate) path: Path,
    /// Whether the kernel computes the transpose of what the caller asked for.
    pub(crate) is_transposed: bool,
    pub(crate) inputs: <E::Inputs as Values>::Each<Tensor>,
    pub(crate) outputs: <E::Outputs as Values>::Each<Tensor>,
    pub(crate) epilogue: E,
}

impl<E: Epilogue> Output<E> {
    /// Runs the epilogue, which sees the caller's orientation and never a position past the edge.
    #[inline(always)]
    fn apply(&self, sums: E::Sums, inputs: E::Inputs, at: Position) -> E::Outputs {
        let (row, column) = (at.row.min(self.rows - 1), at.column.min(self.columns - 1));
        let (row, column) = if self.is_transposed { (column, row) } else { (row, column) };
        self.epilogue.apply(sums, inputs, Position { row, column, ..at })
    }
}
