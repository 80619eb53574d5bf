//! The part of a GEMM's arguments that is the same with any epilogue.

use crate::{
    argument::Argument,
    error::{Error, Result},
    multiplicand::Multiplicand,
};
use falchion_epilogue::Gating;
use falchion_gemm_kernel::{BitOp, OpClass, Schedule, Tiling, Triangle, ragged::Ragged};
use std::num::NonZeroU32;

/// What is multiplied, and how.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub(crate) a: Multiplicand<'a>,
    pub(crate) b: Multiplicand<'a>,
    pub(crate) gate: Option<(Multiplicand<'a>, Gating)>,
    /// Of A, and of B.
    pub(crate) zero_points: [Option<Argument<'a>>; 2],
    /// Their axis, and their ends.
    pub(crate) groups: Option<(Ragged, Argument<'a>)>,
    /// For each ragged row, the row that it takes of a matrix which starts where A does. Nothing checks those.
    pub(crate) gather_index: Option<Argument<'a>>,
    /// Whether it is one of a [`GemmList`](crate::GemmList).
    pub(crate) is_in_list: bool,
    pub(crate) bit_op: Option<BitOp>,
    pub(crate) rounds_to_tf32: bool,
    pub(crate) allows_fast_accumulation: bool,
    pub(crate) allows_fast_f32: bool,
    pub(crate) triangle: Option<Triangle>,
    pub(crate) is_batch_invariant: bool,
    pub(crate) op_class: Option<OpClass>,
    pub(crate) kernel: Option<&'a str>,
    pub(crate) sharing: Option<Sharing>,
    pub(crate) tiling: Option<Tiling>,
    pub(crate) is_transposed: Option<bool>,
}

/// A schedule that the caller has asked for, and that is not yet checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sharing {
    SplitK(u32),
    Schedule(Schedule),
}

impl Sharing {
    pub(crate) fn schedule(self) -> Result<Schedule> {
        match self {
            Self::SplitK(parts) => {
                NonZeroU32::new(parts).map(Schedule::SplitK).ok_or(Error::NoSplits)
            }
            Self::Schedule(schedule) => Ok(schedule),
        }
    }
}
