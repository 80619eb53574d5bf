//! What a tensor-core kernel is made of, between single instructions and a whole GEMM.
//!
//! | Piece | Its job |
//! |---|---|
//! | [`OperandTile`] | Shared memory that TMA fills and wgmma multiplies |
//! | [`TileCursor`] | The same for `cp.async` and `ldmatrix` |
//! | [`RegisterTile`] | 16 by 32 values in a warp's registers, as tensor cores leave them |
//! | [`StagingTile`] | Shared memory between register tiles and TMA, in either direction |
//! | [`Pipeline`] | A ring of stages between the warp that moves data and those that use it |
//! | [`Roles`], [`OrderBarrier`], [`TeamBarrier`] | Which warp does what, and when |
#![no_std]

mod cursor;
mod operand;
mod pipeline;
mod register;
mod roles;
mod scan;
mod staging;

pub use cursor::{Banking, TileCursor, lines_first};
pub use operand::OperandTile;
pub use pipeline::{Barriers, Consumer, Pipeline, Producer, Storer, publish_barriers};
pub use register::{RegisterTile, select, shuffle_xor};
pub use roles::{OrderBarrier, Role, Roles, TeamBarrier, Turn, WARPS_PER_GROUP, lane};
pub use scan::BlockScan;
pub use staging::{StagingLayout, StagingTile};
