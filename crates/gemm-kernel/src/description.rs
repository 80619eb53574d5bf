//! What a host must know to choose a GEMM kernel and prepare its parameters.

use crate::{
    block_scaled::Scaling,
    cluster_shape::ClusterShape,
    operand_type::other_format_of,
    options::{BitOp, OpClass},
    ragged::Ragged,
    stage::{QuantisedTile, ScaledTile},
    tiling::Limits,
};
use falchion_arch::wgmma::Descriptor;
use falchion_numeric::ElementType;

/// How a kernel reads A or B, which decides the operands that it can read where they lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loading {
    /// By TMA, in either major.
    Tma,
    /// By TMA, and only with k contiguous.
    TmaAlongK,
    /// By TMA, and only with m or n contiguous.
    TmaAcrossK,
    /// In whole, aligned units of 16 bytes.
    Units,
    /// As `Units`, and only with k contiguous.
    UnitsAlongK,
    /// As `Units`, and only with m or n contiguous.
    UnitsAcrossK,
    /// As `Units` along m or n, and an element at a time along k.
    UnitsOrElements,
    /// In either major, at any alignment.
    Elements,
    /// At any strides.
    Strided,
    /// By TMA, from a copy in which each element is [split](crate::SplitTf32).
    Split,
}

impl Loading {
    /// Whether it needs k to be contiguous.
    pub const fn is_along_k(self) -> bool {
        matches!(self, Self::TmaAlongK | Self::UnitsAlongK | Self::Split)
    }

    /// Whether it needs m or n to be.
    pub const fn is_across_k(self) -> bool {
        matches!(self, Self::TmaAcrossK | Self::UnitsAcrossK)
    }
}

/// How much of D a kernel's launches write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// All of it.
    Whole,
    /// One [`Triangle`](crate::Triangle).
    Triangle,
    /// Either, as each launch says.
    Either,
}

impl Coverage {
    /// Whether a launch may write only a triangle.
    #[inline(always)]
    pub const fn has_triangle(self) -> bool {
        !matches!(self, Self::Whole)
    }
}

/// A kernel whose [`Description`] is known at compile time, so that a part can leave code out.
pub trait Described {
    /// That description.
    const DESCRIPTION: Description;
}

/// A kernel's types and tiling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// The type that it multiplies, beside that type's [other format](crate::OperandType::OtherFormat). A tf32
    /// kernel reads `f32`, and rounds it.
    pub operand: ElementType,
    /// Whether A is 2:4 sparse.
    pub is_sparse: bool,
    /// Whether A is [quantised](crate::quantised), and is decoded to the type of B.
    pub is_quantised: bool,
    /// Whether it sums the products of a [`Gate`](crate::Gate) too, which it loads beside its first operand.
    pub is_gated: bool,
    /// The scales that it takes, if its operands are [block-scaled](crate::block_scaled).
    pub scaling: Option<Scaling>,
    /// Whether D is block-scaled.
    pub scales_output: bool,
    /// Whether it takes zero points off its integers.
    pub has_zero_points: bool,
    /// The axis of its [groups](crate::ragged), if it has any.
    pub ragged: Option<Ragged>,
    /// Whether it [gathers](crate::GatherTma) those ragged rows from another matrix.
    pub gathers: bool,
    /// Whether a launch has a [list of problems](crate::ProblemList).
    pub takes_list: bool,
    /// Whether it leaves the sums of 8-bit floats in the tensor core, which keeps 14 bits of them.
    pub has_fast_accumulation: bool,
    /// What it can sum of bits, if those are its operands.
    pub bit_ops: &'static [BitOp],
    /// The instructions that it multiplies with.
    pub op_class: OpClass,
    /// The m, n and k of what a block multiplies in one step.
    pub tile: [u32; 3],
    /// How many steps of operands shared memory holds.
    pub stages: u32,
    /// The size of each. There is none if threads load operands straight to their registers.
    pub stage_bytes: u32,
    /// The shared memory of a block.
    pub shared_bytes: u32,
    /// The blocks that work as a cluster.
    pub cluster: ClusterShape,
    /// If a launch may choose [another tiling](Self::tiled), how far.
    pub limits: Option<Limits>,
    /// How many of its blocks it is built to fit one multiprocessor.
    pub blocks_per_sm: u32,
    /// Whether its writer can go down columns, so that it may compute Bᵀ·Aᵀ whatever D's layout.
    pub writes_columns: bool,
    /// How it reads its first operand, and its second.
    pub loading: [Loading; 2],
    /// The sets of warps that each write on their own. With two, one writes while the other multiplies.
    pub teams: u32,
    /// The rows of a tile that the warps of a team hold side by side.
    pub team_rows: u32,
    /// How many times so many rows a team holds, one set after the other: 1 or 2.
    pub stacked: u32,
    /// The most shared memory that the outputs of each pass through.
    pub staging_bytes: u32,
    /// Whether its writer can store by TMA.
    pub stores_by_tma: bool,
    /// Whether its scheduler can cut tiles along k.
    pub cuts_tiles: bool,
    /// Whether that gives out every tile.
    pub writes_every_tile: bool,
    /// How much of D it writes.
    pub coverage: Coverage,
    /// The warps, or threads, that take turns along k for one sum of a tile.
    pub k_slices: u32,
    /// Whether it is for batches of tiny matrices: a tile has one warp, or as few threads as it needs.
    pub is_tiny: bool,
}

