//! Quantised layers that are written by hand: their names, their settings and their faults.

use crate::folder::{Folder, Stored, assert_refused};
use bytemuck::cast_slice;
use safetensors::Dtype::*;

const GPTQ: &str = r#""quant_method": "gptq", "bits": 4, "group_size": 8"#;

/// n = 8 and k = 16, in two groups: codes of 10, zero points stored as 7, and scales of 1 and 4.
const QWEIGHT: Stored = ("l.qweight", I32, &[2, 8], &[0xAA; 64]);
const QZEROS: Stored = ("l.qzeros", I32, &[2, 1], &[0x77; 8]);
fn scales() -> Stored<'static> {
    ("l.scales", F32, &[2, 8], cast_slice(&[[1f32; 8], [4.0; 8]]))
}

fn checkpoint(config: &str, tensors: &[Stored]) -> Folder {
    let folder = Folder::new();
    folder.write("config.json", format!(r#"{{"quantization_config": {{{config}}}}}"#));
    folder.safetensors("m.safetensors", tensors);
    folder
}

fn values(folder: &Folder, name: &str) -> Vec<f32> {
    folder.open(&format!("m.safetensors:{name}")).unwrap().read().unwrap()
}

#[test]
fn a_layer_goes_by_its_own_name_or_by_that_of_its_weight() {
    let head = ("head.weight", F32, &[1][..], &3f32.to_le_bytes()[..]);
    let folder = checkpoint(GPTQ, &[QWEIGHT, QZEROS, scales(), head]);
    for name in ["l", "l.weight", "l.qweight"] {
        assert_eq!(values(&folder, name), [[2.0; 8], [8.0; 8]].concat().repeat(8), "{name}");
    }
    assert_eq!(values(&folder, "head"), [3.0]);
    assert_refused(folder.open("m.safetensors:l.qzeros"), "`l.qzeros` shows");
}

#[test]
fn the_configuration_is_found_wherever_libraries_put_it() {
    let folder = checkpoint(GPTQ, &[QWEIGHT, QZEROS, scales()]);
    folder.write(
        "config.json",
        format!("\u{FEFF}{{\"text_config\": {{\"quantization_config\": {{{GPTQ}}}}}}}"),
    );
    assert_eq!(values(&folder, "l")[0], 2.0);
    folder.write("config.json", r#"{"quantization_config": {"bits": 4}}"#);
    assert_refused(folder.open("m.safetensors:l"), "`l.qweight` is quantised, and no config.json");
    folder.write("quantize_config.json", r#"{"bits": 4, "group_size": 8, "format": "gptq_v2"}"#);
    assert_eq!(values(&folder, "l")[0], 3.0);
}

#[test]
fn a_zero_point_of_zero_is_stored_as_its_library_has_it() {
    let by_word = 0x8888_8880u32.wrapping_sub(0x1111_1111);
    for (meta, stored) in
        [(r#"{"quantizer": ["gptqmodel:2.2.0"]}"#, by_word), ("null", 0x7777_777F)]
    {
        let zeros = (QZEROS.0, I32, &[2, 1][..], &stored.to_le_bytes().repeat(2)[..]);
        let values = values(
            &checkpoint(&format!(r#"{GPTQ}, "meta": {meta}"#), &[QWEIGHT, zeros, scales()]),
            "l",
        );
        assert_eq!([values[0], values[16], values[32]], [10.0, 2.0, 2.0], "{meta}");
    }
}

#[test]
fn a_short_last_group_has_its_own_scale() {
    let config = r#""quant_method": "gptq", "bits": 4, "group_size": 12"#;
    let folder = checkpoint(config, &[QWEIGHT, QZEROS, scales()]);
    assert_eq!(values(&folder, "l")[..16], [&[2.0; 12][..], &[8.0; 4]].concat());
}

#[test]
fn a_layer_takes_the_setting_that_names_it_or_else_the_one_that_its_shapes_fit() {
    let with = |patterns: [&str; 2], size: u32| {
        let dynamic = serde_json::json!({
            patterns[0]: {"bits": 4, "group_size": 8},
            patterns[1]: {"bits": 4, "group_size": size},
        });
        let config =
            format!(r#""quant_method": "gptq", "bits": 8, "group_size": -1, "dynamic": {dynamic}"#);
        checkpoint(&config, &[QWEIGHT, QZEROS, scales()])
    };
    assert_eq!(values(&with(["+:.*l", "+:.*m"], 12), "l")[7..9], [2.0, 8.0]);
    assert_eq!(values(&with(["+:.*m", "+:.*l"], 12), "l")[11..13], [2.0, 8.0]);
    let look_aheads = ["+:(?!m)", "+:(?!l)"];
    assert_eq!(values(&with(look_aheads, 4), "l")[7..9], [2.0, 8.0]);
    assert_refused(
        with(look_aheads, 12).open("m.safetensors:l"),
        "`l.qweight` fits several settings",
    );
}

/// Of compressed-tensors, for 8-bit integers: each is a target, and the rest of its weights' settings.
fn compressed(groups: &[(&str, &str)]) -> String {
    let groups = groups.iter().map(|(target, rest)| {
        format!(r#""{target}": {{"targets": ["{target}"], "weights": {{"num_bits": 8, "type": "int", {rest}}}}}"#)
    });
    let groups = groups.collect::<Vec<_>>().join(", ");
    format!(r#""quant_method": "compressed-tensors", "config_groups": {{{groups}}}"#)
}

#[test]
fn codes_of_a_byte_need_the_companions_that_the_configuration_gives_them() {
    let (ints, floats): (Stored, Stored) =
        (("l.weight", I8, &[1, 2], &[1, 2]), ("l.weight", F8_E4M3, &[1, 2], &[1, 2]));
    let scale: Stored = ("l.weight_scale", F32, &[1, 1], cast_slice(&[2f32]));
    let symmetric = r#""strategy": "channel", "symmetric": true"#;
    let (offset, reordered) =
        (&*symmetric.replace("true", "false"), &*format!(r#"{symmetric}, "actorder": "group""#));
    for (config, tensors, cause) in [
        (
            r#""quant_method": "fp8", "weight_block_size": [128, 128]"#.into(),
            vec![floats],
            "`l.weight_scale_inv` is missing",
        ),
        (r#""quant_method": "fp8""#.into(), vec![floats], "`l.weight_scale` is missing"),
        (r#""quant_method": "bitsandbytes""#.into(), vec![ints], "its method is `bitsandbytes`"),
        (compressed(&[("Linear", symmetric)]), vec![ints], "`l.weight_scale` is missing"),
        (compressed(&[("Linear", reordered)]), vec![ints, scale], "`l.weight_g_idx` is missing"),
        (
            compressed(&[("Linear", offset), ("re:m", symmetric)]),
            vec![ints, scale],
            "`l.weight_zero_point` is missing",
        ),
        (
            compressed(&[("Linear", symmetric), ("l", offset)]),
            vec![ints, scale],
            "`l.weight_zero_point` is missing",
        ),
        (
            compressed(&[("Linear", symmetric), ("Embedding", offset)]),
            vec![ints, scale],
            "`l.weight_zero_point` is missing",
        ),
    ] {
        assert_refused(checkpoint(&config, &tensors).open("m.safetensors:l"), cause);
    }
    let folder = checkpoint(&compressed(&[("Linear", symmetric)]), &[ints, scale]);
    assert_eq!(folder.open("m.safetensors:l").unwrap().scale().unwrap().values(), [2.0]);
}

#[test]
fn fp8_experts_are_read_beside_the_scales_of_activations_unless_their_own_divide() {
    let tensors: [Stored; 4] = [
        ("e.up", F8_E4M3, &[2, 1, 2], &[0x38; 4]),
        ("e.up_scale_inv", F32, &[2, 1, 2], cast_slice(&[1f32, 2.0, 3.0, 4.0])),
        ("e.up_activation_scale", F32, &[], &[0; 4]),
        ("e.activation_scale", F32, &[], &[0; 4]),
    ];
    let config = r#""quant_method": "fp8", "weight_block_size": [1, 1]"#;
    assert_eq!(values(&checkpoint(config, &tensors), "e.up"), [1.0, 2.0, 3.0, 4.0]);
    let folder = checkpoint(&format!(r#"{config}, "weight_scale_semantics": "inverse""#), &tensors);
    assert_refused(folder.open("m.safetensors:e.up"), "its weight_scale_semantics is `inverse`");
}

#[test]
fn a_setting_that_cannot_be_read_is_named() {
    let awq = r#""quant_method": "awq", "bits": 4, "group_size": 8"#;
    for (config, cause) in [
        (r#""quant_method": "hqq""#.into(), "`l.qweight` is quantised, and its method is `hqq`"),
        (format!(r#"{GPTQ}, "checkpoint_format": "marlin""#), "its GPTQ format is `marlin`"),
        (GPTQ.replace('4', "3"), "its number of bits is `3`"),
        (GPTQ.replace('8', "0"), "the size of a group is 0"),
        (format!(r#"{awq}, "version": "GEMV""#), "its AWQ version is `GEMV`"),
        (format!(r#"{awq}, "backend": "llm-awq""#), "its AWQ version is `llm-awq`"),
        (
            r#""quant_method": "gptq""#.into(),
            "config.json: its configuration is malformed: missing field `bits`",
        ),
        (format!(r#"{GPTQ}, "desc_act": true"#), "its `l.g_idx` is missing"),
    ] {
        let folder = checkpoint(&config, &[QWEIGHT, QZEROS, scales()]);
        assert_refused(folder.open("m.safetensors:l"), cause);
    }
}

#[test]
fn a_companion_that_is_missing_wrong_or_unknown_is_named() {
    let [mut past, mut negative] = [[0i32; 16]; 2];
    (past[5], negative[15]) = (2, -1);
    let index = |groups| -> Stored { ("l.g_idx", I32, &[16], cast_slice(groups)) };
    for (companions, cause) in [
        (vec![scales()], "its `l.qzeros` is missing"),
        (vec![QZEROS], "its `l.scales` is missing"),
        (
            vec![QZEROS, ("l.scales", F32, &[8, 2], scales().3)],
            "`l.scales` has the shape [8, 2], and its layer needs [2, 8]",
        ),
        (vec![QZEROS, ("l.scales", I32, &[2, 8], scales().3)], "`l.scales` holds int32"),
        (vec![("l.qzeros", F32, &[2, 1], QZEROS.3), scales()], "`l.qzeros` holds f32, not int32"),
        (vec![QZEROS, scales(), index(&past)], "`l.g_idx` holds 2 at 5, and there are 2 groups"),
        (vec![QZEROS, scales(), index(&negative)], "`l.g_idx` holds -1 at 15"),
        (vec![QZEROS, scales(), ("l.global_scale", F32, &[], &[0; 4])], "`l.global_scale` shows"),
    ] {
        let folder = checkpoint(GPTQ, &[&[QWEIGHT], &companions[..]].concat());
        assert_refused(folder.open("m.safetensors:l"), cause);
    }
}

#[test]
fn companions_may_lie_in_another_shard_which_must_be_whole() {
    let (folder, second) = (checkpoint(GPTQ, &[]), "m-00002-of-00002.safetensors");
    folder.safetensors("m-00001-of-00002.safetensors", &[QWEIGHT, QZEROS]);
    folder.safetensors(second, &[scales()]);
    let open = || folder.open("m-00001-of-00002.safetensors:l");
    assert_eq!(open().unwrap().read::<f32>().unwrap()[15], 8.0);
    folder.write(second, std::fs::read(folder.path(second)).unwrap().split_last().unwrap().1);
    assert_refused(open(), "in the tensor `l.scales`: it is truncated");
}

#[test]
fn compressed_tensors_with_a_byte_for_each_code_take_groups_zero_points_and_an_order() {
    let config =
        compressed(&[("Linear", r#""strategy": "group", "group_size": 2, "symmetric": false"#)]);
    let layer: [Stored; 3] = [
        ("l.weight", I8, &[1, 4], cast_slice(&[1i8, 2, 3, -4])),
        ("l.weight_scale", F32, &[1, 2], cast_slice(&[1f32, 10.0])),
        ("l.weight_zero_point", I8, &[1, 2], cast_slice(&[-1i8, 1])),
    ];
    for (order, expected) in
        [([-1; 4], [2.0, 3.0, 20.0, -50.0]), ([1, 0, 1, 0], [0.0, 3.0, 20.0, -3.0])]
    {
        let index = ("l.weight_g_idx", I32, &[4][..], cast_slice::<i32, _>(&order));
        assert_eq!(values(&checkpoint(&config, &[&layer[..], &[index]].concat()), "l"), expected);
    }
    assert_refused(
        checkpoint(&config, &layer[..2]).open("m.safetensors:l"),
        "`l.weight_zero_point` is missing",
    );
}

#[test]
fn mxfp4_has_the_whole_range_of_its_exponents() {
    let codes = ("w_blocks", U8, &[1, 3, 16][..], &[0xF2; 48][..]);
    let folder = checkpoint("", &[codes, ("w_scales", U8, &[1, 3], &[0, 127, 255])]);
    for name in ["w", "w_blocks"] {
        let values = values(&folder, name);
        assert_eq!([values[0], values[32], values[33]], [2f64.powi(-127) as f32, 1.0, -6.0]);
        assert!(values[64].is_nan());
    }
    assert_refused(
        checkpoint("", &[codes]).open("m.safetensors:w_blocks"),
        "`w_scales` is missing",
    );
}

#[test]
fn a_layer_may_have_several_weights_in_mxfp4() {
    let codes = |name| (name, U8, &[1, 1, 16][..], &[0x22; 16][..]);
    let scales = |name, exponent| (name, U8, &[1, 1][..], exponent);
    let (up, down) = (
        [codes("l.gate_up_blocks"), scales("l.gate_up_scales", &[127][..])],
        [codes("l.down_blocks"), scales("l.down_scales", &[128])],
    );
    let folder = checkpoint("", &[up, down].concat());
    assert_eq!([values(&folder, "l.gate_up"), values(&folder, "l.down")], [[1.0; 32], [2.0; 32]]);

    let folder = checkpoint("", &[down[0], down[1], scales("l.down_zeros", &[1])]);
    assert_refused(
        folder.open("m.safetensors:l.down"),
        "`l.down_zeros` shows that it is quantised",
    );
}

/// A file of one tensor with 32 values.
fn gguf(name: &str, ggml_type: u32, data: &[u8]) -> Vec<u8> {
    let mut file =
        [&b"GGUF\x03\0\0\0"[..], cast_slice(&[1, 0, name.len() as u64]), name.as_bytes()].concat();
    file.extend([1, 32, 0, ggml_type, 0, 0].map(u32::to_le_bytes).concat());
    file.resize(file.len().next_multiple_of(32), 0);
    [&file, data].concat()
}

#[test]
fn the_files_of_a_split_gguf_model_are_one_checkpoint() {
    let (folder, first) = (Folder::new(), "m-00001-of-00002.gguf");
    folder.write(first, [&b"GGUF\x03\0\0\0"[..], &[0; 16]].concat());
    assert_refused(folder.open(first), "split into 2 files, and its folder has 1");
    assert_refused(folder.open(""), "name a GGUF file itself");
    folder.write("m-00002-of-00002.gguf", gguf("w", 8, &[&[0, 0x3C][..], &[0xFE; 32]].concat()));
    assert_eq!(folder.open(&format!("{first}:w")).unwrap().read::<f32>().unwrap(), [-2.0; 32]);
}

#[test]
fn a_gguf_file_that_cannot_be_read_says_why() {
    let folder = Folder::new();
    for (file, cause) in [
        (gguf("w", 10, &[0; 84]), "its type of block is Q2_K"),
        (gguf("w", 99, &[]), "its type of block is number 99"),
        (gguf("w", 12, &[0; 144]), "rows of 32 are not whole Q4_K blocks"),
        (gguf("w", 2, &[0; 17]), "promises 18 bytes of data, and 17 follow"),
        (b"GGUF\0\0\0\x03".into(), "it is big-endian"),
        (b"GGUF\x01\0\0\0".into(), "its version is 1"),
    ] {
        folder.write("m", file);
        assert_refused(folder.open("m:w"), cause);
    }
}
