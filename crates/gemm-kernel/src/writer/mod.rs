//! Writers: from a warp's sums, through the epilogue, to global memory.
//!
//! A writer works on patches of 16x64 sums, each held by one warp, so it needs no barrier wider
//! than a warp.
//!
//! Their longest functions are forced inline only for the GPU, so that the host copies of all
//! kernels with one epilogue share them.

mod hopper;
mod parcel;
mod staged;
mod tensor;
mod value;
mod vector_inputs;

pub(crate) use hopper::HopperWriter;
pub(crate) use staged::{Staging, StagingRow, StagingSlots, write_patches};
pub(crate) use tensor::Tensor;
pub(crate) use value::{Sum, Value};
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use {
    parcel::Parcel,
    vector_inputs::{Varies, has_vector_inputs},
};

use falchion_epilogue::{Epilogue, Position, Values};

pub(crate) const PATCH_ROWS: u32 = 16;
pub(crate) const PATCH_COLUMNS: u32 = 64;
/// A lane loads or stores this many bytes of sums' worth of elements at once on [`Path::Vectors`].
pub(crate) const VECTOR_BYTES: usize = 16;

/// An epilogue for sums of type `S`.
#[diagnostic::on_unimplemented(
    message = "this main loop needs an epilogue whose sums are `{S}`",
    note = "the documentation of `falchion_epilogue::Scalar` gives its inputs and outputs"
)]
pub trait EpilogueOf<S: Sum>:
    Epilogue<Sums: Values<Item = S>, Inputs: Values<Item = S::Value>, Outputs: Values<Item = S::Value>>
{
}

impl<S: Sum, E> EpilogueOf<S> for E where
    E: Epilogue<
            Sums: Values<Item = S>,
            Inputs: Values<Item = S::Value>,
            Outputs: Values<Item = S::Value>,
        >
{
}

/// The fastest way to memory that the inputs and outputs of a launch allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[cfg_attr(target_arch = "nvptx64", allow(dead_code, reason = "only the host makes one"))]
pub(crate) enum Path {
    /// One output that TMA can store, and no input that varies within a matrix, but for those that
    /// the epilogue names as vectors.
    Tma,
    /// In every matrix, a row is one value repeated, or is contiguous and aligned for vectors.
    Vectors,
    /// Any strides and addresses.
    Elements,
    /// As `Tma`, for an output whose columns are contiguous. Such a problem is transposed instead
    /// unless an operand is sparse, so only the sparse kernels have this path and the next.
    TmaByColumns,
    /// As `Elements`, with neighbouring lanes going down a column.
    ElementsByColumns,
}

/// The epilogue and its matrices, in the kernel's orientation.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Output<E: Epilogue> {
    pub(crate) rows: u32,
    pub(crate) columns: u32,
    pub(crate) path: Path,
    /// Whether the kernel computes the transpose of what the caller asked for.
    pub(crate) is_transposed: bool,
    /// Whether no input varies within a matrix.
    pub(crate) has_uniform_inputs: bool,
    /// Whether, besides, the epilogue is plain and the output has the type that the kernel favours.
    pub(crate) is_plain: bool,
    pub(crate) inputs: <E::Inputs as Values>::Each<Tensor>,
    pub(crate) outputs: <E::Outputs as Values>::Each<Tensor>,
    pub(crate) epilogue: E,
}

impl<E: Epilogue> Output<E> {
    /// The inputs throughout a matrix, if it has uniform ones.
    ///
    /// # Safety
    /// `at` is inside the output.
    #[inline(always)]
    unsafe fn uniform_inputs<S: Sum>(&self, at: Position) -> E::Inputs
    where
        E: EpilogueOf<S>,
    {
        let is_exact = self.epilogue.is_exact();
        // SAFETY: the caller's promise.
        E::Inputs::from_fn(|index| unsafe { self.inputs.as_ref()[index].get(at, is_exact) })
    }

    /// Runs a [specialised](Epilogue::specialise) copy of the epilogue, which sees the caller's
    /// orientation and never a position past the edge.
    #[inline(always)]
    fn apply(&self, epilogue: &E, sums: E::Sums, inputs: E::Inputs, at: Position) -> E::Outputs {
        let (row, column) = (at.row.min(self.rows - 1), at.column.min(self.columns - 1));
        let (row, column) = if self.is_transposed { (column, row) } else { (row, column) };
        epilogue.apply(sums, inputs, Position::new(at.batch, row, column))
    }
}

/// The position that is this many `rows` and `columns` on from `origin`.
#[inline(always)]
pub(crate) fn moved(origin: Position, rows: u32, columns: u32) -> Position {
    Position::new(origin.batch, origin.row + rows, origin.column + columns)
}
