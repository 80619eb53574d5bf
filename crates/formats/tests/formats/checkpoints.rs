//! Names, shards and what lies beside a weight.

use crate::folder::{Folder, Stored, assert_refused};
use falchion_formats::Checkpoint;
use safetensors::Dtype::*;

/// 8 and 16.
const WEIGHT: Stored = ("l.weight", F8_E4M3, &[1, 2], &[0x50, 0x58]);
const SCALE: Stored = ("l.weight_scale", F32, &[1], &0.125f32.to_le_bytes());

#[test]
fn a_weight_is_read_scaled_unless_its_scale_is_taken() {
    let folder = Folder::new();
    folder.safetensors("m", &[WEIGHT, SCALE]);
    let mut weight = folder.open("m:l.weight").unwrap();
    assert_eq!(weight.read::<f32>().unwrap(), [1.0, 2.0]);
    let scale = weight.take_scale().unwrap();
    assert_eq!(
        (scale.name(), scale.shape(), scale.values()),
        (Some(SCALE.0), &[1, 1][..], &[0.125][..])
    );
    assert_eq!(weight.read::<f32>().unwrap(), [8.0, 16.0]);
}

#[test]
fn a_folder_without_an_index_is_all_its_files_unless_they_disagree() {
    let folder = Folder::new();
    folder.safetensors("1.safetensors", &[SCALE]);
    folder.safetensors("2.safetensors", &[WEIGHT]);
    let checkpoint = Checkpoint::open(folder.path("")).unwrap();
    assert_eq!(checkpoint.names(), [WEIGHT.0, SCALE.0]);
    assert_eq!(checkpoint.tensor(WEIGHT.0).unwrap().read::<f32>().unwrap(), [1.0, 2.0]);
    folder.safetensors("3.safetensors", &[WEIGHT]);
    assert_refused(Checkpoint::open(folder.path("")), "name one of those files");
}

#[test]
fn a_companion_that_cannot_be_applied_is_named() {
    let folder = Folder::new();
    let named = |name| (name, SCALE.1, SCALE.2, SCALE.3);
    let bytes = |name| -> Stored { (name, U8, &[1], &[0]) };
    for (tensor, companion) in [
        (bytes("l.weight"), named("l.weight_scale_inv")),
        (WEIGHT, named("l.weight_zero_point")),
        (WEIGHT, named("l.scale_weight")),
        (WEIGHT, bytes(SCALE.0)),
        (bytes("l.weight"), named("l.weight.absmax")),
        (bytes("l.weight"), SCALE),
        (("l.weight", BF16, &[1], &[0; 2]), SCALE),
    ] {
        folder.safetensors("m", &[tensor, companion]);
        assert_refused(
            folder.open(&format!("m:{}", tensor.0)),
            &format!("`{}` shows", companion.0),
        );
    }
}

#[test]
fn a_plain_tensor_beside_quantised_ones_is_read_as_it_is() {
    let folder = Folder::new();
    let named = |name| (name, SCALE.1, SCALE.2, SCALE.3);
    folder.safetensors("m", &["l.qweight", "l.bias", "x", "x_scale"].map(named));
    for location in ["m:l.bias", "m:x"] {
        assert_eq!(folder.open(location).unwrap().read::<f32>().unwrap(), [0.125]);
    }
}

#[test]
fn codes_are_refused_whatever_a_library_calls_their_scales() {
    let folder = Folder::new();
    for (codes, dtype, companions) in [
        ("l.weight._data", I8, &["l.weight._scale"][..]),
        ("l._weight_qdata", F8_E4M3, &["l._weight_scale"]),
        ("l.W_q", U8, &["l.zero"]),
        ("l.q_weight", I32, &["l.q_scale"]),
        ("l.weight", I8, &["l.weight_scaler"]),
        ("w", I16, &["w_scale"]),
        ("l.weight", I8, &["l.weight_offset", "l.weight_scale"]),
    ] {
        let mut tensors = vec![(codes, dtype, &[1, 1][..], &[8, 0, 0, 0][..dtype.bitsize() / 8])];
        tensors.extend(companions.iter().map(|&name| (name, F32, &[1][..], &[0; 4][..])));
        folder.safetensors("m.safetensors", &tensors);
        assert_refused(folder.open(&format!("m.safetensors:{codes}")), companions[0]);
    }
}

#[test]
fn the_scales_of_activations_and_of_other_tensors_are_no_obstacle() {
    let (folder, half) = (Folder::new(), 0.5f32.to_le_bytes());
    let codes = ["l.w1", "l.w10", "x"].map(|name| (name, I8, &[1, 1][..], &[8][..]));
    let scales = ["l.w10_scale", "l.input_scale", "l.k_scale", "scale"];
    let scales = scales.map(|name| (name, F32, &[1][..], &half[..]));
    folder.safetensors("m.safetensors", &[&codes[..], &scales].concat());
    let read =
        |name| folder.open(&format!("m.safetensors:{name}")).unwrap().read::<f32>().unwrap()[0];
    assert_eq!(["l.w1", "l.w10", "x"].map(read), [8.0, 4.0, 8.0]);
}

#[test]
fn numbered_shards_are_one_checkpoint_without_an_index() {
    let (folder, first) = (Folder::new(), "m-00001-of-00002.safetensors");
    folder.safetensors(first, &[("l.weight", I8, &[1, 1], &[8])]);
    for location in [first, ":l"] {
        assert_refused(folder.open(location), "split into 2 files, and its folder has 1");
    }
    let scale = ("l.weight_scale", F32, &[1][..], &0.5f32.to_le_bytes()[..]);
    folder.safetensors("m-00002-of-00002.safetensors", &[scale]);
    assert_eq!(folder.open(first).unwrap().read::<f32>().unwrap(), [4.0]);
    assert_refused(falchion_formats::Output::new(folder.path(first)), "a shard of a checkpoint");
}
