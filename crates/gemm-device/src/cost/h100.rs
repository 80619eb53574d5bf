//! The cost model's constants: times in microseconds, and rates for each microsecond.
//!
//! `cargo xtask fit-costs` rewrites the values. It keeps one that no timing depends on.

constants! {
    /// From the end of one kernel to the first product of the next, if they can share a multiprocessor.
    start: 1.62,
    /// What is added to that if they cannot, and if two blocks of one kernel do.
    start_alone: 0.1,
    start_crowded: 0.095,
    /// The most that prefetching saves.
    prefetch: 0.7,

    /// The shortest step, and the time from asking for a stage to having it.
    step: 0.099,
    latency: 0.84,
    /// The card is at its power limit, so this share of what idle multiprocessors lose goes to the rest.
    idle_return: 0.128,

    /// The multiply-adds of one multiprocessor, scaled to operands of 16 bits.
    wgmma_rate: 3.29e6,
    promoted_fp8_rate: 3.16e6,
    /// These are the speeds of large cubes.
    mma_rate: 1.85e6,
    mma_f64_rate: 0.8e6,
    wmma_rate: 1.15e6,
    simt_rate: 0.39e6,
    /// How many times as fast a sparse kernel is.
    sparse_gain: 1.4,

    /// Bytes from L2, when blocks that are near each other ask for the same ones.
    l2_rate: 12.9e6,
    /// Bytes into one multiprocessor.
    fill_rate: 0.2e6,
    /// The share that L2 takes longer, if lines start off a multiple of 32 bytes, or only of 128.
    off_sector: 1.3,
    off_line: 0.61,
    /// Stream-K's blocks are at different places along k and share less, so a step is this share longer.
    stream_k_step: 0.17,
    /// Bytes to and from memory, and those that a second block reads again soon after the first.
    memory_rate: 2.92e6,
    reread_rate: 6.27e6,

    /// Between two tiles, beside the writing.
    next_tile: 0.24,
    /// The share of that, and of the writing, that is left when another block works meanwhile.
    next_tile_crowded: 0.34,
    /// The same when another warpgroup does.
    next_tile_in_turns: 0.2,
    /// To write one 16-bit element by TMA: of a block's last tile, and of one that another follows.
    last_element: 53e-6,
    earlier_element: 49e-6,
    /// Without TMA each warp's own pace is the limit, so a column of any height costs this many of those.
    column_without_tma: 260.0,
    /// The share that it takes longer with rows that split L2's sectors.
    split_sectors: 0.16,
    /// The same with a full-size input.
    input_by_tma: 0.2,
    input_without_tma: 0.5,
    /// What 64 rows by 32 columns add in a long mode of the epilogue, and in none.
    long_mode: 0.11,
    rolled: 0.35,
    /// Bytes out of one multiprocessor's staging.
    staging_rate: 0.06e6,

    /// The reduction: its launch, each piece of a tile, and its bytes.
    reduce: 1.3,
    reduce_piece: 0.055,
    reduce_rate: 6.06e6,
    /// A copy of an operand: its launch, and its bytes.
    copy: 1.26,
    copy_rate: 1.75e6,
}
