//! The constants that only operands of 32 bits or more, and tiny matrices, depend on. Their units are
//! [the others'](super::hopper), and `cargo xtask fit-costs` rewrites them from timings of their own.

constants! {
    pub(super) Scientific;

    /// The real multiply-adds of one multiprocessor: on the CUDA cores from transposed stages, and from plain ones.
    simt_rate: 1.95e5,
    fma_rate: 1.64e5,
    /// On the tensor cores through `mma.sync`.
    mma_tf32_rate: 1.73e5,
    mma_f64_rate: 2.24e5,
    mma_c32_rate: 2.38e5,
    mma_c64_rate: 2.59e5,
    /// Through wgmma, scaled to operands of 16 bits: plain tf32, with A from registers, and split products.
    wgmma_tf32_rate: 4.29e6,
    transposed_tf32_rate: 3.95e6,
    split_tf32_rate: 9.28e5,
    /// What wgmma's kernels add to their start, their shortest step, and the share that stream-K adds to that.
    start_wgmma: 0.0228,
    step_wgmma: 0.0312,
    stream_k_wgmma: 6.69e-3,

    /// The start of a multistage kernel, and what it adds if it waits for the last kernel's end.
    start_early: 3.56,
    start_late: 0.0221,
    /// What a step adds to its arithmetic: for each byte that threads copy in units, on CUDA cores and on tensor cores,
    /// and for each element that they copy alone.
    unit_byte_fma: 2.89e-6,
    unit_byte_mma: 3.15e-6,
    single_element: 5.12e-5,
    /// What it adds for its barrier, if no other block fills the gap.
    barrier: 0.057,
    /// The share of a block's pace that is left when it has a multiprocessor to itself, and room for another.
    lone_block: 1.16,
    /// From asking for a stage to having it.
    stage_latency: 0.473,
    /// Bytes from L2, into one multiprocessor, and to and from memory.
    stage_l2_rate: 9.87e6,
    stage_fill_rate: 2.22e5,
    stage_memory_rate: 2.61e6,
    /// The share that L2 takes longer over lines that start off a multiple of 32 bytes.
    stage_off_sector: 0.434,
    /// The share that stream-K adds to a step.
    stream_k_stage: 0.0617,
    /// A tile that another follows: with its stages filled early, and with slices to add up.
    next_tile_staged: 0.536,
    next_tile_sliced: 0.486,
    /// To write a byte of sums in vectors, to add up one of a slice, and to write an element alone.
    written_byte: 1.91e-5,
    slice_byte: 5.92e-6,
    written_element: 1.26e-4,
    /// The share that an input adds to the writing.
    written_input: 2.04,
    /// The reduction: its launch, each piece of a tile, and its bytes.
    sum_up: 1.76,
    sum_up_piece: 0.0598,
    sum_up_rate: 5.28e6,
    /// A copy of an operand: its launch, and its bytes. Then the bytes of one that is split.
    repack: 0.925,
    repack_rate: 1.6e6,
    split_rate: 2.04e6,

    /// A vector by a matrix: its start, each pass over a tile, and each round of loads.
    gemv_start: 1.92,
    gemv_pass: 0.308,
    gemv_round: 1.3,
    /// Bytes into one multiprocessor and from memory, and the share that elements alone add to the first's time.
    gemv_fill_rate: 4.27e4,
    gemv_memory_rate: 2.68e6,
    gemv_elements: 0.551,

    /// Tiny matrices: the start, the wait of a wave for each load, and for its store.
    tiny_start: 2.2,
    tiny_round: 0.571,
    tiny_wave: 0.623,
    /// Of one multiprocessor, for each thread's load and its store, and the share that elements alone add.
    tiny_load: 2.72e-3,
    tiny_store: 1.32e-3,
    tiny_elements: 1.15,
    /// The first of those for squares with a side of 2.
    tiny_load_narrow: 3.76e-4,
    /// The share of both that a lane takes which leaves its products to the tensor cores.
    tiny_mma: 0.466,
    tiny_memory_rate: 2.75e6,
}
