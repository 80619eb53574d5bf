//! Device memory: what is allocated, what is borrowed, and what is kept for launches.

mod heap;
mod scratch;

pub(crate) use heap::{ALIGNMENT, Allocation, Heap};
pub(crate) use scratch::{ScratchPool, scratch_size};
