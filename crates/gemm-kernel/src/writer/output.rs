//! Where a launch's results go, as the kernel sees it.

use super::{
    destination::Destination,
    patch::spans,
    slots::Slots,
    tensor::Tensor,
    terms::{Terms, reduces},
};
use crate::{description::Description, options::Triangle, view::UNIT_BYTES};
use falchion_arch::{GlobalPtr, Param, field};
use falchion_epilogue::{Epilogue, Position, Stored, SumOf, Sums, Values, is_in_mode};

/// The widest accesses that all the matrices of a launch allow a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Access {
    /// In every matrix, a row is one value repeated, or is contiguous and aligned for vectors.
    Vectors,
    /// Any strides and addresses.
    Elements,
    /// The same, with neighbouring lanes going down a column.
    ElementsByColumns,
}

/// The parameters of [`Staged`](super::Staged): a [`Destination`], for threads that load and store.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Output<E: Epilogue> {
    pub(crate) epilogue: E,
    pub(crate) rows: u32,
    pub(crate) columns: u32,
    pub(crate) access: Access,
    pub(crate) is_transposed: bool,
    /// Whether the epilogue is in its first mode, and reads no input.
    pub(super) is_bare: bool,
    /// 1 for an upper triangle, -1 for a lower one, and otherwise 0.
    side: i8,
    pub(crate) slots: Slots,
    pub(crate) terms: Terms,
    pub(crate) outputs: <Stored<E> as Values>::Each<Tensor>,
    pub(crate) inputs: <E::Inputs as Values>::Each<Tensor>,
}

/// Whether the first mode of `E` reads none of its inputs, and so needs few registers.
pub(super) const fn has_bare_mode<E: Epilogue>() -> bool {
    matches!(E::MODES, [first, ..] if first.reads_nothing() && first.inputs.len() == E::Inputs::LEN)
}

/// Whether an output of `E` needs any sum but its own, or has a part in a reduction.
const fn has_company<E: Epilogue>() -> bool {
    E::Sums::COLUMNS > 1 || E::Sums::NEIGHBOUR > 0 || reduces::<E>()
}

impl<E: Epilogue> Output<E> {
    pub(crate) fn new(destination: &Destination<E>, kernel: &Description) -> Self {
        let Destination { shape, is_transposed, .. } = *destination;
        let (inputs, outputs) = (destination.inputs.as_ref(), destination.outputs.as_ref());
        let run = UNIT_BYTES / size_of::<SumOf<E>>();
        let access =
            if kernel.writes_columns && outputs.first().is_some_and(|d| d.runs_down_columns()) {
                Access::ElementsByColumns
            } else if !kernel.has_ragged_rows()
                && destination.inputs_read().chain(outputs).all(|it| it.has_vector_rows(run))
            {
                Access::Vectors
            } else {
                Access::Elements
            };
        Self {
            epilogue: destination.epilogue,
            rows: shape.rows as u32,
            columns: shape.columns as u32,
            access,
            is_transposed,
            is_bare: has_bare_mode::<E>()
                && destination.inputs_read().next().is_none()
                && is_in_mode(&destination.epilogue, 0),
            side: destination.triangle.map_or(0, |it| if it == Triangle::Upper { 1 } else { -1 }),
            slots: Slots { base: GlobalPtr::new(destination.slots), tile: kernel.cluster_tile() },
            terms: Terms::new(destination.terms, shape, is_transposed),
            outputs: Stored::<E>::each(|index| Tensor::of(&outputs[index])),
            inputs: E::Inputs::each(|index| {
                inputs[index].as_ref().map_or(Tensor::UNREAD, Tensor::of)
            }),
        }
    }

    #[inline(always)]
    pub(crate) fn is_inside(&self, at: Position) -> bool {
        at.row < self.rows && at.column < self.columns
    }

    /// Its epilogue with all that a bare one leaves out known to be so, if it is bare and each output
    /// needs only its own sum.
    #[inline(always)]
    pub(crate) fn bare(&self) -> Option<E> {
        let is_bare = const { has_bare_mode::<E>() && !has_company::<E>() } && self.is_bare;
        is_bare.then(|| self.epilogue.in_mode(0))
    }

    /// The same, if all of the output can also be written in vectors.
    #[inline(always)]
    pub(crate) fn bare_in_vectors(&self) -> Option<E> {
        self.bare().filter(|_| self.has_only_vectors())
    }

    /// Whether lanes that go along a row may store all that is inside.
    #[inline(always)]
    pub(super) fn has_whole_rows(&self) -> bool {
        self.access != Access::ElementsByColumns && self.side == 0
    }

    #[inline(always)]
    pub(crate) fn has_only_vectors(&self) -> bool {
        let run = (UNIT_BYTES / size_of::<SumOf<E>>()) as u32;
        self.access == Access::Vectors && self.side == 0 && self.columns.is_multiple_of(run)
    }

    /// Whether a position is within the triangle, if there is one.
    #[inline(always)]
    pub(super) fn is_in_triangle(&self, at: Position) -> bool {
        (at.column.wrapping_sub(at.row) as i32).wrapping_mul(self.side.into()) >= 0
    }

    /// The rows and columns of the sums that it takes.
    #[inline(always)]
    pub(crate) fn sum_extents(&self) -> [u32; 2] {
        let [down, across] = spans::<E>(self.is_transposed);
        [self.rows * down, self.columns * across]
    }

    /// A position as the epilogue sees it: in the caller's orientation, and never past the edge.
    #[inline(always)]
    pub(super) fn logical(&self, at: Position) -> Position {
        let (row, column) = (at.row.min(self.rows - 1), at.column.min(self.columns - 1));
        let (row, column) = if self.is_transposed { (column, row) } else { (row, column) };
        Position::new(at.batch, row, column)
    }

    /// The input of this `index`, fetched afresh for the outputs at `origin`. The assembler would
    /// otherwise test the types of all inputs once, and fill the registers with the answers.
    #[inline(always)]
    pub(crate) fn input(output: Param<'_, Self>, index: usize, origin: Position) -> Tensor {
        let Some(last) = E::Inputs::LEN.checked_sub(1) else { return Tensor::UNREAD };
        let hidden_zero = origin.column >> 31;
        let index = index.min(last) as u32 + hidden_zero;
        // SAFETY: no column of a tile reaches 2³¹, so the array has that index.
        unsafe { field!(output, Self, inputs).item(index) }
    }
}
