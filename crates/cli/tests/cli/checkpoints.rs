//! Shards, scales and quantised weights.

use crate::{
    array::Array,
    sandbox::{Sandbox, Stored},
};
use bytemuck::cast_slice;
use itertools::iproduct;
use safetensors::Dtype::{F8_E4M3, F32, I8, I32};
use std::fs;

/// [[64, 128, -32, 16], [8, 8, 8, 448]].
const WEIGHT: Stored =
    ("l.weight", F8_E4M3, &[2, 4], &[0x68, 0x70, 0xE0, 0x58, 0x50, 0x50, 0x50, 0x7E]);
const SCALE: Stored = ("l.weight_scale", F32, &[], &(1f32 / 64.0).to_le_bytes());

/// Holds an `x.npy` of four ones.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.save("x.npy", &Array::filled(&[4], 1.0));
    sandbox
}

#[test]
fn a_scale_for_the_tensor_applies_in_every_type() {
    let sandbox = sandbox();
    sandbox.save_checkpoint("m.safetensors", &[WEIGHT, SCALE]);
    let operands = ["x.npy m.safetensors:l.weight --transpose-b", "m.safetensors:l.weight x.npy"];
    let types = ["", "--type e4m3", "--type bf16", "--type f32", "--type f64"];
    for (operands, flag) in iproduct!(operands, types) {
        let run = sandbox.gemm(&format!("{operands} -o d.npy {flag}"));
        assert_eq!(sandbox.load("d.npy").1.values, [2.75, 7.375], "{operands} {flag}");
        assert!(run.stdout.contains("by l.weight_scale, for the tensor\n"), "{run:?}");
    }
    sandbox.refuse_gemm("m.safetensors:l.weight x.npy --type e5m2", "a second time");
}

#[test]
fn a_scale_for_each_row_applies_whichever_way_the_rows_run() {
    let (sandbox, scales) = (sandbox(), [0.125f32, 2.0]);
    sandbox.save("y.npy", &Array::filled(&[2], 1.0));
    for (shape, flag) in iproduct!([&[2, 1][..], &[2]], ["", "--type e4m3"]) {
        sandbox.save_checkpoint("m", &[WEIGHT, (SCALE.0, F32, shape, cast_slice(&scales))]);
        for (operands, expected) in [
            ("x.npy m:l.weight --transpose-b", &[22.0, 944.0][..]),
            ("m:l.weight x.npy", &[22.0, 944.0]),
            ("y.npy m:l.weight", &[24.0, 32.0, 12.0, 898.0]),
        ] {
            if operands.starts_with('y') && !flag.is_empty() {
                sandbox.refuse_gemm(&format!("{operands} {flag}"), "a second time");
                continue;
            }
            let run = sandbox.gemm(&format!("{operands} -o d.npy {flag}"));
            assert_eq!(sandbox.load("d.npy").1.values, expected, "{operands} {flag}");
            assert!(run.stdout.contains("by l.weight_scale, for each row\n"), "{run:?}");
        }
    }
}

#[test]
fn scaled_integers_give_a_float() {
    let sandbox = sandbox();
    sandbox.fill("x.npy", "|i1", &[4], 1i8);
    sandbox.save_checkpoint("m", &[("l.weight", I8, &[1, 4], &[1, 2, 2, 3]), SCALE]);
    sandbox.gemm("m:l.weight x.npy -o d.npy");
    assert_eq!(sandbox.load_as::<f32>("d.npy"), [0.125]);
}

#[test]
fn a_tensor_and_its_scale_are_found_in_any_shard() {
    let sandbox = sandbox();
    fs::create_dir(sandbox.path("model")).unwrap();
    sandbox.save_checkpoint("model/1.safetensors", &[SCALE]);
    sandbox.save_checkpoint("model/2.safetensors", &[WEIGHT]);
    let map = r#"{"l.weight_scale": "1.safetensors", "l.weight": "2.safetensors"}"#;
    sandbox.write(
        "model/model.safetensors.index.json",
        format!(r#"{{"metadata": {{}}, "weight_map": {map}}}"#),
    );
    for path in ["model", "model/", "model/model.safetensors.index.json", "model/2.safetensors"] {
        sandbox.gemm(&format!("{path}:l.weight x.npy -o d.npy"));
        assert_eq!(sandbox.load("d.npy").1.values, [2.75, 7.375], "{path}");
    }
    sandbox.refuse("gemm x.npy x.npy -o model/2.safetensors", "a shard of a checkpoint");
    sandbox.refuse_gemm("model:l.wieght x.npy", "it has l.weight, l.weight_scale");
    fs::remove_file(sandbox.path("model/1.safetensors")).unwrap();
    sandbox.refuse_gemm("model:l.weight x.npy", "in model/1.safetensors");
}

#[test]
fn a_tensor_that_is_quantised_in_another_way_is_never_multiplied() {
    let (sandbox, words) = (sandbox(), [0; 32]);
    let packed = |name| -> Stored { (name, I32, &[2, 4], &words) };
    for (tensors, name, cause) in [
        (
            [WEIGHT, ("l.weight_scale_inv", F32, &[2, 2], &words[..16])],
            "l.weight",
            "`l.weight_scale_inv`",
        ),
        ([WEIGHT, (SCALE.0, F32, &[2, 2], &words[..16])], "l.weight", "has the shape [2, 2]"),
        ([packed("l.qweight"), packed("l.qzeros")], "l.qweight", "`l.qweight`"),
        ([packed("l.qweight"), packed("l.qzeros")], "l.weight", "`l.qweight`"),
        ([packed("l.weight_packed"), SCALE], "l.weight_packed", "`l.weight_packed`"),
    ] {
        sandbox.save_checkpoint("m", &tensors);
        sandbox.refuse_gemm(&format!("m:{name} x.npy"), cause);
        sandbox.refuse_gemm(&format!("m:{name} x.npy --type f32"), "quantised");
    }
}
