//! The cost model's constants: times in microseconds, and rates for each microsecond.
//!
//! `cargo xtask fit-costs` rewrites the values. It keeps one that no timing depends on.

constants! {
    /// From the end of one kernel to the first product of the next, if they can share a multiprocessor.
    start: 3.21,
    /// What is added to that if they cannot, and if two blocks of one kernel do.
    start_alone: 0.689,
    start_crowded: 0.0126,
    /// What a cluster adds, and what a dynamic kernel does.
    start_cluster: 0.456,
    start_dynamic: 0.71,
    /// The most that prefetching saves.
    prefetch: 0.264,

    /// The shortest step, and the time from asking for a stage to having it.
    step: 0.0634,
    latency: 1.01,
    /// The shortest step of a dynamic kernel, and what any step adds whose sums one warpgroup promotes.
    step_dynamic: 0.172,
    step_promoted: 0.046,
    /// What each 64 rows add to the first, if k is not their contiguous axis, and what a cluster does.
    step_slab: 0.0472,
    step_multicast: 0.0238,
    /// The card is at its power limit, so this share of what idle multiprocessors lose goes to the rest.
    idle_return: 0.0952,

    /// The multiply-adds of one multiprocessor, scaled to operands of 16 bits.
    wgmma_rate: 3.58e6,
    promoted_fp8_rate: 2.86e6,
    /// These are the speeds of large cubes.
    mma_rate: 1.85e6,
    mma_f64_rate: 0.8e6,
    wmma_rate: 1.15e6,
    simt_rate: 0.39e6,
    /// To read its A takes a wgmma as long as so many columns.
    narrowest: 27.6,
    /// The share that a dynamic kernel's arithmetic takes longer, and that of a warpgroup alone.
    dynamic_arithmetic: 4.33e-3,
    lone_arithmetic: 0.0608,
    /// How many times as fast a sparse kernel is.
    sparse_gain: 1.4,

    /// Bytes from L2, when blocks that are near each other ask for the same ones.
    l2_rate: 1.39e7,
    /// Bytes into one multiprocessor.
    fill_rate: 2.16e5,
    /// The share that L2 takes longer, if lines start off a multiple of 32 bytes, or only of 128.
    off_sector: 1.78,
    off_line: 0.71,
    /// Stream-K's blocks are at different places along k and share less, so a step is this share longer.
    stream_k_step: 0.341,
    /// Bytes to and from memory, and those that a second block reads again soon after the first.
    memory_rate: 2.94e6,
    reread_rate: 1.31e7,

    /// Between two tiles, beside the writing.
    next_tile: 0.244,
    /// The share of that, and of the writing, that is left when another block works meanwhile.
    next_tile_crowded: 0.554,
    /// The same when another warpgroup does.
    next_tile_in_turns: 0.437,
    /// To write one 16-bit element by TMA: of a block's last tile, and of one that another follows.
    last_element: 2.83e-5,
    earlier_element: 1.56e-5,
    /// Without TMA each warp's own pace is the limit, so a column of any height costs this many of those.
    column_without_tma: 323.0,
    /// The share that it takes longer with rows that split L2's sectors.
    split_sectors: 0.103,
    /// The same with a full-size input, without TMA.
    input_without_tma: 7.67,
    /// What any tile adds without TMA, however narrow.
    staged: 0.465,
    /// What 64 rows by 32 columns add with a full-size input, in a long mode, and in no mode.
    input_by_tma: 6.8e-3,
    long_mode: 0.0585,
    rolled: 0.247,
    /// What they add in a dynamic kernel.
    dynamic_subtile: 0.0577,
    /// Bytes out of one multiprocessor's staging.
    staging_rate: 8.13e4,

    /// The reduction: its launch, each piece of a tile, and its bytes.
    reduce: 1.86,
    reduce_piece: 0.0335,
    reduce_rate: 4.52e6,
    /// To add up a tile's pieces inside a cluster: at all, for each piece, and for each sum of a block.
    cluster_reduce: 0.0951,
    cluster_reduce_piece: 0.0703,
    cluster_reduce_element: 2.49e-4,
    /// A copy of an operand: its launch, and its bytes.
    copy: 1.69,
    copy_rate: 9.36e5,

    /// A skinny kernel: its start, each tile of a block, and each round of loads.
    skinny_start: 1.87,
    skinny_tile: 1.63,
    skinny_round: 0.605,
    /// What a tile adds with a full-size input.
    skinny_input: 0.0763,
    /// Bytes into one multiprocessor, and from memory.
    skinny_fill_rate: 7.87e4,
    skinny_memory_rate: 2.97e6,
}
