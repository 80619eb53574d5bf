//! GEMM kernels, each a skeleton, its parts, and an epilogue.
//!
//! | Trait | Decides | Shipped |
//! |---|---|---|
//! | [`Skeleton`] | The warps' roles, and the pipeline | [`Cooperative`], [`Staggered`], [`PingPong`], [`Multistage`], [`Skinny`], [`Gemv`], [`Tiny`], [`TinyMma`], [`ProblemList`] |
//! | [`Load`](load::Load) | How operands reach shared memory | [`Tma`], [`SparseTma`], [`QuantisedTma`], [`ScaledTma`], [`GatedTma`], [`RaggedTma`], [`RaggedKTma`], [`GatherTma`], [`TransposedTma`], [`SplitTma`], [`BoxTma`] |
//! | [`Math`](math::Math) | The loop over k | [`Wgmma`], [`StackedWgmma`], [`SparseWgmma`], [`QuantisedWgmma`], [`Promoted`], [`BlockScaledWgmma`], [`GatedWgmma`], [`WithZeroPoints`], [`XorByAnd`], [`TransposedWgmma`], [`SplitTf32`], [`ByWarps`] |
//! | [`Scheduler`](scheduler::Scheduler) | Who sums which tile | [`Persistent`], [`WholeTiles`], [`Triangular`], [`RaggedRows`], [`RaggedK`], [`ListedTiles`] |
//! | [`Writer`](writer::Writer) | How sums pass through the epilogue to memory | [`TmaStore`], [`Staged`], [`SlicedReduce`], [`BlockScaledStore`] |
//!
//! Any crate may implement them. Each part has its own parameters, and beside its GPU code the
//! function that [prepares](Preparation) those on the host.
//!
//! ```
//! use falchion_gemm_kernel::{Cluster, Cooperative, Described, Stages, TileShape, Tma};
//! use falchion_numeric::bf16;
//!
//! type Large = Cooperative<Tma<bf16, TileShape<128, 256>, Cluster<2>>, Stages<3>>;
//! assert_eq!(Large::DESCRIPTION.tile, [128, 256, 64]);
//! ```
//!
//! A configuration that the GPU cannot run does not compile, and the error states the rule:
//!
//! ```compile_fail,E0080
//! # use falchion_gemm_kernel::{Cluster, Cooperative, Described, Stages, TileShape, Tma};
//! # use falchion_numeric::bf16;
//! type TooDeep = Cooperative<Tma<bf16, TileShape<128, 256>, Cluster<2>>, Stages<5>>;
//! let _ = TooDeep::DESCRIPTION;
//! ```
#![no_std]

mod accumulator;
mod batch;
pub mod block_scaled;
mod cluster_shape;
mod config;
mod description;
mod fma_element;
#[cfg(not(target_arch = "nvptx64"))]
pub mod host;
mod kernel;
pub mod load;
pub mod math;
pub mod moe;
mod operand_type;
mod options;
mod preparation;
pub mod prepass;
pub mod quantised;
pub mod ragged;
pub mod reduce;
pub mod scheduler;
mod set;
mod skeleton;
pub mod sparse;
pub mod stage;
mod tile;
mod tile_schedule;
mod tiling;
mod value;
mod view;
pub mod writer;
pub mod zero_points;

pub use accumulator::{Accumulator, RegisterTiles, Stacked, Staging};
pub use batch::BatchStrides;
pub use cluster_shape::{ClusterShape, MAX_CLUSTER};
pub use config::{Cluster, Clustering, Dynamic, Stages, Step, TileShape};
pub use description::{Coverage, Described, Description, Loading};
pub use falchion_arch as arch;
pub use fma_element::{Conjugation, FmaElement};
#[cfg(not(target_arch = "nvptx64"))]
pub use host::Kernels;
pub use kernel::GemmKernel;
pub use load::{
    AsyncCopy, BoxTma, GatedTma, GatherTma, QuantisedTma, RaggedKTma, RaggedTma, RegisterCopy,
    ScaledTma, SparseTma, SplitTma, Tma, TransposedTma, UnalignedCopy,
};
pub use math::{
    BlockScaledWgmma, ByWarps, DynamicBlockScaled, DynamicPromoted, DynamicWgmma, GatedWgmma,
    Promoted, QuantisedWgmma, SparseWgmma, SplitTf32, StackedWgmma, TransposedWgmma, Wgmma,
    WithZeroPoints, XorByAnd,
    warp::{
        Fma, MmaBlockScaled, MmaComplex, MmaQuantised, MmaSparse, MmaSync, Simt, Wmma, WmmaBits,
    },
};
pub use operand_type::OperandType;
pub use options::{BitOp, OpClass, Schedule, Triangle};
pub use preparation::{BitCounts, Gate, Preparation};
pub use reduce::longest_i32_k;
pub use scheduler::{ListedTiles, Persistent, RaggedK, RaggedRows, Triangular, WholeTiles};
pub use set::{BlockScaled, DefaultKernels, Grouped, GroupedK, InList, Quantised, check_types};
pub use skeleton::{
    Cooperative, GatedMatvec, Gemv, Matvec, Multistage, PingPong, ProblemList, QuantisedSkinny,
    Skeleton, Skinny, Staggered, Tiny, TinyMma,
};
pub use sparse::SparseElement;
pub use tile::Tile;
pub use tiling::{Limits, Tiling};
pub use value::{EpilogueOf, Sum, Value};
pub use view::{MAX_EXTENT, Storage, View};
pub use writer::{BlockScaledStore, ClusterReduce, SlicedReduce, Staged, TmaStore};
