//! The cost model's constants: times in microseconds, and rates for each microsecond.
//!
//! `cargo xtask fit-costs` rewrites the values. It keeps one that no timing depends on.

use super::hopper_scientific::Scientific;

constants! {
    pub Constants with scientific: Scientific;

    /// From the end of one kernel to the first product of the next, if they can share a multiprocessor.
    start: 2.79,
    /// What is added to that if they cannot.
    start_alone: 0.266,
    /// What a cluster adds, and what a dynamic kernel does.
    start_cluster: 0.301,
    start_dynamic: 0.4,
    /// What a kernel adds that cannot start before the last one has ended, and whose warps all copy.
    start_multistage: 1.62,
    /// What a quantised one adds.
    start_quantised: 0.531,

    /// The shortest step, and the time from asking for a stage to having it.
    step: 0.0704,
    latency: 0.703,
    /// The stages that are being read, and so have no load in flight.
    stages_in_use: 1.45,
    /// The shortest step of a dynamic kernel, and what any step adds whose sums one warpgroup promotes.
    step_dynamic: 0.0903,
    step_promoted: 0.0354,
    /// The shortest step of a quantised kernel, what each row of its tile adds to that, and what staggering does.
    step_quantised: 0.154,
    decode_row: 7.97e-4,
    decode_staggered: 0.029,
    /// That of a block-scaled one, which waits for its scales.
    step_scaled: 0.0402,

    /// The multiply-adds of one multiprocessor, scaled to operands of 16 bits.
    wgmma_rate: 3.65e6,
    promoted_fp8_rate: 3.08e6,
    scaled_squares_rate: 2.57e6,
    scaled_columns_rate: 1.45e6,
    quantised_rate: 3.26e6,
    /// These are the speeds of large cubes.
    mma_rate: 1.91e6,
    wmma_rate: 1.15e6,
    /// To read its A takes a wgmma as long as so many columns.
    narrowest: 39.6,
    /// The share that the arithmetic of a warpgroup alone takes longer.
    lone_arithmetic: 2.26e-3,
    /// How many times as fast a sparse kernel is.
    sparse_gain: 1.4,

    /// Bytes from L2, when blocks that are near each other ask for the same ones.
    l2_rate: 7.41e6,
    /// The GPU merges the plain requests of blocks that are near each other. This is the least that a row then counts for:
    /// of A and of B in several waves, of either in one wave, in split-K, and in a cluster.
    merged_a: 0.526,
    merged_b: 0.554,
    merged_in_square: 0.393,
    merged_in_pieces: 0.488,
    merged_in_cluster: 0.625,
    /// The share of that gain which is lost if lines start off a multiple of 128 bytes.
    unmerged_off_line: 0.405,
    /// Bytes into one multiprocessor.
    fill_rate: 1.82e5,
    /// The share that L2 takes longer, if lines start off a multiple of 32 bytes, or only of 128.
    off_sector: 0.803,
    off_line: 0.0833,
    /// Stream-K's blocks are at different places along k and share less, so a step is this share longer.
    stream_k_step: 0.344,
    /// The same for the pieces in a cluster.
    cluster_step: 0.137,
    /// Bytes to and from memory.
    memory_rate: 3.2e6,

    /// Between two tiles, beside the writing.
    next_tile: 0.359,
    /// What a dynamic kernel adds to that.
    next_tile_dynamic: 0.267,
    /// The share of those, and of the writing, that is left when another block works meanwhile.
    next_tile_crowded: 0.89,
    /// The same when another warpgroup does.
    next_tile_in_turns: 0.783,
    /// And when warpgroups are staggered.
    next_tile_staggered: 1.2,
    /// The same three shares of what an epilogue adds. Staggered warpgroups' follow each other.
    epilogue_crowded: 1.09,
    epilogue_in_turns: 0.0928,
    epilogue_staggered: 1.25,
    /// The share that is lost of the time by which a warpgroup is late for its turn.
    late_for_turn: 0.573,
    /// To write one 16-bit element by TMA: of a block's last tile, and of one that another follows.
    last_element: 4.9e-5,
    earlier_element: 2.9e-5,
    /// Without TMA each warp's own pace is the limit, so a column of any height costs this many of those.
    column_without_tma: 181.0,
    /// The share that it takes longer with rows that split L2's sectors.
    split_sectors: 0.329,
    /// The same with a full-size input, without TMA.
    input_without_tma: 1.96,
    /// What any tile adds without TMA, however narrow.
    staged: 0.51,
    /// What 64 rows by 32 columns add with a full-size input, in a long mode, and in no mode.
    input_by_tma: 0.0712,
    long_mode: 0.0909,
    rolled: 0.314,
    /// Bytes out of one multiprocessor's staging.
    staging_rate: 5.9e4,
    /// Bytes of a full-size input into it, that had to wait for room.
    late_input_rate: 4.75e4,

    /// The reduction: its launch, each piece of a tile, and its bytes.
    reduce: 1.75,
    reduce_piece: 0.0372,
    reduce_rate: 4.07e6,
    /// What a full-size input adds to it.
    reduce_input: 0.429,
    /// To add up a tile's pieces inside a cluster: at all, for each piece, and for each sum that a block sends.
    cluster_reduce: 0.367,
    cluster_reduce_piece: 3.56e-3,
    cluster_reduce_element: 2.01e-4,
    /// A copy of an operand: its launch, and its bytes.
    copy: 1.15,
    copy_rate: 1.07e6,

    /// A skinny kernel: its start, each tile of a block, and each round of loads.
    skinny_start: 1.86,
    skinny_tile: 1.36,
    skinny_round: 0.753,
    /// What a tile adds with a full-size input.
    skinny_input: 0.355,
    /// Bytes into one multiprocessor, and from memory.
    skinny_fill_rate: 7.93e4,
    skinny_memory_rate: 2.89e6,
    /// The same for a quantised one.
    skinny_quantised_start: 1.08,
    skinny_quantised_tile: 2.09,
    skinny_quantised_round: 0.847,
    skinny_quantised_memory_rate: 2.38e6,
    /// The codes that a multiprocessor decodes, and the share that each eight columns add to that time.
    skinny_decode_rate: 8.89e4,
    skinny_decode_columns: 0.579,
}
