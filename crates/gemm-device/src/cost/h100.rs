//! The cost model's constants: times in microseconds, and rates for each microsecond.
//!
//! Those for wgmma are fitted to some 1,500 timings of kernels and schedules, on the benchmark's shapes
//! and on 100 random ones, so that estimates are close and the least is the fastest.
//! The other classes' rates are their speeds on large cubes.

use falchion_gemm_kernel::{Description, OpClass};
use falchion_numeric::ElementType;

/// From the end of one kernel to the first product of the next, if they can share a multiprocessor.
pub(super) const START: f64 = 1.62;
/// What is added to that if they cannot, and if two blocks of one kernel do.
pub(super) const START_ALONE: f64 = 0.1;
pub(super) const START_CROWDED: f64 = 0.095;
/// What fetching ahead saves, if there are at least this many bytes to fetch.
pub(super) const FETCH_AHEAD: f64 = 0.7;
pub(super) const FETCH_AHEAD_BYTES: f64 = 4e6;

/// The shortest step, and the time from asking for a stage to having it.
pub(super) const STEP: f64 = 0.099;
pub(super) const LATENCY: f64 = 0.84;
/// The card is at its power limit, so this share of what idle multiprocessors lose goes to the rest.
pub(super) const IDLE_RETURN: f64 = 0.128;

/// Bytes from L2, when blocks that are near each other ask for the same ones.
pub(super) const L2_RATE: f64 = 12.9e6;
/// Stream-K's blocks are at different places along k and share less, so its steps take this much longer.
pub(super) const STREAM_K_STEP: f64 = 1.17;
/// Bytes to and from memory, and those that a second block reads again soon after the first.
pub(super) const MEMORY_RATE: f64 = 2.92e6;
pub(super) const REREAD_RATE: f64 = 6.27e6;

/// Between two tiles, beside the writing.
pub(super) const NEXT_TILE: f64 = 0.24;
/// The share of that, and of the writing, that is left when another block works meanwhile.
pub(super) const NEXT_TILE_CROWDED: f64 = 0.34;
/// To write one 16-bit element by TMA: of a block's last tile, and of one that another follows.
pub(super) const LAST_ELEMENT: f64 = 53e-6;
pub(super) const EARLIER_ELEMENT: f64 = 49e-6;
/// Without TMA each warp's own pace is the limit, so a column of any height costs this many of those.
pub(super) const COLUMN_WITHOUT_TMA: f64 = 260.0;
/// How much slower it is with rows that split L2's sectors.
pub(super) const SPLIT_SECTORS: f64 = 1.16;

/// The reduction: its launch, each piece of a tile, and its bytes.
pub(super) const REDUCE: f64 = 1.3;
pub(super) const REDUCE_PIECE: f64 = 0.055;
pub(super) const REDUCE_RATE: f64 = 6.06e6;
/// A copy of an operand: its launch, and its bytes.
pub(super) const COPY: f64 = 1.26;
pub(super) const COPY_RATE: f64 = 1.75e6;

/// The multiply-adds of one multiprocessor.
pub(super) fn multiply_rate(kernel: &Description) -> f64 {
    let of_16_bits = match (kernel.op_class, kernel.operand) {
        (OpClass::Wgmma, ElementType::E4m3) if !kernel.has_fast_accumulation => 3.16e6,
        (OpClass::Wgmma, _) => 3.29e6,
        (OpClass::Mma, ElementType::F64) => 0.8e6,
        (OpClass::Mma, _) => 1.85e6,
        (OpClass::Wmma, _) => 1.15e6,
        _ => 0.39e6,
    };
    let sparsity = if kernel.is_sparse { 1.4 } else { 1.0 };
    of_16_bits * sparsity * 16.0 / kernel.operand.bits() as f64
}

/// How much longer L2 takes over lines that start at multiples of only this many bytes.
pub(super) fn misalignment(alignment: u64) -> f64 {
    match alignment {
        ..32 => 2.3,
        32..128 => 1.61,
        _ => 1.0,
    }
}
