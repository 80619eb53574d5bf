//! The cost model's constants: times in microseconds, and rates for each microsecond.
//!
//! `cargo xtask fit-costs` rewrites the values. It keeps one that no timing depends on.

constants! {
    /// From the end of one kernel to the first product of the next, if they can share a multiprocessor.
    start: 2.67,
    /// What is added to that if they cannot, and if two blocks of one kernel do.
    start_alone: 0.278,
    start_crowded: 0.104,
    /// What a cluster adds, and what a dynamic kernel does.
    start_cluster: 0.186,
    start_dynamic: 0.358,

    /// The shortest step, and the time from asking for a stage to having it.
    step: 0.0539,
    latency: 1.01,
    /// The shortest step of a dynamic kernel, and what any step adds whose sums one warpgroup promotes.
    step_dynamic: 0.0661,
    step_promoted: 0.0326,
    /// What each 64 rows add to the first, if k is not their contiguous axis.
    step_slab: 0.0382,
    /// The card is at its power limit, so this share of what idle multiprocessors lose goes to the rest.
    idle_return: 0.0179,

    /// The multiply-adds of one multiprocessor, scaled to operands of 16 bits.
    wgmma_rate: 3.58e6,
    promoted_fp8_rate: 3.16e6,
    /// These are the speeds of large cubes.
    mma_rate: 1.85e6,
    mma_f64_rate: 0.8e6,
    wmma_rate: 1.15e6,
    simt_rate: 0.39e6,
    /// To read its A takes a wgmma as long as so many columns.
    narrowest: 41.9,
    /// The share that a dynamic kernel's arithmetic takes longer, and that of a warpgroup alone.
    dynamic_arithmetic: 2.44e-3,
    lone_arithmetic: 0.0629,
    /// How many times as fast a sparse kernel is.
    sparse_gain: 1.4,

    /// Bytes from L2, when blocks that are near each other ask for the same ones.
    l2_rate: 1.01e7,
    /// What a row of A counts for in that, and one of B, unless it is multicast. The GPU merges the plain
    /// requests of blocks that are near each other.
    merged_a: 0.635,
    merged_b: 0.775,
    /// What either counts for in a cluster that multicasts the other.
    merged_in_cluster: 0.896,
    /// Bytes into one multiprocessor.
    fill_rate: 4.92e5,
    /// The share that L2 takes longer, if lines start off a multiple of 32 bytes, or only of 128.
    off_sector: 1.43,
    off_line: 0.475,
    /// Stream-K's blocks are at different places along k and share less, so a step is this share longer.
    stream_k_step: 0.197,
    /// Bytes to and from memory, and those that a second block reads again soon after the first.
    memory_rate: 3.13e6,
    reread_rate: 1.73e7,

    /// Between two tiles, beside the writing.
    next_tile: 0.305,
    /// What a dynamic kernel adds to that.
    next_tile_dynamic: 0.321,
    /// The share of those, and of the writing, that is left when another block works meanwhile.
    next_tile_crowded: 0.702,
    /// The same when another warpgroup does.
    next_tile_in_turns: 0.305,
    /// To write one 16-bit element by TMA: of a block's last tile, and of one that another follows.
    last_element: 4.26e-5,
    earlier_element: 2.47e-5,
    /// Without TMA each warp's own pace is the limit, so a column of any height costs this many of those.
    column_without_tma: 459.0,
    /// The share that it takes longer with rows that split L2's sectors.
    split_sectors: 0.124,
    /// The same with a full-size input, without TMA.
    input_without_tma: 2.2,
    /// What any tile adds without TMA, however narrow.
    staged: 0.831,
    /// What 64 rows by 32 columns add with a full-size input, in a long mode, and in no mode.
    input_by_tma: 0.0294,
    long_mode: 0.0619,
    rolled: 0.292,
    /// What they add in a dynamic kernel.
    dynamic_subtile: 7.61e-3,
    /// Bytes out of one multiprocessor's staging.
    staging_rate: 2.81e4,

    /// The reduction: its launch, each piece of a tile, and its bytes.
    reduce: 1.82,
    reduce_piece: 0.0522,
    reduce_rate: 5.24e6,
    /// To add up a tile's pieces inside a cluster: at all, for each piece, and for each sum of a block.
    cluster_reduce: 0.452,
    cluster_reduce_piece: 0.0116,
    cluster_reduce_element: 2.38e-4,
    /// A copy of an operand: its launch, and its bytes.
    copy: 1.5,
    copy_rate: 1.53e6,

    /// A skinny kernel: its start, each tile of a block, and each round of loads.
    skinny_start: 1.93,
    skinny_tile: 1.3,
    skinny_round: 0.668,
    /// What a tile adds with a full-size input.
    skinny_input: 0.3,
    /// Bytes into one multiprocessor, and from memory.
    skinny_fill_rate: 7.88e4,
    skinny_memory_rate: 2.88e6,
}
