//! The cost model's constants: times in microseconds, and rates for each microsecond.
//!
//! `cargo xtask fit-costs` rewrites the values. It keeps one that no timing depends on.

constants! {
    /// From the end of one kernel to the first product of the next, if they can share a multiprocessor.
    start: 2.71,
    /// What is added to that if they cannot.
    start_alone: 0.239,
    /// What a cluster adds, and what a dynamic kernel does.
    start_cluster: 0.328,
    start_dynamic: 0.443,
    /// What a kernel adds that cannot start before the last one has ended, and whose warps all copy.
    start_multistage: 1.82,
    /// What a quantised one adds.
    start_quantised: 0.1,

    /// The shortest step, and the time from asking for a stage to having it.
    step: 0.0725,
    latency: 1.01,
    /// The shortest step of a dynamic kernel, and what any step adds whose sums one warpgroup promotes.
    step_dynamic: 0.0911,
    step_promoted: 0.0488,
    /// The shortest step of a quantised kernel, and what each row of its tile adds to that.
    step_quantised: 0.1,
    decode_row: 6e-4,
    /// That of a block-scaled one, which waits for its scales.
    step_scaled: 0.2,

    /// The multiply-adds of one multiprocessor, scaled to operands of 16 bits.
    wgmma_rate: 3.5e6,
    promoted_fp8_rate: 3.1e6,
    scaled_squares_rate: 3e6,
    scaled_columns_rate: 2.3e6,
    quantised_rate: 3.2e6,
    /// These are the speeds of large cubes.
    mma_rate: 1.81e6,
    mma_f64_rate: 0.8e6,
    wmma_rate: 1.15e6,
    simt_rate: 0.39e6,
    /// To read its A takes a wgmma as long as so many columns.
    narrowest: 7.23,
    /// The share that the arithmetic of a warpgroup alone takes longer.
    lone_arithmetic: 1.72e-3,
    /// How many times as fast a sparse kernel is.
    sparse_gain: 1.4,

    /// Bytes from L2, when blocks that are near each other ask for the same ones.
    l2_rate: 7.6e6,
    /// The GPU merges the plain requests of blocks that are near each other. This is the least that a row then counts for:
    /// of A and of B in several waves, of either in one wave, in split-K, and in a cluster.
    merged_a: 0.518,
    merged_b: 0.562,
    merged_in_square: 0.384,
    merged_in_pieces: 0.485,
    merged_in_cluster: 0.631,
    /// The share of that gain which is lost if lines start off a multiple of 128 bytes.
    unmerged_off_line: 0.448,
    /// Bytes into one multiprocessor.
    fill_rate: 1.88e5,
    /// The share that L2 takes longer, if lines start off a multiple of 32 bytes, or only of 128.
    off_sector: 0.793,
    off_line: 0.0929,
    /// Stream-K's blocks are at different places along k and share less, so a step is this share longer.
    stream_k_step: 0.366,
    /// The same for the pieces in a cluster.
    cluster_step: 0.127,
    /// Bytes to and from memory.
    memory_rate: 3.05e6,

    /// Between two tiles, beside the writing.
    next_tile: 0.405,
    /// What a dynamic kernel adds to that.
    next_tile_dynamic: 0.293,
    /// The share of those, and of the writing, that is left when another block works meanwhile.
    next_tile_crowded: 0.953,
    /// The same when another warpgroup does.
    next_tile_in_turns: 0.592,
    /// And when warpgroups are staggered.
    next_tile_staggered: 1.2,
    /// The same three shares of what an epilogue adds. Staggered warpgroups' follow each other.
    epilogue_crowded: 0.908,
    epilogue_in_turns: 0.239,
    epilogue_staggered: 1.26,
    /// The share that is lost of the time by which a warpgroup is late for its turn.
    late_for_turn: 0.567,
    /// To write one 16-bit element by TMA: of a block's last tile, and of one that another follows.
    last_element: 5.82e-5,
    earlier_element: 3.09e-5,
    /// Without TMA each warp's own pace is the limit, so a column of any height costs this many of those.
    column_without_tma: 90.9,
    /// The share that it takes longer with rows that split L2's sectors.
    split_sectors: 1.62,
    /// The same with a full-size input, without TMA.
    input_without_tma: 8.49,
    /// What any tile adds without TMA, however narrow.
    staged: 0.707,
    /// What 64 rows by 32 columns add with a full-size input, in a long mode, and in no mode.
    input_by_tma: 0.0609,
    long_mode: 0.0786,
    rolled: 0.333,
    /// Bytes out of one multiprocessor's staging.
    staging_rate: 8.44e4,
    /// Bytes of a full-size input into it, that had to wait for room.
    late_input_rate: 5.49e4,

    /// The reduction: its launch, each piece of a tile, and its bytes.
    reduce: 1.69,
    reduce_piece: 0.0433,
    reduce_rate: 4.23e6,
    /// What a full-size input adds to it.
    reduce_input: 0.356,
    /// To add up a tile's pieces inside a cluster: at all, for each piece, and for each sum that a block sends.
    cluster_reduce: 0.341,
    cluster_reduce_piece: 2.64e-3,
    cluster_reduce_element: 2.35e-4,
    /// A copy of an operand: its launch, and its bytes.
    copy: 1.25,
    copy_rate: 1.1e6,

    /// A skinny kernel: its start, each tile of a block, and each round of loads.
    skinny_start: 2.03,
    skinny_tile: 1.17,
    skinny_round: 0.739,
    /// What a tile adds with a full-size input.
    skinny_input: 0.522,
    /// Bytes into one multiprocessor, and from memory.
    skinny_fill_rate: 7.44e4,
    skinny_memory_rate: 2.77e6,
    /// The same for a quantised one.
    skinny_quantised_start: 2.6,
    skinny_quantised_tile: 0.5,
    skinny_quantised_round: 0.4,
    skinny_quantised_memory_rate: 2.9e6,
    /// The codes that a multiprocessor decodes, and the share that each eight columns add to that time.
    skinny_decode_rate: 8e4,
    skinny_decode_columns: 0.15,
}