impl Description {
    /// A kernel for dense operands that has no stages, and writes whole tiles by its lanes' own stores.
    pub(crate) const fn plain(
        operand: ElementType,
        op_class: OpClass,
        tile: [u32; 3],
        loading: [Loading; 2],
        shared_bytes: u32,
    ) -> Self {
        Self {
            operand,
            is_sparse: false,
            is_quantised: false,
            is_gated: false,
            scaling: None,
            scales_output: false,
            has_zero_points: false,
            ragged: None,
            gathers: false,
            takes_list: false,
            has_fast_accumulation: false,
            bit_ops: &[],
            op_class,
            tile,
            stages: 1,
            stage_bytes: 0,
            shared_bytes,
            cluster: ClusterShape::ONE,
            limits: None,
            blocks_per_sm: 1,
            writes_columns: false,
            loading,
            teams: 1,
            team_rows: tile[0],
            stacked: 1,
            staging_bytes: shared_bytes,
            stores_by_tma: false,
            cuts_tiles: false,
            writes_every_tile: true,
            coverage: Coverage::Whole,
            k_slices: 1,
            is_tiny: false,
        }
    }

    /// What a launch relies on beside its geometry, for a kernel's fingerprint.
    pub(crate) const fn signature(&self) -> [u32; 12] {
        let Self { operand, is_sparse, has_fast_accumulation, op_class, tile: [m, n, k], .. } =
            *self;
        let bit_op = match self.bit_ops {
            [first, ..] => *first as u32,
            [] => u32::MAX,
        };
        let [is_sparse, is_fast] = [is_sparse as u32, has_fast_accumulation as u32];
        [
            operand as u32,
            is_sparse,
            is_fast,
            op_class as u32,
            bit_op,
            m,
            n,
            k,
            self.is_gated as u32
                | (self.is_quantised as u32) << 1
                | (self.scaling.is_some() as u32) << 2
                | (matches!(self.scaling, Some(Scaling::Any)) as u32) << 3
                | (self.scales_output as u32) << 4
                | (self.has_zero_points as u32) << 5
                | (self.ragged.is_some() as u32) << 6
                | (self.has_ragged_rows() as u32) << 7
                | (self.gathers as u32) << 8
                | (self.takes_list as u32) << 9
                | (self.coverage as u32) << 10
                | (self.splits_f32() as u32) << 12,
            self.teams,
            self.stacked,
            self.staging_bytes,
        ]
    }

    /// Whether launches choose its tiling.
    #[inline(always)]
    pub const fn is_dynamic(&self) -> bool {
        self.limits.is_some()
    }

    /// Whether its threads load operands straight to their registers, as [`Skinny`](crate::Skinny)'s do.
    pub const fn is_skinny(&self) -> bool {
        self.stage_bytes == 0
    }

    /// Whether it is a [`Matvec`](crate::Matvec), with a gate or without.
    pub const fn is_matvec(&self) -> bool {
        self.tile[1] == 1
    }

