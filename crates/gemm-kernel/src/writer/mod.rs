//! Writers: from a warp's sums, through the epilogue, to global memory.
//!
//! A writer works on patches of 16 rows and at most 64 columns of sums, each held by one warp, so it needs no barrier wider
//! than a warp.
//!
//! Their longest functions are forced inline only for the GPU, so that the host copies of all
//! kernels with one epilogue share them.

mod hopper;
mod in_place;
mod parcel;
mod partial;
mod plain;
mod staged;
mod tensor;
mod value;

pub(crate) use hopper::{HopperWriter, Style, Styled};
pub(crate) use partial::Partials;
pub(crate) use staged::{
    Abilities, Patch, Staging, StagingSlots, has_vectors, write_patches, write_runs,
};
pub(crate) use tensor::Tensor;
pub(crate) use value::{Sum, Value};
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use {hopper::tma_suits, parcel::Parcel};

use bytemuck::Zeroable;
use falchion_arch::{Param, field, hint, warp};
use falchion_epilogue::{Epilogue, Position, Shortcut, Values};

pub(crate) const PATCH_ROWS: u32 = 16;
pub(crate) const PATCH_COLUMNS: u32 = 64;
/// A lane loads or stores this many bytes of sums' worth of elements at once on [`Path::Vectors`].
pub(crate) const VECTOR_BYTES: usize = 16;

/// An epilogue for sums of type `S`.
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
    /// One output that TMA can store, a lean or plain epilogue, and no input that varies with both
    /// row and column.
    Tma,
    /// In every matrix, a row is one value repeated, or is contiguous and aligned for vectors.
    Vectors,
    /// Any strides and addresses.
    Elements,
    /// As `Tma`, for an output whose columns are contiguous. Such a problem is transposed instead
    /// where that is free, so only sparse and narrow kernels have this path and the next.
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
    /// Whether any input is read.
    pub(crate) has_inputs: bool,
    /// Whether any but the [zipped one](Epilogue::ZIPPED_INPUT) is.
    pub(crate) has_later_inputs: bool,
    /// Whether the epilogue is plain, and no input varies within a matrix; and in a kernel with TMA,
    /// whether the output has the type that the kernel favours.
    pub(crate) is_plain: bool,
    /// The epilogue's [shortcut](Epilogue::shortcut) if the output has that type.
    pub(crate) shortcut: Shortcut,
    pub(crate) inputs: <E::Inputs as Values>::Each<Tensor>,
    pub(crate) outputs: <E::Outputs as Values>::Each<Tensor>,
    pub(crate) partials: Partials,
    pub(crate) epilogue: E,
}

impl<E: Epilogue> Output<E> {
    /// The nearest position that is not past the edge.
    #[inline(always)]
    fn inside(&self, at: Position) -> Position {
        Position::new(at.batch, at.row.min(self.rows - 1), at.column.min(self.columns - 1))
    }

    /// A position as the epilogue sees it: in the caller's orientation, and never past the edge.
    #[inline(always)]
    fn logical(&self, at: Position) -> Position {
        let Position { row, column, .. } = self.inside(at);
        let (row, column) = if self.is_transposed { (column, row) } else { (row, column) };
        Position::new(at.batch, row, column)
    }
}

/// The input of this `index`, fetched afresh for the outputs at `origin`. The assembler would
/// otherwise test the types of all inputs once, and fill the registers with the answers.
#[inline(always)]
fn input<E: Epilogue>(output: Param<'_, Output<E>>, index: usize, origin: Position) -> Tensor {
    let Some(last) = E::Inputs::LEN.checked_sub(1) else { return Tensor::UNREAD };
    let hidden_zero = origin.column >> 31;
    let index = index.min(last) as u32 + hidden_zero;
    // SAFETY: no column of a tile reaches 2³¹, so the array has that index.
    unsafe { field!(output, Output<E>, inputs).item(index) }
}

/// The inputs throughout a matrix, if it has uniform ones.
///
/// # Safety
/// It has, and `at` is in a matrix of the batch.
#[inline(always)]
unsafe fn uniform_inputs<S: Sum, E: EpilogueOf<S>>(
    output: Param<'_, Output<E>>,
    at: Position,
) -> E::Inputs {
    if !output.has_inputs {
        return E::Inputs::from_fn(|_| Zeroable::zeroed());
    }
    // One load serves all inputs, since each lane takes another.
    let tensor = input(output, lane() as usize, at);
    // SAFETY: the caller's promise.
    let own: S::Value = unsafe { tensor.get(at, output.epilogue.is_exact()) };
    E::Inputs::from_fn(|index| own.in_lane(index as u32))
}

/// The lane's index. What is computed from this stays in the writer, and takes no register in the
/// main loop.
#[inline(always)]
fn lane() -> u32 {
    hint::computed_here(warp::lane_id().into()) as u32
}

/// A zero that the assembler takes to differ between lanes. What is computed from it stays out of the
/// uniform registers, of which there are few.
#[inline(always)]
pub(crate) fn own_zero() -> u32 {
    lane() / warp::WARP_SIZE
}

/// Where the sums of a part of a tile go.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    /// Its first position in A·B. If it `is_partial`, the batch is that of the slots.
    pub(crate) origin: Position,
    pub(crate) is_partial: bool,
}

impl Goal {
    /// For sums from `origin` on, which go to a `slot` if they are partial.
    #[inline(always)]
    pub(crate) fn new(origin: Position, slot: Option<u32>) -> Self {
        let origin = Position::new(slot.unwrap_or(origin.batch), origin.row, origin.column);
        Self { origin, is_partial: slot.is_some() }
    }
}

/// The position that is this many `rows` and `columns` on from `origin`.
#[inline(always)]
pub(crate) fn moved(origin: Position, rows: u32, columns: u32) -> Position {
    Position::new(origin.batch, origin.row + rows, origin.column + columns)
}
