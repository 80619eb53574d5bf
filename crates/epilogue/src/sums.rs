//! The sums that an epilogue takes at one position.

use crate::values::{Scalar, Values, sealed::Sealed};

/// The sums behind one output: a [`Scalar`], an array of them, or [`WithNeighbour`].
#[diagnostic::on_unimplemented(
    message = "an epilogue cannot take `{Self}` as its sums",
    note = "use `f32`, or an array of them; or `f64` for f64 operands, and `i32` for integers"
)]
pub trait Sums: Copy + Sealed {
    /// The type of each sum.
    type Item: Copy;
    /// How many columns of A·B make one column of D.
    const COLUMNS: usize;
    /// How far away the neighbour is, or zero if there is none.
    const NEIGHBOUR: u32 = 0;

    /// The sums, given that of each of its `own` columns, and that of its `neighbour`.
    fn gather(own: impl FnMut(usize) -> Self::Item, neighbour: impl FnOnce() -> Self::Item)
    -> Self;
}

#[diagnostic::do_not_recommend]
impl<V: Values> Sums for V {
    type Item = V::Item;
    const COLUMNS: usize = V::LEN;

    #[inline(always)]
    fn gather(own: impl FnMut(usize) -> V::Item, _: impl FnOnce() -> V::Item) -> Self {
        V::from_fn(own)
    }
}

/// The sums of column j of a row, and of column j ^ `DISTANCE`: the same place in the other half of
/// its group of twice `DISTANCE` columns. `DISTANCE` is a power of two, and D is whole groups wide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WithNeighbour<S, const DISTANCE: u32> {
    /// The sum at the output's own position.
    pub own: S,
    /// Its neighbour's.
    pub neighbour: S,
}

impl<S: Scalar, const DISTANCE: u32> Sealed for WithNeighbour<S, DISTANCE> {}

#[diagnostic::do_not_recommend]
impl<S: Scalar, const DISTANCE: u32> Sums for WithNeighbour<S, DISTANCE> {
    type Item = S;
    const COLUMNS: usize = 1;
    const NEIGHBOUR: u32 = {
        assert!(DISTANCE.is_power_of_two(), "the distance to a neighbour is a power of two");
        DISTANCE
    };

    #[inline(always)]
    fn gather(mut own: impl FnMut(usize) -> S, neighbour: impl FnOnce() -> S) -> Self {
        Self { own: own(0), neighbour: neighbour() }
    }
}
