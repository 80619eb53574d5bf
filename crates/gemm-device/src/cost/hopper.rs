//! The cost model's constants: times in microseconds, and rates for each microsecond.
//!
//! `cargo xtask fit-costs` rewrites the values. It keeps one that no timing depends on.

constants! {
    /// From the end of one kernel to the first product of the next, if they can share a multiprocessor.
    start: 2.67,
    /// What is added to that if they cannot.
    start_alone: 0.244,
    /// What a cluster adds, and what a dynamic kernel does.
    start_cluster: 0.309,
    start_dynamic: 0.423,
    /// What a kernel adds that cannot start before the last one has ended, and whose warps all copy.
    start_multistage: 1.97,

    /// The shortest step, and the time from asking for a stage to having it.
    step: 0.0719,
    latency: 1.0,
    /// The shortest step of a dynamic kernel, and what any step adds whose sums one warpgroup promotes.
    step_dynamic: 0.0882,
    step_promoted: 0.0483,

    /// The multiply-adds of one multiprocessor, scaled to operands of 16 bits.
    wgmma_rate: 3.42e6,
    promoted_fp8_rate: 3.07e6,
    /// These are the speeds of large cubes.
    mma_rate: 1.78e6,
    mma_f64_rate: 0.8e6,
    wmma_rate: 1.15e6,
    simt_rate: 0.39e6,
    /// To read its A takes a wgmma as long as so many columns.
    narrowest: 10.6,
    /// The share that the arithmetic of a warpgroup alone takes longer.
    lone_arithmetic: 2.31e-3,
    /// How many times as fast a sparse kernel is.
    sparse_gain: 1.4,

    /// Bytes from L2, when blocks that are near each other ask for the same ones.
    l2_rate: 7.43e6,
    /// The GPU merges the plain requests of blocks that are near each other. This is the least that a row then counts for:
    /// of A and of B in several waves, of either in one wave, in split-K, and in a cluster.
    merged_a: 0.537,
    merged_b: 0.527,
    merged_in_square: 0.366,
    merged_in_pieces: 0.474,
    merged_in_cluster: 0.633,
    /// The share of that gain which is lost if lines start off a multiple of 128 bytes.
    unmerged_off_line: 0.476,
    /// Bytes into one multiprocessor.
    fill_rate: 1.81e5,
    /// The share that L2 takes longer, if lines start off a multiple of 32 bytes, or only of 128.
    off_sector: 0.824,
    off_line: 0.0697,
    /// Stream-K's blocks are at different places along k and share less, so a step is this share longer.
    stream_k_step: 0.355,
    /// The same for the pieces in a cluster.
    cluster_step: 0.147,
    /// Bytes to and from memory.
    memory_rate: 3.16e6,

    /// Between two tiles, beside the writing.
    next_tile: 0.29,
    /// What a dynamic kernel adds to that.
    next_tile_dynamic: 0.212,
    /// The share of those, and of the writing, that is left when another block works meanwhile.
    next_tile_crowded: 0.88,
    /// The same when another warpgroup does.
    next_tile_in_turns: 0.44,
    /// And when warpgroups are staggered. Theirs follow each other, so an epilogue then counts so many times.
    next_tile_staggered: 0.7,
    epilogue_staggered: 1.5,
    /// To write one 16-bit element by TMA: of a block's last tile, and of one that another follows.
    last_element: 5.27e-5,
    earlier_element: 2.04e-5,
    /// Without TMA each warp's own pace is the limit, so a column of any height costs this many of those.
    column_without_tma: 86.8,
    /// The share that it takes longer with rows that split L2's sectors.
    split_sectors: 1.63,
    /// The same with a full-size input, without TMA.
    input_without_tma: 13.1,
    /// What any tile adds without TMA, however narrow.
    staged: 0.855,
    /// What 64 rows by 32 columns add with a full-size input, in a long mode, and in no mode.
    input_by_tma: 0.0502,
    long_mode: 0.0642,
    rolled: 0.319,
    /// Bytes out of one multiprocessor's staging.
    staging_rate: 1.01e5,
    /// Bytes of a full-size input into it, that had to wait for room.
    late_input_rate: 2.76e4,

    /// The reduction: its launch, each piece of a tile, and its bytes.
    reduce: 1.68,
    reduce_piece: 0.0461,
    reduce_rate: 4.21e6,
    /// What a full-size input adds to it.
    reduce_input: 0.432,
    /// To add up a tile's pieces inside a cluster: at all, for each piece, and for each sum that a block sends.
    cluster_reduce: 0.383,
    cluster_reduce_piece: 2.88e-3,
    cluster_reduce_element: 2.23e-4,
    /// A copy of an operand: its launch, and its bytes.
    copy: 1.16,
    copy_rate: 1.07e6,

    /// A skinny kernel: its start, each tile of a block, and each round of loads.
    skinny_start: 2.02,
    skinny_tile: 1.18,
    skinny_round: 0.742,
    /// What a tile adds with a full-size input.
    skinny_input: 0.465,
    /// Bytes into one multiprocessor, and from memory.
    skinny_fill_rate: 7.44e4,
    skinny_memory_rate: 2.88e6,
}
