//! Where a launch's results go, as the host sees it.

use crate::{options::Triangle, view::View};
use falchion_array::Shape;
use falchion_epilogue::{Epilogue, Stored, Values};

/// An epilogue and its matrices, in the kernel's orientation.
#[non_exhaustive]
pub struct Destination<E: Epilogue> {
    /// The shape of each.
    pub shape: Shape,
    /// The inputs, or `None` for one that reads as zero.
    pub inputs: <E::Inputs as Values>::Each<Option<View>>,
    /// The outputs.
    pub outputs: <Stored<E> as Values>::Each<View>,
    /// Those of the one output, if that is [block-scaled](crate::block_scaled) by rows.
    pub scales: Option<View>,
    /// The part of the outputs that is written, if that is not all of them.
    pub triangle: Option<Triangle>,
    /// The epilogue.
    pub epilogue: E,
    /// Whether that is the transpose of what the caller asked for.
    pub is_transposed: bool,
    /// The address of the workspace's slots, each a cluster's tile of sums in row-major order.
    pub slots: u64,
    /// How many there are.
    pub slot_count: u32,
    /// The address of the workspace's terms, if the epilogue reduces.
    pub(crate) terms: u64,
}

impl<E: Epilogue> Destination<E> {
    /// The inputs that are read.
    pub fn inputs_read(&self) -> impl Iterator<Item = &View> {
        self.inputs.as_ref().iter().flatten()
    }
}
