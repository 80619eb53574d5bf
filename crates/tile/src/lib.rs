//! What a tensor-core kernel is made of, between single instructions and a whole GEMM.
//!
//! | Piece | Its job |
//! |---|---|
//! | [`OperandTile`] | Shared memory that TMA fills and wgmma multiplies |
//! | [`WideTile`] | The same with longer rows, which wgmma may sum along or down |
//! | [`TileCursor`] | The same for `cp.async` and `ldmatrix` |
//! | [`RegisterTile`] | 16 by 32 values in a warp's registers, as tensor cores leave them |
//! | [`WarpRows`] | Whole rows of such values: their folds, and their way into the next product |
//! | [`StagingTile`] | Shared memory between register tiles and TMA, in either direction |
//! | [`Pipeline`] | A ring of stages between the warp that moves data and those that use it |
//! | [`Roles`], [`OrderBarrier`], [`TeamBarrier`] | Which warp does what, and when |
#![no_std]

mod cursor;
mod divisor;
mod operand;
mod pipeline;
mod register;
mod roles;
mod rows;
mod scan;
mod staging;
mod wide;

pub use cursor::{Banking, TileCursor, lines_first};
pub use divisor::Divisor;
pub use operand::OperandTile;
pub use pipeline::{Barriers, Consumer, Pipeline, Producer, Storer, publish_barriers};
pub use register::{RegisterTile, select, shuffle_xor};
pub use roles::{OrderBarrier, Role, Roles, TeamBarrier, Turn, WARPS_PER_GROUP, lane};
pub use rows::{WarpRows, across_quad};
pub use scan::BlockScan;
pub use staging::{StagingLayout, StagingTile};
pub use wide::WideTile;
