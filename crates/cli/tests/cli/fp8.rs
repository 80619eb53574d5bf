//! The two 8-bit floats.

use crate::{array::Array, sandbox::Sandbox};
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
fn conversion_rounds_to_nearest_and_reports_what_saturates() {
    let sandbox = Sandbox::new();
    sandbox.save_as("a.npy", "<f4", Order::C, &[3, 1], [1.07f32, 448.0, -1000.0]);
    sandbox.save("b.npy", &Array::new(&[1, 1], &[1.0]));
    let run = sandbox.gemm("a.npy b.npy -o d.npy --type e4m3");
    assert_eq!(sandbox.load_as::<f32>("d.npy"), [1.125, 448.0, -448.0]);
    assert_eq!(run.stderr, "warning: 1 of the values in A (a.npy) became ±448 in e4m3\n");
}

#[test]
fn only_fast_accumulation_loses_small_terms_after_a_large_one() {
    let sandbox = Sandbox::new();
    let terms = [[448.0].as_slice(), &[0.0; 127], &[1.0; 256]].concat();
    sandbox.save("v.npy", &Array::new(&[terms.len()], &terms));
    let fast = falchion::kernels().find(|it| it.has_fast_accumulation() && !it.is_sparse());
    let fast = format!("--kernel {}", fast.unwrap().name());
    for (flags, expected) in
        [("", 448.0 * 448.0 + 256.0), (&format!("--fast-accumulation {fast}"), 448.0 * 448.0)]
    {
        sandbox.gemm(&format!("v.npy v.npy -o d.npy --type e4m3 {flags}"));
        assert_eq!(sandbox.load_as::<f32>("d.npy"), [expected], "{flags}");
    }
    sandbox.refuse_gemm(&format!("v.npy v.npy --type e4m3 {fast}"), "needs --fast-accumulation");
}
