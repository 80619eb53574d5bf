//! The cost model's constants: times in microseconds, and rates for each microsecond.
//!
//! `cargo xtask fit-costs` rewrites the values. It keeps one that no timing depends on.

constants! {
    /// From the end of one kernel to the first product of the next, if they can share a multiprocessor.
    start: 2.71,
    /// What is added to that if they cannot.
    start_alone: 0.254,
    /// What a cluster adds, and what a dynamic kernel does.
    start_cluster: 0.322,
    start_dynamic: 0.423,
    /// What a kernel adds that cannot start before the last one has ended, and whose warps all copy.
    start_multistage: 1.81,

    /// The shortest step, and the time from asking for a stage to having it.
    step: 0.0721,
    latency: 1.01,
    /// The shortest step of a dynamic kernel, and what any step adds whose sums one warpgroup promotes.
    step_dynamic: 0.092,
    step_promoted: 0.0489,

    /// The multiply-adds of one multiprocessor, scaled to operands of 16 bits.
    wgmma_rate: 3.46e6,
    promoted_fp8_rate: 3.1e6,
    /// These are the speeds of large cubes.
    mma_rate: 1.81e6,
    mma_f64_rate: 0.8e6,
    wmma_rate: 1.15e6,
    simt_rate: 0.39e6,
    /// To read its A takes a wgmma as long as so many columns.
    narrowest: 8.45,
    /// The share that the arithmetic of a warpgroup alone takes longer.
    lone_arithmetic: 1.94e-3,
    /// How many times as fast a sparse kernel is.
    sparse_gain: 1.4,

    /// Bytes from L2, when blocks that are near each other ask for the same ones.
    l2_rate: 7.6e6,
    /// The GPU merges the plain requests of blocks that are near each other. This is the least that a row then counts for:
    /// of A and of B in several waves, of either in one wave, in split-K, and in a cluster.
    merged_a: 0.534,
    merged_b: 0.563,
    merged_in_square: 0.376,
    merged_in_pieces: 0.483,
    merged_in_cluster: 0.649,
    /// The share of that gain which is lost if lines start off a multiple of 128 bytes.
    unmerged_off_line: 0.464,
    /// Bytes into one multiprocessor.
    fill_rate: 1.84e5,
    /// The share that L2 takes longer, if lines start off a multiple of 32 bytes, or only of 128.
    off_sector: 0.864,
    off_line: 0.102,
    /// Stream-K's blocks are at different places along k and share less, so a step is this share longer.
    stream_k_step: 0.376,
    /// The same for the pieces in a cluster.
    cluster_step: 0.118,
    /// Bytes to and from memory.
    memory_rate: 3.04e6,

    /// Between two tiles, beside the writing.
    next_tile: 0.337,
    /// What a dynamic kernel adds to that.
    next_tile_dynamic: 0.265,
    /// The share of those, and of the writing, that is left when another block works meanwhile.
    next_tile_crowded: 0.886,
    /// The same when another warpgroup does.
    next_tile_in_turns: 0.393,
    /// And when warpgroups are staggered. Theirs follow each other, so an epilogue then counts so many times.
    next_tile_staggered: 1.19,
    epilogue_staggered: 1.06,
    /// To write one 16-bit element by TMA: of a block's last tile, and of one that another follows.
    last_element: 5.35e-5,
    earlier_element: 2.11e-5,
    /// Without TMA each warp's own pace is the limit, so a column of any height costs this many of those.
    column_without_tma: 93.2,
    /// The share that it takes longer with rows that split L2's sectors.
    split_sectors: 1.92,
    /// The same with a full-size input, without TMA.
    input_without_tma: 9.77,
    /// What any tile adds without TMA, however narrow.
    staged: 0.746,
    /// What 64 rows by 32 columns add with a full-size input, in a long mode, and in no mode.
    input_by_tma: 0.046,
    long_mode: 0.0654,
    rolled: 0.337,
    /// Bytes out of one multiprocessor's staging.
    staging_rate: 8.82e4,
    /// Bytes of a full-size input into it, that had to wait for room.
    late_input_rate: 4.48e4,

    /// The reduction: its launch, each piece of a tile, and its bytes.
    reduce: 1.7,
    reduce_piece: 0.0452,
    reduce_rate: 4.41e6,
    /// What a full-size input adds to it.
    reduce_input: 0.371,
    /// To add up a tile's pieces inside a cluster: at all, for each piece, and for each sum that a block sends.
    cluster_reduce: 0.365,
    cluster_reduce_piece: 2.78e-3,
    cluster_reduce_element: 2.33e-4,
    /// A copy of an operand: its launch, and its bytes.
    copy: 1.17,
    copy_rate: 1.08e6,

    /// A skinny kernel: its start, each tile of a block, and each round of loads.
    skinny_start: 2.04,
    skinny_tile: 1.17,
    skinny_round: 0.74,
    /// What a tile adds with a full-size input.
    skinny_input: 0.524,
    /// Bytes into one multiprocessor, and from memory.
    skinny_fill_rate: 7.43e4,
    skinny_memory_rate: 2.77e6,
}