    /// Whether it is a [`Gemv`](crate::Gemv).
    pub const fn is_gemv(&self) -> bool {
        matches!(self.loading[0], Loading::Strided) && !self.is_tiny
    }

    /// Whether its load is [`BoxTma`](crate::BoxTma).
    pub const fn loads_boxes(&self) -> bool {
        matches!(self.loading[0], Loading::Tma) && !matches!(self.op_class, OpClass::Wgmma)
    }

    /// Whether it makes each product of `f32` from [several of tf32](crate::SplitTf32).
    pub const fn splits_f32(&self) -> bool {
        matches!(self.loading[0], Loading::Split)
    }

    /// Whether a block goes on to other tiles. If not, a launch has one for each.
    pub const fn is_persistent(&self) -> bool {
        !(self.is_skinny() && self.is_quantised || self.is_matvec())
    }

    /// The rows that it loads and multiplies for a tile.
    pub const fn summed_rows(&self) -> u32 {
        if self.is_gated { 2 * self.tile[0] } else { self.tile[0] }
    }

    /// What a stage of a [dynamic](Self::is_dynamic) kernel has for its first operand.
    pub const fn first_stage_bytes(&self) -> u32 {
        let row = if self.is_quantised {
            size_of::<QuantisedTile<1>>() as u32
        } else {
            Descriptor::ROW_BYTES
        };
        let scales = if self.scaling.is_some() { size_of::<ScaledTile<0>>() as u32 } else { 0 };
        self.summed_rows() * row + scales
    }

    /// Whether its operands have forms that it could not exchange.
    pub(crate) const fn has_fixed_order(&self) -> bool {
        self.is_sparse || self.is_quantised || self.is_gated || self.has_ragged_rows()
    }

    /// Whether its columns are D's rows, in [groups](crate::ragged).
    #[inline(always)]
    pub const fn has_ragged_rows(&self) -> bool {
        matches!(self.ragged, Some(Ragged::Rows))
    }

    /// Whether it never computes Bᵀ·Aᵀ, since scales must run along its own axes.
    pub const fn is_upright(&self) -> bool {
        self.scales_output || matches!(self.scaling, Some(Scaling::SquareSecond))
    }

    /// Whether its teams share each tile, as [`Staggered`](crate::Staggered)'s do.
    pub const fn is_staggered(&self) -> bool {
        self.written_rows() < self.tile[0]
    }

    /// Whether its warpgroups take turns, each with tiles of its own.
    pub const fn is_ping_pong(&self) -> bool {
        self.teams > 1 && !self.is_staggered()
    }

    /// The rows and columns of a cluster's tile.
    pub const fn cluster_tile(&self) -> [u32; 2] {
        let [down, across] = self.cluster.plane();
        [self.tile[0] * down, self.tile[1] * across]
    }

    /// The row, and the index along that, of the part of a tile that has this `index`, if parts have
    /// the [team's rows](Self::team_rows) and this many are side by side.
    #[inline(always)]
    pub(crate) const fn place_of(&self, index: u32, across: u32) -> [u32; 2] {
        // There are at most two rows of them, which spares a division.
        match self.stacked == 1 || index < across {
            true => [0, index],
            false => [self.team_rows, index - across],
        }
    }

    /// The rows of a tile that one team writes.
    #[inline(always)]
    pub const fn written_rows(&self) -> u32 {
        self.team_rows * self.stacked
    }

    /// Whether it multiplies this type as it is.
    #[inline]
    pub fn multiplies(&self, element: ElementType) -> bool {
        element == self.operand
            || element == other_format_of(self.operand) && self.scaling.is_none()
    }

    /// Whether it multiplies this type once that is copied to a wider one.
    #[inline]
    pub fn widens(&self, element: ElementType) -> bool {
        element.bits() == 4
            && self.multiplies(ElementType::S8)
            && !self.is_sparse
            && !self.has_zero_points
    }

    /// Whether it makes this sum from AND's and the operands' bit counts.
    pub fn needs_bit_counts(&self, op: BitOp) -> bool {
        self.op_class == OpClass::Wgmma && op != BitOp::And
    }
}
