//! The ways in which GEMM libraries go wrong, crossed with every kernel in the catalogue.

mod complex;
mod epilogue;
mod extents;
mod floats;
mod fusion;
mod gigabytes;
mod integers;
mod layouts;
mod packed;
mod properties;
mod sparse;
mod splits;
mod sweeps;
mod tilings;
mod triangles;
mod workspace;

use crate::{
    harness::{Outcome, Suite},
    subject::{Family, Subject, Usage},
};
use falchion::{BitOp, Device, ElementType};

/// What a row needs of a kernel, and why its cell is empty without that.
struct Need(fn(Usage) -> bool, &'static str);

const FLOATS: Need = Need(
    |it| matches!(it.family(), Family::Float | Family::Complex),
    "skipped: operands of 8 bits or fewer are never rounded",
);
const REALS: Need = Need(|it| it.family() != Family::Complex, "skipped: its operands are complex");
const TRIANGLES: Need = Need(|it| it.kernel.writes_triangle(), "skipped: it writes no triangle");
const COMPLEX: Need = Need(|it| it.family() == Family::Complex, "skipped: its operands are real");
const NARROWER_OUTPUT: Need =
    Need(|it| it.outputs().len() > 1, "skipped: it has no narrower output to round to");
const FP8: Need = Need(|it| it.family() == Family::Float8, "skipped: its operands are not fp8");
const PROMOTION: Need =
    Need(|it| !it.kernel.has_fast_accumulation(), "skipped: fast accumulation gives this up");
const INTEGER_SUMS: Need = Need(Usage::sums_integers, "skipped: its sums are floats");
const LARGE_TERMS: Need = Need(
    |it| it.kernel.operand_types().contains(&ElementType::U8),
    "skipped: only 8-bit integers reach 2³¹ in a short k",
);
const NARROW_OPERANDS: Need =
    Need(|it| it.operands[0].bits() < 16, "skipped: it has one operand type");
const NIBBLES: Need =
    Need(|it| it.kernel.operand_types().contains(&ElementType::S4), "skipped: it takes no nibbles");
const BITS: Need = Need(|it| it.family() == Family::Bits, "skipped: its operands are not bits");
const PACKING: Need = Need(Usage::is_packed, "skipped: its operands are not packed");
const SPARSITY: Need = Need(|it| it.kernel.is_sparse(), "skipped: it is dense");
const CUTS: Need = Need(|it| it.kernel.cuts_tiles(), "skipped: it cuts no tile");
const DYNAMIC: Need = Need(|it| it.kernel.is_dynamic(), "skipped: its tiling is fixed");

struct Row {
    name: &'static str,
    test: fn(Subject) -> Outcome,
    needs: &'static [Need],
    /// Why the emulator does not run it.
    not_emulated: Option<&'static str>,
}

macro_rules! rows {
    ($(
        $(#[$condition:meta])?
        $module:ident::$test:ident $(if $($need:ident)&&+)? $(, not emulated: $reason:literal)?;
    )*) => {
        &[$($(#[$condition])? Row {
            name: stringify!($test),
            test: $module::$test,
            needs: &[$($($need),+)?],
            not_emulated: [$(Some($reason),)? None][0],
        }),*]
    };
}

use crate::graphs;

const ROWS: &[Row] = rows! {
    layouts::misalignment;
    layouts::padding_is_not_data;
    layouts::broadcast_batch;
    layouts::stride_of_an_axis_of_one;
    layouts::m_and_n_are_not_mixed_up;
    layouts::every_layout;
    layouts::unusual_strides;
    extents::k_below_a_tile;
    extents::k_of_zero;
    extents::empty_output;
    extents::grid_limits;
    extents::tiles_outnumber_blocks;
    epilogue::beta_of_zero_does_not_read_c;
    epilogue::alpha_of_zero_does_not_read_a;
    epilogue::c_path_does_not_hang;
    epilogue::factors_come_from_device_memory;
    epilogue::scales_per_tensor_row_and_column;
    epilogue::every_output_type;
    epilogue::rounding if NARROWER_OUTPUT;
    fusion::a_bias_keeps_to_its_axis;
    fusion::every_activation if REALS;
    fusion::an_infinity_gives_the_limit if REALS;
    fusion::each_tile_meets_its_own_bias;
    fusion::every_fast_path;
    workspace::workspace_is_only_scratch;
    splits::any_count_is_right if CUTS;
    splits::partial_sums_stay_wide if CUTS && FLOATS;
    splits::the_epilogue_meets_only_the_total if CUTS;
    splits::parts_are_added_in_order if CUTS && FLOATS;
    splits::stream_k_evens_out_the_last_wave if CUTS;
    splits::slots_are_reused_past_the_limit if CUTS, not emulated: "skipped: needs 32 MiB of partial sums";
    splits::every_choice_is_right;
    tilings::every_width if DYNAMIC;
    tilings::every_cluster if DYNAMIC;
    tilings::pieces_add_up_in_a_cluster if DYNAMIC;
    floats::precision_is_kept_unless_waived if FLOATS;
    floats::fp8_sums if FP8 && PROMOTION;
    complex::no_conjugate_is_dropped if COMPLEX;
    complex::factors_are_complex if COMPLEX;
    triangles::the_other_triangle_is_untouched if TRIANGLES;
    triangles::any_triangle_agrees_with_the_oracle if TRIANGLES;
    integers::saturation_by_path if INTEGER_SUMS;
    integers::integers_through_a_float if INTEGER_SUMS;
    integers::fractions_dropped if INTEGER_SUMS;
    integers::outputs_of_64_bits if INTEGER_SUMS && CUTS;
    integers::sums_pass_32_bits if LARGE_TERMS && CUTS, not emulated: "skipped: needs hundreds of steps of k";
    packed::nibble_order if NIBBLES;
    packed::bit_order if BITS;
    packed::tails_are_ignored if PACKING;
    sparse::sparse_metadata if SPARSITY;
    sparse::either_operand_may_be_sparse if SPARSITY;
    sweeps::cutlass_sweep;
    sweeps::cutlass_binary_sizes if BITS;
    sweeps::every_pair_over_its_full_range if NARROW_OPERANDS;
    properties::any_problem_agrees_with_the_oracle;
    sweeps::real_values_repeat_their_bits;
    gigabytes::offsets_past_32_bits if REALS, not emulated: "skipped: needs gigabytes";
    gigabytes::strides_past_32_bits if REALS, not emulated: "skipped: needs gigabytes";
    graphs::a_graph_holds_every_pass;
};

pub(crate) fn add(suite: &mut Suite) {
    // The others have tests of their own.
    for kernel in falchion::kernels().filter(|it| !it.is_quantised() && !it.is_block_scaled()) {
        add_column(suite, kernel.name(), Usage::of(kernel));
    }
    // Hopper's kernels for these two are listed under another type or operation.
    let widened = |usage: Usage| {
        let widens =
            [ElementType::S8, ElementType::S4].map(|it| usage.kernel.operand_types().contains(&it));
        (widens == [true; 2]).then_some(Usage { operands: [ElementType::S4; 2], ..usage })
    };
    let and = |usage: Usage| {
        let has_and = usage.kernel.bit_ops().contains(&BitOp::And);
        has_and.then_some(Usage { bit_op: Some(BitOp::And), ..usage })
    };
    let usages = || falchion::kernels().map(Usage::of);
    for (name, usage) in
        [("widened_s4", usages().find_map(widened)), ("and", usages().find_map(and))]
    {
        let usage = usage.expect("some kernel has that use");
        add_column(suite, &format!("{name}::{}", usage.kernel.name()), usage);
    }
}

fn add_column(suite: &mut Suite, column: &str, usage: Usage) {
    for row in ROWS {
        if usage.kernel.needs_triangle() && !row.name.contains("triangle") {
            continue;
        }
        let name = format!("cases::{}::{column}", row.name);
        if let Some(Need(_, reason)) = row.needs.iter().find(|Need(is_met, _)| !is_met(usage)) {
            suite.skip(&name, reason);
            continue;
        }
        let test = move |device: &Device| (row.test)(Subject { device, usage });
        match row.not_emulated {
            Some(reason) => suite.skip(&format!("{name}::emulator"), reason),
            None => suite.on_emulator(&name, test),
        }
        suite.on_gpu_for(usage.kernel.target(), &name, test);
    }
}
