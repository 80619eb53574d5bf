//! The cost model's constants: times in microseconds, and rates for each microsecond.
//!
//! `cargo xtask fit-costs` rewrites the values. It keeps one that no timing depends on.

constants! {
    /// From the end of one kernel to the first product of the next, if they can share a multiprocessor.
    start: 3.15,
    /// What is added to that if they cannot, and if two blocks of one kernel do.
    start_alone: 0.37,
    start_crowded: 8.31e-3,
    /// The most that prefetching saves.
    prefetch: 0.209,

    /// The shortest step, and the time from asking for a stage to having it.
    step: 0.0663,
    latency: 0.948,
    /// The card is at its power limit, so this share of what idle multiprocessors lose goes to the rest.
    idle_return: 0.0484,

    /// The multiply-adds of one multiprocessor, scaled to operands of 16 bits.
    wgmma_rate: 3.47e6,
    promoted_fp8_rate: 2.96e6,
    /// These are the speeds of large cubes.
    mma_rate: 1.85e6,
    mma_f64_rate: 0.8e6,
    wmma_rate: 1.15e6,
    simt_rate: 0.39e6,
    /// How many times as fast a sparse kernel is.
    sparse_gain: 1.4,

    /// Bytes from L2, when blocks that are near each other ask for the same ones.
    l2_rate: 1.69e7,
    /// Bytes into one multiprocessor.
    fill_rate: 2.24e5,
    /// The share that L2 takes longer, if lines start off a multiple of 32 bytes, or only of 128.
    off_sector: 1.63,
    off_line: 0.626,
    /// Stream-K's blocks are at different places along k and share less, so a step is this share longer.
    stream_k_step: 0.203,
    /// Bytes to and from memory, and those that a second block reads again soon after the first.
    memory_rate: 3.98e6,
    reread_rate: 1.28e7,

    /// Between two tiles, beside the writing.
    next_tile: 0.465,
    /// The share of that, and of the writing, that is left when another block works meanwhile.
    next_tile_crowded: 0.667,
    /// The same when another warpgroup does.
    next_tile_in_turns: 0.4,
    /// To write one 16-bit element by TMA: of a block's last tile, and of one that another follows.
    last_element: 5.09e-5,
    earlier_element: 4.22e-6,
    /// Without TMA each warp's own pace is the limit, so a column of any height costs this many of those.
    column_without_tma: 390.0,
    /// The share that it takes longer with rows that split L2's sectors.
    split_sectors: 0.0981,
    /// The same with a full-size input, without TMA.
    input_without_tma: 2.71,
    /// What any tile adds without TMA, however narrow.
    staged: 0.913,
    /// What 64 rows by 32 columns add with a full-size input, in a long mode, and in no mode.
    input_by_tma: 0.0186,
    long_mode: 0.107,
    rolled: 0.284,
    /// Bytes out of one multiprocessor's staging.
    staging_rate: 4.35e4,

    /// The reduction: its launch, each piece of a tile, and its bytes.
    reduce: 1.9,
    reduce_piece: 0.0397,
    reduce_rate: 3e6,
    /// A copy of an operand: its launch, and its bytes.
    copy: 1.07,
    copy_rate: 5.8e5,
}
