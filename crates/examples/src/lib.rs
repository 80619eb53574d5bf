//! Examples that each check their own result.
//!
//! `cargo run --release -p falchion-examples -- NAME` runs one on the emulator, and with
//! `--features cuda` on the GPU.

#[cfg(feature = "cuda")]
mod cust_module;
mod distance;
#[cfg(feature = "cuda")]
mod host_cost;
#[cfg(feature = "cuda")]
mod in_cudarc;
#[cfg(feature = "cuda")]
mod in_cust;
mod kernels;
mod pre_activation;
#[cfg(feature = "cuda")]
mod raw_graph;
mod reductions;
mod rotary;
mod soft_cap;
mod softmax;
mod swiglu;
#[cfg(feature = "cuda")]
mod swiglu_speed;
mod triangle;

use falchion::{Device, Float};
use std::error::Error;

type Outcome = Result<(), Box<dyn Error>>;

/// An example's name, and the example.
pub type Example = (&'static str, fn(&Device) -> Outcome);

/// Those with kernels of their own, which run on any device.
pub const OWN_KERNELS: &[Example] = &[
    ("swiglu", swiglu::run),
    ("distance", distance::run),
    ("pre-activation", pre_activation::run),
    ("rotary", rotary::run),
    ("residual-norm", reductions::residual_norm),
    ("arg-max", reductions::arg_max),
    ("fp8-output", reductions::fp8_output),
    ("triangle", triangle::run),
    ("soft-cap", soft_cap::run),
    ("softmax", softmax::run),
];

/// Those in which another library owns the GPU. They need the `cuda` feature.
pub const INTEROP: &[Example] = cfg_select! {
    feature = "cuda" => {
        &[
            ("cust", in_cust::run),
            ("cust-module", cust_module::run),
            ("cudarc", in_cudarc::run),
            ("raw-graph", raw_graph::run),
        ]
    }
    _ => { &[] }
};

/// Those that time something. They need the `cuda` feature, and the second cuBLASLt.
pub const TIMINGS: &[Example] = cfg_select! {
    feature = "cuda" => { &[("host-cost", host_cost::run), ("swiglu-speed", swiglu_speed::run)] }
    _ => { &[] }
};

/// The dot product of two rows.
fn dot<T: Float>(one: &[T], other: &[T]) -> f64 {
    one.iter().zip(other).map(|(x, y)| x.as_f64() * y.as_f64()).sum()
}

/// Checks that each of `found` is within this `tolerance` of what is `expected` at its index, or
/// within that share of it.
fn compare<T: Float>(found: &[T], tolerance: f64, expected: impl Fn(usize) -> f64) -> Outcome {
    for (index, found) in found.iter().map(|found| found.as_f64()).enumerate() {
        let expected = expected(index);
        if !(..=tolerance * expected.abs().max(1.0)).contains(&(found - expected).abs()) {
            return Err(format!("element {index} is {found}, and should be {expected}").into());
        }
    }
    Ok(())
}

/// Compiles and runs the code of these pages. That of `epilogues.md` is held to files that are built.
#[cfg(all(doctest, not(feature = "cuda")))]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/architecture.md")]
#[doc = include_str!("../../../docs/attention.md")]
#[doc = include_str!("../../../docs/numerics.md")]
#[doc = include_str!("../../../docs/parts.md")]
#[doc = include_str!("../../../docs/quantised.md")]
#[doc = include_str!("../../../docs/runtime.md")]
#[doc = include_str!("../../../docs/writing-kernels.md")]
struct Pages;
