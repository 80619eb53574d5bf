//! The two 8-bit floats.

use crate::{array::Array, sandbox::Sandbox};
use itertools::{Itertools, iproduct};
use npyz::Order;
use safetensors::Dtype;

#[test]
fn files_of_fp8_multiply_as_themselves_and_may_mix() {
    let sandbox = Sandbox::new();
    // 1.125 and -448; then 57344. Neither type has the other's values.
    sandbox.save_bytes("a.safetensors", Dtype::F8_E4M3, [2, 1], &[0x39, 0xFE]);
    sandbox.save_bytes("b.safetensors", Dtype::F8_E5M2, [1, 1], &[0x7B]);
    let run = sandbox.gemm("a.safetensors b.safetensors -o d.safetensors");
    assert!(run.stdout.contains("operands e4m3 by e5m2\n") && run.stderr.is_empty(), "{run:?}");
    let expected = Array::new(&[2, 1], &[1.125 * 57344.0, -448.0 * 57344.0]);
    assert_eq!(sandbox.load("d.safetensors"), ("bf16", expected));
}

#[test]
fn conversion_keeps_fp8_precision_at_any_magnitude() {
    let sandbox = Sandbox::new();
    // No one scale would keep both the first row and the last.
    let weights = [2e-4f32, 1.0, 1000.0, -3e12];
    let rows = weights.map(|weight| [weight; 4]);
    sandbox.save_as("w.npy", "<f4", Order::C, &[4, 4], rows.concat());
    sandbox.save_as("wt.npy", "<f4", Order::Fortran, &[4, 4], rows.concat());
    sandbox.fill("x.npy", "<f4", &[4], 1024f32);
    let operands = ["w.npy x.npy", "x.npy w.npy --transpose-b", "x.npy wt.npy"];
    for (operands, (name, error)) in iproduct!(operands, [("e4m3", 0.0625), ("e5m2", 0.125)]) {
        let run = sandbox.gemm(&format!("{operands} -o d.npy --type {name}"));
        let found = sandbox.load_as::<f32>("d.npy");
        let is_near =
            |(found, weight): (&f32, f32)| (found / (4096.0 * weight) - 1.0).abs() <= error;
        assert!(found.iter().zip_eq(weights).all(is_near), "{operands} {name}: {found:?}");
        assert_eq!(run.stderr, "");
    }
}

#[test]
fn conversion_rounds_to_nearest_and_refuses_an_infinity_that_the_type_lacks() {
    let sandbox = Sandbox::new();
    sandbox.save_as("a.npy", "<f4", Order::C, &[4, 1], [1.07f32, 448.0, 0.0, -1000.0]);
    sandbox.save("b.npy", &Array::new(&[1, 1], &[1.0]));
    sandbox.gemm("a.npy b.npy -o d.npy --type e4m3");
    assert_eq!(sandbox.load_as::<f32>("d.npy"), [1.125, 448.0, 0.0, -1024.0]);
    sandbox.fill("a.npy", "<f4", &[1, 1], f32::INFINITY);
    sandbox.refuse_gemm("a.npy b.npy --type e4m3", "holds inf at [0, 0], and e4m3");
}

#[test]
fn only_fast_accumulation_loses_small_terms_after_a_large_one() {
    let sandbox = Sandbox::new();
    let terms = [[448.0].as_slice(), &[0.0; 127], &[1.0; 256]].concat();
    sandbox.save("v.npy", &Array::new(&[terms.len()], &terms));
    let fast = falchion::kernels().find(|it| it.has_fast_accumulation() && !it.is_sparse());
    let fast = format!("--kernel {}", fast.unwrap().name());
    for (flags, expected) in [
        ("", 448.0 * 448.0 + 256.0),
        (&format!("--fast-accumulation {fast} --split-k 1"), 448.0 * 448.0),
    ] {
        sandbox.gemm(&format!("v.npy v.npy -o d.npy --type e4m3 {flags}"));
        assert_eq!(sandbox.load_as::<f32>("d.npy"), [expected], "{flags}");
    }
    sandbox.refuse_gemm(&format!("v.npy v.npy --type e4m3 {fast}"), "needs --fast-accumulation");
}
