//! Names, shards and what lies beside a weight.

use crate::folder::{Folder, Stored, assert_refused};
use falchion_formats::Checkpoint;
use safetensors::Dtype::{BF16, F8_E4M3, F32, U8};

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
        (WEIGHT, named("l.weight_scale_inv")),
        (WEIGHT, named("l.weight_zero_point")),
        (WEIGHT, named("l.scale_weight")),
        (WEIGHT, bytes(SCALE.0)),
        (bytes("l.weight"), named("l.weight.absmax")),
        (bytes("l.weight"), SCALE),
        (("l.weight", BF16, &[1], &[0; 2]), SCALE),
        (bytes("up_blocks"), bytes("up_scales")),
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
