//! Weights in groups and blocks, in the ways that libraries have got wrong.

use crate::{
    array::Array,
    sandbox::{Sandbox, Stored},
};
use bytemuck::cast_slice;
use falchion::{bf16, half_t};
use safetensors::Dtype::{BF16, F8_E4M3, F16, F32, I32, U8};

const GPTQ: &str = r#""quant_method": "gptq", "bits": 4, "group_size": 32"#;
const LINEAR: &str = "x.npy m:l --transpose-b";

/// Holds the layer `m:l`, and an `x.npy` of `k` ones.
fn sandbox(config: &str, tensors: &[Stored], k: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("config.json", format!(r#"{{"quantization_config": {{{config}}}}}"#));
    sandbox.save_checkpoint("m", tensors);
    sandbox.save("x.npy", &Array::filled(&[k], 1.0));
    sandbox
}

/// The same whether the weight is decoded first, or by a kernel for either type of activations.
fn product(sandbox: &Sandbox, operands: &str) -> Vec<f32> {
    sandbox.gemm(&format!("{operands} --type f32 -o d.npy"));
    let values = sandbox.load_as("d.npy");
    for flags in ["--type bf16", "--type f16 --op-class mma"] {
        let report = sandbox.gemm(&format!("{operands} {flags} --out-type f32 -o d.npy")).stdout;
        assert!(
            report.contains("mma_quantised") && report.contains(", in the kernel\n"),
            "{report}"
        );
        assert_eq!(sandbox.load_as::<f32>("d.npy"), values, "{flags}");
    }
    values
}

#[test]
fn gptq_stores_zero_points_less_one_in_its_first_version() {
    let tensors: [Stored; 3] = [
        ("l.qweight", I32, &[4, 8], &[0xAA; 128]),
        ("l.qzeros", I32, &[1, 1], &[0x77; 4]),
        ("l.scales", F32, &[1, 8], cast_slice(&[0.5f32; 8])),
    ];
    for (format, expected) in [("gptq", 32.0), ("gptq_v2", 48.0)] {
        let sandbox = sandbox(&format!(r#"{GPTQ}, "checkpoint_format": "{format}""#), &tensors, 32);
        assert_eq!(product(&sandbox, LINEAR), [expected; 8]);
        assert_eq!(product(&sandbox, "m:l x.npy"), [expected; 8]);
    }
}

#[test]
fn act_order_gives_each_k_its_own_group() {
    let groups: [i32; 64] = std::array::from_fn(|k| k as i32 % 2);
    let tensors: [Stored; 4] = [
        ("l.qweight", I32, &[8, 8], &[0x99; 256]),
        ("l.qzeros", I32, &[2, 1], &[0x77; 8]),
        ("l.scales", F32, &[2, 8], cast_slice(&[[1f32; 8], [4.0; 8]])),
        ("l.g_idx", I32, &[64], cast_slice(&groups)),
    ];
    let (sandbox, mut x) = (sandbox(GPTQ, &tensors, 64), Array::filled(&[64], 1.0));
    x.values[32..].fill(0.0);
    sandbox.save("x.npy", &x);
    assert_eq!(product(&sandbox, LINEAR), [80.0; 8]);
    let report = sandbox.gemm(&format!("{LINEAR} -o d.npy")).stdout;
    assert!(
        report.contains(
            "decoded  B (m:l) from GPTQ, 4 bits, in groups of 32, with act-order, in the kernel\n"
        ),
        "{report}"
    );
}

#[test]
fn awq_puts_the_even_columns_first() {
    let tensors: [Stored; 3] = [
        ("l.qweight", I32, &[32, 1], &[0x88; 128]),
        ("l.qzeros", I32, &[1, 1], &0x7654_3210u32.to_le_bytes()),
        ("l.scales", F32, &[1, 8], cast_slice(&[1f32; 8])),
    ];
    let sandbox = sandbox(&GPTQ.replace("gptq", "awq"), &tensors, 32);
    assert_eq!(product(&sandbox, LINEAR), [256.0, 128.0, 224.0, 96.0, 192.0, 64.0, 160.0, 32.0]);
}

#[test]
fn a_weight_may_be_larger_than_the_type_of_its_scales() {
    let (scales, x) = ([half_t::from_f32(8192.0); 8], [bf16::from_f32(1.0 / 1024.0); 32]);
    let tensors: [Stored; 4] = [
        ("l.qweight", I32, &[4, 8], &[0xFF; 128]),
        ("l.qzeros", I32, &[1, 1], &[0; 4]),
        ("l.scales", F16, &[1, 8], cast_slice(&scales)),
        ("x", BF16, &[32], cast_slice(&x)),
    ];
    let sandbox = sandbox(&format!(r#"{GPTQ}, "checkpoint_format": "gptq_v2""#), &tensors, 32);
    assert_eq!(product(&sandbox, "m:x m:l --transpose-b"), [3840.0; 8]);
    let report = sandbox.gemm("m:x m:l --transpose-b -o d.safetensors").stdout;
    assert!(
        report.contains("operands bf16 by quantised\n") && report.ends_with("8, bf16\n"),
        "{report}"
    );
}

#[test]
fn q4_0_has_its_first_sixteen_in_the_low_nibbles() {
    let mut file = [&b"GGUF\x03\0\0\0"[..], cast_slice(&[1u64, 0, 1]), b"w"].concat();
    file.extend([1u32, 32, 0, 2, 0, 0].map(u32::to_le_bytes).concat());
    file.resize(64, 0);
    file.extend(half_t::from_f32(0.5).to_le_bytes().into_iter().chain(0xF0..=0xFF));
    let (sandbox, mut x) = (Sandbox::new(), Array::filled(&[32], 0.0));
    x.values = (0..32u8).map(f32::from).collect();
    sandbox.write("m.gguf", file);
    sandbox.save("x.npy", &x);
    assert_eq!(product(&sandbox, "x.npy m.gguf:w"), [1456.0]);
    sandbox.refuse_gemm("x.npy m.gguf:w --type e4m3", "would quantise it a second time");
}

#[test]
fn the_blocks_at_the_edges_of_an_fp8_weight_are_partial() {
    let tensors: [Stored; 2] = [
        ("l.weight", F8_E4M3, &[130, 200], &[0x38; 130 * 200]),
        ("l.weight_scale_inv", F32, &[2, 2], cast_slice(&[1f32, 2.0, 4.0, 8.0])),
    ];
    let sandbox =
        sandbox(r#""quant_method": "fp8", "weight_block_size": [128, 128]"#, &tensors, 200);
    let expected = [&[272.0; 128][..], &[1088.0; 2]].concat();
    assert_eq!(product(&sandbox, LINEAR), expected);
    for operands in [LINEAR, "m:l x.npy"] {
        let report = sandbox.gemm(&format!("{operands} --type e4m3 -o d.safetensors")).stdout;
        assert!(report.contains("operands e4m3 in blocks\n"), "{report}");
        assert_eq!(sandbox.load("d.safetensors").1.values, expected);
    }
    std::fs::remove_file(sandbox.path("config.json")).unwrap();
    assert_eq!(product(&sandbox, LINEAR), expected);
}

#[test]
fn each_expert_meets_its_own_tokens_and_shared_tokens_meet_all() {
    let tensors: [Stored; 2] =
        [("w_blocks", U8, &[2, 1, 1, 16], &[0x22; 32]), ("w_scales", U8, &[2, 1, 1], &[127, 128])];
    let sandbox = sandbox(r#""quant_method": "mxfp4""#, &tensors, 32);
    assert_eq!(product(&sandbox, "x.npy m:w --transpose-b"), [32.0, 64.0]);
    let mut x = Array::filled(&[2, 1, 32], 1.0);
    x.values[32..].fill(3.0);
    sandbox.save("x.npy", &x);
    assert_eq!(product(&sandbox, "x.npy m:w --transpose-b"), [32.0, 192.0]);
}

#[test]
fn groups_across_k_are_decoded_first() {
    let tensors: [Stored; 2] =
        [("w_blocks", U8, &[2, 1, 16], &[0x22; 32]), ("w_scales", U8, &[2, 1], &[127, 128])];
    let sandbox = sandbox(r#""quant_method": "mxfp4""#, &tensors, 2);
    let report = sandbox.gemm("x.npy m:w --type f16 --out-type f32 -o d.npy").stdout;
    assert!(report.contains("operands f16\n"), "{report}");
    assert_eq!(sandbox.load_as::<f32>("d.npy"), [3.0; 32]);
}
