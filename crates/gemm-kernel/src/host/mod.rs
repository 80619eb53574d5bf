//! What a planner needs of the kernels: their lists, their layouts, and their launches.

mod counting;
mod groups;
mod kernels;
mod launches;
mod problem;
mod repacking;
mod sharing;
mod summing;
mod traffic;

pub use crate::view::{MAX_EXTENT, Storage, View};
pub use counting::{Counting, MAX_COUNT_BYTES};
pub use groups::Groups;
pub use kernels::{GemmEntry, Kernels, RawParams};
pub use launches::Call;
pub use problem::{Arrangement, MAX_TILES, Problem, stored_types};
pub use repacking::{MAX_REPACKED_BYTES, Repacking};
pub use sharing::{Sharing, Workload};
pub use summing::{Summed, Summing};
pub use traffic::{Reading, WritePath, Writing};
