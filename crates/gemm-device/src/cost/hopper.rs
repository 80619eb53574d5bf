//! The cost model's constants: times in microseconds, and rates for each microsecond.
//!
//! `cargo xtask fit-costs` rewrites the values. It keeps one that no timing depends on.

constants! {
    /// From the end of one kernel to the first product of the next, if they can share a multiprocessor.
    start: 3.28,
    /// What is added to that if they cannot, and if two blocks of one kernel do.
    start_alone: 0.633,
    start_crowded: 0.0194,
    /// What a cluster adds, and what a dynamic kernel does.
    start_cluster: 0.459,
    start_dynamic: 0.931,
    /// The most that prefetching saves.
    prefetch: 0.315,

    /// The shortest step, and the time from asking for a stage to having it.
    step: 0.0541,
    latency: 0.994,
    /// The shortest step of a dynamic kernel, and what any step adds whose sums one warpgroup promotes.
    step_dynamic: 0.175,
    step_promoted: 0.0143,
    /// The card is at its power limit, so this share of what idle multiprocessors lose goes to the rest.
    idle_return: 0.212,

    /// The multiply-adds of one multiprocessor, scaled to operands of 16 bits.
    wgmma_rate: 3.55e6,
    promoted_fp8_rate: 2.78e6,
    /// These are the speeds of large cubes.
    mma_rate: 1.85e6,
    mma_f64_rate: 0.8e6,
    wmma_rate: 1.15e6,
    simt_rate: 0.39e6,
    /// To read its A takes a wgmma as long as so many columns.
    narrowest: 25.5,
    /// The share that a dynamic kernel's arithmetic takes longer, and that of a warpgroup alone.
    dynamic_arithmetic: 0.0106,
    lone_arithmetic: 0.291,
    /// How many times as fast a sparse kernel is.
    sparse_gain: 1.4,

    /// Bytes from L2, when blocks that are near each other ask for the same ones.
    l2_rate: 1.72e7,
    /// Bytes into one multiprocessor.
    fill_rate: 1.59e5,
    /// The share that L2 takes longer, if lines start off a multiple of 32 bytes, or only of 128.
    off_sector: 2.24,
    off_line: 0.97,
    /// Stream-K's blocks are at different places along k and share less, so a step is this share longer.
    stream_k_step: 0.314,
    /// Bytes to and from memory, and those that a second block reads again soon after the first.
    memory_rate: 2.95e6,
    reread_rate: 1.11e7,

    /// Between two tiles, beside the writing.
    next_tile: 0.358,
    /// The share of that, and of the writing, that is left when another block works meanwhile.
    next_tile_crowded: 0.953,
    /// The same when another warpgroup does.
    next_tile_in_turns: 0.484,
    /// To write one 16-bit element by TMA: of a block's last tile, and of one that another follows.
    last_element: 2.37e-5,
    earlier_element: 1.47e-5,
    /// Without TMA each warp's own pace is the limit, so a column of any height costs this many of those.
    column_without_tma: 425.0,
    /// The share that it takes longer with rows that split L2's sectors.
    split_sectors: 0.118,
    /// The same with a full-size input, without TMA.
    input_without_tma: 6.0,
    /// What any tile adds without TMA, however narrow.
    staged: 0.309,
    /// What 64 rows by 32 columns add with a full-size input, in a long mode, and in no mode.
    input_by_tma: 0.0128,
    long_mode: 0.0508,
    rolled: 0.249,
    /// What they add in a dynamic kernel.
    dynamic_subtile: 0.0653,
    /// Bytes out of one multiprocessor's staging.
    staging_rate: 6.08e4,

    /// The reduction: its launch, each piece of a tile, and its bytes.
    reduce: 1.87,
    reduce_piece: 0.0329,
    reduce_rate: 4.95e6,
    /// To add up a tile's pieces inside a cluster: at all, for each piece, and for each sum of a block.
    cluster_reduce: 0.0951,
    cluster_reduce_piece: 0.0703,
    cluster_reduce_element: 2.49e-4,
    /// A copy of an operand: its launch, and its bytes.
    copy: 1.68,
    copy_rate: 9.08e5,

    /// A skinny kernel: its start, each tile of a block, and each round of loads.
    skinny_start: 1.89,
    skinny_tile: 1.63,
    skinny_round: 0.606,
    /// What a tile adds with a full-size input.
    skinny_input: 0.115,
    /// Bytes into one multiprocessor, and from memory.
    skinny_fill_rate: 7.81e4,
    skinny_memory_rate: 2.98e6,
}
