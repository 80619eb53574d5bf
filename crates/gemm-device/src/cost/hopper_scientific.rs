//! The constants that only operands of 32 bits or more, and tiny matrices, depend on. Their units are
//! [the others'](super::hopper), and `cargo xtask fit-costs` rewrites them from timings of their own.

constants! {
    pub(super) Scientific;

    /// The real multiply-adds of one multiprocessor: on the CUDA cores from transposed stages, and from plain ones.
    simt_rate: 2e5,
    fma_rate: 1.66e5,
    /// On the tensor cores through `mma.sync`.
    mma_tf32_rate: 1.59e5,
    mma_f64_rate: 2.26e5,
    mma_c32_rate: 2.4e5,
    mma_c64_rate: 2.55e5,
    /// Through wgmma, scaled to operands of 16 bits: plain tf32, with A from registers, and split products.
    wgmma_tf32_rate: 4.27e6,
    transposed_tf32_rate: 3.86e6,
    split_tf32_rate: 9.27e5,
    /// What wgmma's kernels add to their start, their shortest step, and the share that stream-K adds to that.
    start_wgmma: 0.0126,
    step_wgmma: 0.0286,
    stream_k_wgmma: 2.88e-3,

    /// The start of a multistage kernel, and what it adds if it waits for the last kernel's end.
    start_early: 3.43,
    start_late: 0.0131,
    /// What a step adds to its arithmetic: for each byte that threads copy in units, on CUDA cores and on tensor cores,
    /// and for each element that they copy alone.
    unit_byte_fma: 5.22e-6,
    unit_byte_mma: 3.52e-6,
    single_element: 5.99e-5,
    /// What it adds for its barrier, if no other block fills the gap.
    barrier: 0.0531,
    /// The share of a block's pace that is left when it has a multiprocessor to itself, and room for another.
    lone_block: 1.2,
    /// From asking for a stage to having it.
    stage_latency: 0.398,
    /// Bytes from L2, into one multiprocessor, and to and from memory.
    stage_l2_rate: 1.01e7,
    stage_fill_rate: 1.84e5,
    stage_memory_rate: 2.57e6,
    /// The share that L2 takes longer over lines that start off a multiple of 32 bytes.
    stage_off_sector: 0.499,
    /// The share that stream-K adds to a step.
    stream_k_stage: 0.0637,
    /// A tile that another follows: with its stages filled early, and with slices to add up.
    next_tile_staged: 0.608,
    next_tile_sliced: 0.571,
    /// To write a byte of sums in vectors, to add up one of a slice, and to write an element alone.
    written_byte: 1.89e-5,
    slice_byte: 6.36e-6,
    written_element: 1.24e-4,
    /// The share that an input adds to the writing.
    written_input: 2.61,
    /// The reduction: its launch, each piece of a tile, and its bytes.
    sum_up: 1.73,
    sum_up_piece: 0.0508,
    sum_up_rate: 4.82e6,
    /// A copy of an operand: its launch, and its bytes. Then the bytes of one that is split.
    repack: 0.931,
    repack_rate: 1.58e6,
    split_rate: 1.98e6,

    /// A vector by a matrix: its start, each pass over a tile, and each round of loads.
    gemv_start: 2.05,
    gemv_pass: 0.407,
    gemv_round: 1.23,
    /// Bytes into one multiprocessor and from memory, and the share that elements alone add to the first's time.
    gemv_fill_rate: 4.91e4,
    gemv_memory_rate: 2.72e6,
    gemv_elements: 0.858,

    /// Tiny matrices: the start, the wait of a wave for each load, and for its store.
    tiny_start: 2.2,
    tiny_round: 0.657,
    tiny_wave: 0.227,
    /// Of one multiprocessor, for each thread's load and its store, and the share that elements alone add.
    tiny_load: 2.27e-3,
    tiny_store: 1.66e-3,
    tiny_elements: 1.03,
    /// The first of those for squares with a side of 2.
    tiny_load_narrow: 2.81e-4,
    /// The share of both that a lane takes which leaves its products to the tensor cores.
    tiny_mma: 0.493,
    tiny_memory_rate: 2.56e6,
}
