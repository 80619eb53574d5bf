//! The roles of fragments, and the orders of their matrices.

use core::marker::PhantomData;

mod sealed {
    pub trait Sealed {}
}
use sealed::Sealed;

/// How a matrix lies in memory: [`RowMajor`] or [`ColumnMajor`].
pub trait Order: Sealed + Copy + 'static {
    /// Whether the elements of a row are adjacent.
    const IS_ROW_MAJOR: bool;
}

/// Each row is contiguous, and the stride leads from one row to the next.
#[derive(Clone, Copy, Debug)]
pub struct RowMajor;

/// Each column is contiguous, and the stride leads from one column to the next.
#[derive(Clone, Copy, Debug)]
pub struct ColumnMajor;

impl Sealed for RowMajor {}
impl Order for RowMajor {
    const IS_ROW_MAJOR: bool = true;
}

impl Sealed for ColumnMajor {}
impl Order for ColumnMajor {
    const IS_ROW_MAJOR: bool = false;
}

/// The role of the M x K left factor, loaded from memory in order `L`.
#[derive(Clone, Copy, Debug)]
pub struct MatrixA<L>(PhantomData<L>);

/// The role of the K x N right factor, loaded from memory in order `L`.
#[derive(Clone, Copy, Debug)]
pub struct MatrixB<L>(PhantomData<L>);

/// The role of the M x N sums.
#[derive(Clone, Copy, Debug)]
pub struct Accumulator;
