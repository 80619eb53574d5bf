//! GEMM kernels, each a skeleton, its parts, and an epilogue.
//!
//! | Trait | Decides | Shipped |
//! |---|---|---|
//! | [`Skeleton`] | The warps' roles, and the pipeline | [`Cooperative`], [`Staggered`], [`PingPong`], [`Multistage`], [`ProblemList`] |
//! | [`Load`](load::Load) | How operands reach shared memory | [`Tma`], [`SparseTma`], [`QuantisedTma`], [`ScaledTma`], [`GatedTma`], [`RaggedTma`], [`RaggedKTma`], [`GatherTma`] |
//! | [`Math`](math::Math) | The loop over k | [`Wgmma`], [`StackedWgmma`], [`SparseWgmma`], [`QuantisedWgmma`], [`Promoted`], [`BlockScaledWgmma`], [`GatedWgmma`], [`WithZeroPoints`], [`XorByAnd`] |
//! | [`Scheduler`](scheduler::Scheduler) | Who sums which tile | [`Persistent`], [`WholeTiles`], [`RaggedRows`], [`RaggedK`], [`ListedTiles`] |
//! | [`Writer`](writer::Writer) | How sums pass through the epilogue to memory | [`TmaStore`], [`Staged`], [`BlockScaledStore`] |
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
mod divisor;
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
pub use description::{Described, Description, Loading};
pub use falchion_arch as arch;
#[cfg(not(target_arch = "nvptx64"))]
pub use host::Kernels;
pub use kernel::GemmKernel;
pub use load::{
    AsyncCopy, GatedTma, GatherTma, QuantisedTma, RaggedKTma, RaggedTma, RegisterCopy, ScaledTma,
    SparseTma, Tma,
};
pub use math::{
    BlockScaledWgmma, DynamicBlockScaled, DynamicPromoted, DynamicWgmma, GatedWgmma, Promoted,
    QuantisedWgmma, SparseWgmma, StackedWgmma, Wgmma, WithZeroPoints, XorByAnd,
    warp::{MmaBlockScaled, MmaQuantised, MmaSparse, MmaSync, Simt, Wmma, WmmaBits},
};
pub use operand_type::OperandType;
pub use options::{BitOp, OpClass, Schedule};
pub use preparation::{BitCounts, Gate, Preparation};
pub use reduce::longest_i32_k;
pub use scheduler::{ListedTiles, Persistent, RaggedK, RaggedRows, WholeTiles};
pub use set::{BlockScaled, DefaultKernels, Grouped, GroupedK, InList, Quantised, check_types};
pub use skeleton::{
    Cooperative, Multistage, PingPong, ProblemList, QuantisedSkinny, Skeleton, Skinny, Staggered,
};
pub use sparse::SparseElement;
pub use tile::Tile;
pub use tiling::{Limits, Tiling};
pub use value::{EpilogueOf, Sum, Value};
pub use view::{MAX_EXTENT, Storage, View};
pub use writer::{BlockScaledStore, ClusterReduce, Staged, TmaStore};
