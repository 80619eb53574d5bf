//! The constants that only operands of 32 bits or more, and tiny matrices, depend on. Their units are
//! [the others'](super::hopper), and `cargo xtask fit-costs` rewrites them from timings of their own.

constants! {
    pub(super) Scientific;

    /// The real multiply-adds of one multiprocessor: on the CUDA cores from transposed stages, and from plain ones.
    simt_rate: 2.07e5,
    fma_rate: 1.84e5,
    /// On the tensor cores through `mma.sync`.
    mma_tf32_rate: 1.65e5,
    mma_f64_rate: 2.25e5,
    mma_c32_rate: 2.39e5,
    mma_c64_rate: 2.52e5,
    /// As `fma_rate`, where TMA fills the stages.
    boxed_fma_rate: 1.63e5,
    /// Through wgmma, scaled to operands of 16 bits: plain tf32, with A from registers, and split products.
    wgmma_tf32_rate: 4.28e6,
    transposed_tf32_rate: 3.86e6,
    split_tf32_rate: 9.23e5,
    /// What wgmma's kernels add to their start, their shortest step, and the share that stream-K adds to that.
    start_wgmma: 6.75e-3,
    step_wgmma: 0.0259,
    stream_k_wgmma: 1.3e-3,

    /// The start of a multistage kernel, and what it adds if it waits for the last kernel's end.
    start_early: 3.37,
    start_late: 9.5e-3,
    /// What a step adds to its arithmetic: for each byte that threads copy in units, on CUDA cores and on tensor cores,
    /// and for each element that they copy alone.
    unit_byte_fma: 8.43e-6,
    unit_byte_mma: 3.67e-6,
    single_element: 6.93e-5,
    /// What it adds for its barrier, if no other block fills the gap.
    barrier: 0.044,
    /// The share of a block's pace that is left when it has a multiprocessor to itself, and room for another.
    lone_block: 1.22,
    /// From asking for a stage to having it.
    stage_latency: 0.456,
    /// Bytes from L2, into one multiprocessor, and to and from memory.
    stage_l2_rate: 1.02e7,
    stage_fill_rate: 1.78e5,
    stage_memory_rate: 2.55e6,
    /// The share that L2 takes longer over lines that start off a multiple of 32 bytes.
    stage_off_sector: 0.491,
    /// The share that stream-K adds to a step.
    stream_k_stage: 0.0673,
    /// A tile that another follows: with its stages filled early, and with slices to add up.
    next_tile_staged: 0.487,
    next_tile_sliced: 0.514,
    /// To write a byte of sums in vectors, to add up one of a slice, and to write an element alone.
    written_byte: 2.14e-5,
    slice_byte: 6.72e-6,
    written_element: 1.47e-4,
    /// To write one whose neighbour in the tile is not its neighbour in memory.
    written_across: 2.98e-4,
    /// The share that an input adds to the writing.
    written_input: 1.19,
    /// The wait of a patch for that input.
    input_patch: 0.371,
    /// The reduction: its launch, each piece of a tile, and its bytes.
    sum_up: 1.74,
    sum_up_piece: 0.0508,
    sum_up_rate: 5.1e6,
    /// A copy of an operand: its launch, and its bytes. Then the bytes of one that is split.
    repack: 0.916,
    repack_rate: 1.56e6,
    split_rate: 1.98e6,

    /// A vector by a matrix: its start, each pass over a tile, and each round of loads.
    gemv_start: 2.02,
    gemv_pass: 0.406,
    gemv_round: 1.23,
    /// Bytes into one multiprocessor and from memory, and the share that elements alone add to the first's time.
    gemv_fill_rate: 4.91e4,
    gemv_memory_rate: 2.7e6,
    gemv_elements: 0.861,

    /// Tiny matrices: the start, the wait of a wave for each load, and for its store.
    tiny_start: 2.26,
    tiny_round: 0.653,
    tiny_wave: 0.129,
    /// Of one multiprocessor, for each thread's load and its store, and the share that elements alone add.
    tiny_load: 2.26e-3,
    tiny_store: 1.64e-3,
    tiny_elements: 1.04,
    /// The first of those for squares with a side of 2.
    tiny_load_narrow: 3.07e-4,
    /// The share of both that a lane takes which leaves its products to the tensor cores.
    tiny_mma: 0.49,
    tiny_memory_rate: 2.66e6,
}
