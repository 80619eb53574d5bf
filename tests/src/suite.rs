//! Tests across the layers. Each runs on the emulator, on the GPU, or on both.

mod api;
mod attention;
mod batch_axes;
mod block_scaled;
mod cases;
mod conformance;
mod coverage;
#[cfg(feature = "cuda")]
mod endurance;
mod epilogues;
mod gated;
mod graphs;
mod grouped;
mod harness;
mod instructions;
#[cfg(feature = "cuda")]
mod interop;
#[cfg(feature = "cuda")]
mod interop_graphs;
mod invariance;
mod kernels;
mod long_sums;
mod mirrored;
mod numbers;
mod omissions;
mod ownership;
mod packing;
mod parts;
mod quantised;
mod refusals;
mod row_epilogues;
mod scheduling;
mod scientific;
mod selection;
mod sparsity;
mod streams;
mod subject;
mod views;
mod zero_points;

fn main() -> std::process::ExitCode {
    let mut suite = harness::Suite::new();
    conformance::add(&mut suite);
    instructions::add(&mut suite);
    numbers::add(&mut suite);
    cases::add(&mut suite);
    coverage::add(&mut suite);
    epilogues::add(&mut suite);
    row_epilogues::add(&mut suite);
    parts::add(&mut suite);
    gated::add(&mut suite);
    quantised::add(&mut suite);
    block_scaled::add(&mut suite);
    scientific::add(&mut suite);
    zero_points::add(&mut suite);
    grouped::add(&mut suite);
    attention::add(&mut suite);
    batch_axes::add(&mut suite);
    invariance::add(&mut suite);
    long_sums::add(&mut suite);
    api::add(&mut suite);
    ownership::add(&mut suite);
    streams::add(&mut suite);
    graphs::add(&mut suite);
    views::add(&mut suite);
    refusals::add(&mut suite);
    scheduling::add(&mut suite);
    selection::add(&mut suite);
    packing::add(&mut suite);
    sparsity::add(&mut suite);
    omissions::add(&mut suite);
    cfg_select! {
        feature = "cuda" => {
            interop::add(&mut suite);
            interop_graphs::add(&mut suite);
            endurance::add(&mut suite);
        }
        _ => {
            suite.skip("interop::gpu", harness::NO_GPU);
            suite.skip("endurance::gpu", harness::NO_GPU);
        }
    }
    suite.run()
}
