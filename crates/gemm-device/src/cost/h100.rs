//! The cost model's constants: times in microseconds, and rates for each microsecond.
//!
//! Those for wgmma are a least-squares fit to some 8,000 timings of kernels and schedules, on the
//! benchmark's shapes and on 100 random ones. The other classes' rates are their speeds on large cubes.

use falchion_gemm_kernel::{Description, OpClass};
use falchion_numeric::ElementType;

/// From the end of one kernel to the first product of the next, if they can share a multiprocessor.
pub(super) const START: f64 = 1.66;
/// What is added to that if they cannot, and if two blocks of one kernel do.
pub(super) const START_ALONE: f64 = 0.21;
pub(super) const START_CROWDED: f64 = 0.16;
/// What fetching ahead saves, if there are at least this many bytes to fetch.
pub(super) const FETCH_AHEAD: f64 = 0.4;
pub(super) const FETCH_AHEAD_BYTES: f64 = 4e6;

/// The shortest step, and the time from asking for a stage to having it.
pub(super) const STEP: f64 = 0.086;
pub(super) const LATENCY: f64 = 0.96;
/// The card is at its power limit, so this share of what idle multiprocessors lose goes to the rest.
pub(super) const IDLE_RETURN: f64 = 0.2;

/// Bytes from L2, when blocks that are near each other ask for the same ones.
pub(super) const L2_RATE: f64 = 13.2e6;
/// Stream-K's blocks are at different places along k, so L2 serves them this much slower. Nor does
/// it gain all that it should where power is the limit.
pub(super) const STREAM_K_L2: f64 = 1.18;
pub(super) const STREAM_K_WGMMA: f64 = 1.02;
/// Bytes to and from memory, and those that a second block reads again soon after the first.
pub(super) const MEMORY_RATE: f64 = 2.96e6;
pub(super) const REREAD_RATE: f64 = 7.6e6;

/// Between two tiles, beside the writing.
pub(super) const NEXT_TILE: f64 = 0.23;
/// To write one 16-bit element by TMA: of a block's last tile, and of one that another follows.
pub(super) const LAST_ELEMENT: f64 = 46e-6;
pub(super) const EARLIER_ELEMENT: f64 = 36e-6;
/// Without TMA each warp's own pace is the limit, so a column of any height costs this many of those.
pub(super) const COLUMN_WITHOUT_TMA: f64 = 390.0;
/// How much slower it is with rows that split L2's sectors.
pub(super) const SPLIT_SECTORS: f64 = 1.27;

/// The reduction: its launch, each piece of a tile, and its bytes.
pub(super) const REDUCE: f64 = 1.32;
pub(super) const REDUCE_PIECE: f64 = 0.021;
pub(super) const REDUCE_RATE: f64 = 4.4e6;
/// A copy of an operand: its launch, and its bytes.
pub(super) const COPY: f64 = 1.26;
pub(super) const COPY_RATE: f64 = 1.75e6;

/// The multiply-adds of one multiprocessor.
pub(super) fn multiply_rate(kernel: &Description) -> f64 {
    let of_16_bits = match (kernel.op_class, kernel.operand) {
        (OpClass::Wgmma, ElementType::E4m3) if !kernel.has_fast_accumulation => 3.2e6,
        (OpClass::Wgmma, _) => 3.33e6,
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
        ..32 => 2.7,
        32..128 => 1.64,
        _ => 1.0,
    }
}
