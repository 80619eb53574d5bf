//! The constants that only operands of 32 bits or more, and tiny matrices, depend on. Their units are
//! [the others'](super::hopper), and `cargo xtask fit-costs` rewrites them from timings of their own.

constants! {
    Scientific;

    /// The real multiply-adds of one multiprocessor: on the CUDA cores from transposed stages, and from plain ones.
    simt_rate: 2.1e5,
    fma_rate: 2.1e5,
    /// On the tensor cores through `mma.sync`.
    mma_tf32_rate: 4.0e5,
    mma_f64_rate: 2.4e5,
    mma_c32_rate: 2.4e5,
    mma_c64_rate: 2.4e5,
    /// Through wgmma, scaled to operands of 16 bits: plain tf32, with A from registers, and split products.
    wgmma_tf32_rate: 3.5e6,
    transposed_tf32_rate: 3.4e6,
    split_tf32_rate: 1.1e6,
    /// What wgmma's kernels add to their start, their shortest step, and the share that stream-K adds to that.
    start_wgmma: 0.1,
    step_wgmma: 0.0704,
    stream_k_wgmma: 0.5,

    /// The start of a multistage kernel, and what it adds if it waits for the last kernel's end.
    start_early: 2.0,
    start_late: 1.0,
    /// What a step adds to its arithmetic: for each byte that threads copy in units, on CUDA cores and on tensor cores,
    /// and for each element that they copy alone.
    unit_byte_fma: 4e-6,
    unit_byte_mma: 3e-6,
    single_element: 3e-5,
    /// What it adds for its barrier, if no other block fills the gap.
    barrier: 0.05,
    /// The share of a block's pace that is left when it has a multiprocessor to itself, and room for another.
    lone_block: 1.1,
    /// From asking for a stage to having it.
    stage_latency: 0.7,
    /// Bytes from L2, into one multiprocessor, and to and from memory.
    stage_l2_rate: 6e6,
    stage_fill_rate: 8e4,
    stage_memory_rate: 2.9e6,
    /// The share that L2 takes longer over lines that start off a multiple of 32 bytes.
    stage_off_sector: 0.3,
    /// The share that stream-K adds to a step.
    stream_k_stage: 0.05,
    /// A tile that another follows: with its stages filled early, and with slices to add up.
    next_tile_staged: 0.8,
    next_tile_sliced: 1.5,
    /// To write a byte of sums in vectors, to add up one of a slice, and to write an element alone.
    written_byte: 2e-5,
    slice_byte: 5e-6,
    written_element: 2e-4,
    /// The share that an input adds to the writing.
    written_input: 1.0,
    /// The reduction: its launch, each piece of a tile, and its bytes.
    sum_up: 1.75,
    sum_up_piece: 0.0372,
    sum_up_rate: 4e6,
    /// A copy of an operand: its launch, and its bytes. Then the bytes of one that is split.
    repack: 1.15,
    repack_rate: 1.4e6,
    split_rate: 0.9e6,

    /// A vector by a matrix: its start, each pass over a tile, and each round of loads.
    gemv_start: 1.5,
    gemv_pass: 1.0,
    gemv_round: 0.8,
    /// Bytes into one multiprocessor and from memory, and the share that elements alone add to the first's time.
    gemv_fill_rate: 5e4,
    gemv_memory_rate: 2.9e6,
    gemv_elements: 0.5,

    /// Tiny matrices: the start, the wait of a wave for each load, and for its store.
    tiny_start: 2.5,
    tiny_round: 0.25,
    tiny_wave: 1.0,
    /// Of one multiprocessor, for each thread's load and its store, and the share that elements alone add.
    tiny_load: 8e-4,
    tiny_store: 1e-3,
    tiny_elements: 1.5,
    /// The first of those for squares of 16 bytes to a line, and with a side of 2.
    tiny_load_narrow: 4e-4,
    tiny_memory_rate: 2.7e6,
}
