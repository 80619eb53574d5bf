//! What the host knows of a launch, from which each part makes its parameters.

use crate::{
    description::Description, options::Triangle, tile_schedule::TileSchedule, view::View,
    zero_points::ZeroPoints,
};
use falchion_arch::{
    GlobalPtr,
    tma::{TensorMap, TensorMapSpec},
    wgmma::Major,
};
use falchion_epilogue::Gating;

/// One launch of a GEMM kernel, in the kernel's orientation: if it computes Bᵀ·Aᵀ, its first operand
/// is the caller's B.
pub struct Preparation<'a> {
    /// The kernel.
    pub kernel: &'a Description,
    /// m by k, and n by k, each as the kernel's [`loading`](Description::loading) asks. If they are
    /// not read, there are none and no tile has a step.
    pub operands: Option<[View; 2]>,
    /// That of a gated kernel, if the operands are read.
    pub gate: Option<Gate>,
    /// If the operands are [block-scaled](crate::block_scaled), their scales, with k along the rows.
    pub block_scales: Option<[View; 2]>,
    /// The matrices of the batch, and the rows and the columns of clusters' tiles in each.
    pub tile_counts: [u32; 3],
    /// Whether each operand is to be conjugated.
    pub conjugates: [bool; 2],
    /// The part of the output that is written, if that is not all of it.
    pub triangle: Option<Triangle>,
    /// Whether it does compute Bᵀ·Aᵀ.
    pub is_transposed: bool,
    /// How many clusters are launched.
    pub clusters: u32,
    /// The steps of the busiest of them.
    pub most_steps: u64,
    /// [`Epilogue::ACCEPTS_ANY_SUMS`](falchion_epilogue::Epilogue::ACCEPTS_ANY_SUMS).
    pub accepts_any_sums: bool,
    pub(crate) majors: [Major; 2],
    pub(crate) bit_counts: [BitCounts; 2],
    pub(crate) zero_points: ZeroPoints,
    /// The address of the list of groups, or of their tiles.
    pub(crate) tile_list: u64,
    /// That of the index by which they are gathered.
    pub(crate) gather_index: u64,
    pub(crate) schedule: TileSchedule,
    pub(crate) encoder: &'a dyn Fn(&TensorMapSpec) -> TensorMap,
}

impl Preparation<'_> {
    /// The steps along k of a whole tile.
    pub fn steps(&self) -> u32 {
        self.schedule.steps
    }

    /// Which axis is contiguous in the operand of this `index`.
    pub fn major(&self, index: usize) -> Major {
        self.majors[index]
    }

    /// The device's form of `spec`. If it refuses that, the launch fails with its error.
    pub fn encode(&self, spec: &TensorMapSpec) -> TensorMap {
        (self.encoder)(spec)
    }

    /// The same launch, with its gate as the first operand.
    pub(crate) fn of_gate(&self) -> Self {
        let operands = self.operands.zip(self.gate).map(|([_, b], gate)| [gate.view, b]);
        Self { operands, ..*self }
    }

    /// Its gate's. Any will do if the operands are not read.
    pub(crate) fn gating(&self) -> Gating {
        self.gate.map_or(Gating::Silu, |gate| gate.gating)
    }
}

/// A second matrix of weights, with the shape and type of the first. The activation of each of its sums
/// multiplies the same sum of that.
#[derive(Clone, Copy, Debug)]
pub struct Gate {
    /// With k along its rows.
    pub view: View,
    /// That activation.
    pub gating: Gating,
}

/// How many bits are set in each row of an operand.
#[derive(Clone, Copy, Debug, bytemuck::Zeroable)]
#[repr(C)]
pub struct BitCounts {
    /// Null if the sums are to stay AND's. A matrix has an even number of counts.
    pub(crate) base: GlobalPtr<i32>,
    /// In counts, and zero where one matrix serves the whole batch.
    pub(crate) batch_stride: u64,
    /// The operand's rows.
    pub(crate) rows: u32,
}
