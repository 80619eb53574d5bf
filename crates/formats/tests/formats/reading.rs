//! One tensor's values.

use crate::folder::{Folder, assert_refused, npy};
use falchion_formats::Dtype;
use falchion_numeric::{Float, e4m3, half_t};
use itertools::{Itertools, iproduct};
use npyz::Order::{C, Fortran};
use std::fs;

#[test]
fn a_tensor_of_many_parts_is_read_in_either_order_of_axes_and_of_bytes() {
    let (folder, shape) = (Folder::new(), [3, 101, 257]);
    let by_columns = iproduct!(0..257, 0..101, 0..3).map(|(k, j, i)| (i * 101 + j) * 257 + k);
    let expected = (0..3 * 101 * 257).collect_vec();
    for descr in ["<i4", ">i4"] {
        folder.write("c.npy", npy(descr, C, &shape, expected.clone()));
        folder.zip("f.npz", &[("f.npy", &npy(descr, Fortran, &shape, by_columns.clone()))]);
        for name in ["c.npy", "f.npz"] {
            let tensor = folder.open(name).unwrap();
            assert!(tensor.read::<i32>().unwrap() == expected, "{descr} {name}");
            assert!(tensor.read::<f64>().unwrap().iter().map(|&it| it as i32).eq(expected.clone()));
        }
    }
    assert_refused(folder.open("c.npy").unwrap().read::<half_t>(), "65520 at [2, 52, 242]");
}

#[test]
fn only_signed_integers_extend_their_sign() {
    let folder = Folder::new();
    folder.write("signed.npy", npy(">i2", C, &[1], [-2i16]));
    folder.write("unsigned.npy", npy("<u8", C, &[1], [u64::MAX]));
    assert_eq!(folder.open("signed.npy").unwrap().read::<i64>().unwrap(), [-2]);
    assert_eq!(folder.open("unsigned.npy").unwrap().read::<f64>().unwrap(), [2f64.powi(64)]);
}

#[test]
fn untyped_entries_are_read_only_as_a_type_that_they_may_be() {
    let folder = Folder::new();
    folder.write("x.npy", npy("|V1", C, &[1], [vec![0x3Cu8]]));
    let tensor = folder.open("x.npy").unwrap();
    assert_refused(tensor.read::<u8>(), "may be e4m3 or e5m2");
    assert_refused(tensor.clone().assume(Some(Dtype::I8)), "may be e4m3 or e5m2");
    assert_eq!(tensor.assume(Some(Dtype::E4m3)).unwrap().read::<f32>().unwrap(), [1.5]);
}

#[test]
fn normalising_scales_each_line_by_a_power_of_two() {
    let folder = Folder::new();
    folder.write("x.npy", npy("<f4", Fortran, &[3, 2], [1792f32, 0.0, 0.5, -8.0, 0.0, 0.25]));
    let mut tensor = folder.open("x.npy").unwrap();
    let scale = tensor.normalise(1, 448.0, 0.0).unwrap();
    assert_eq!((scale.shape(), scale.values()), (&[3, 1][..], &[4.0, 1.0, 1.0 / 512.0][..]));
    let codes = tensor.read().unwrap().into_iter().map(e4m3::as_f32).collect_vec();
    assert_eq!(codes, [448.0, -2.0, 0.0, 0.0, 256.0, 128.0]);
}

#[test]
fn a_changed_byte_in_an_archive_is_noticed() {
    let folder = Folder::new();
    folder.zip("x.npz", &[("x.npy", &npy("|u1", C, &[4], *b"data"))]);
    let mut file = fs::read(folder.path("x.npz")).unwrap();
    let place = file.windows(4).position(|bytes| bytes == b"data").unwrap();
    file[place] ^= 1;
    folder.write("x.npz", file);
    assert_refused(folder.open("x.npz").unwrap().read::<u8>(), "checksum");
}

#[test]
fn a_file_that_lies_or_holds_no_tensor_is_refused() {
    let (folder, whole) = (Folder::new(), npy("<f4", C, &[2], [1f32; 2]));
    folder.zip("short.npz", &[("x.npy", &whole[..whole.len() - 1])]);
    folder.zip("model.pt", &[("model/data.pkl", b"")]);
    folder.write("config.json", r#"{"hidden_size": 576}"#);
    folder.write("long.safetensors", b"\xFF\xFF\xFF\xFF\0\0\0\0{");
    let json = r#"{"w": {"dtype": "F16", "shape": [4, 4], "data_offsets": [0, 8]}}"#;
    folder.write("w.safetensors", [&(json.len() as u64).to_le_bytes(), json.as_bytes()].concat());
    folder.safetensors("none.safetensors", &[]);
    for (name, cause) in [
        ("short.npz", "promises 8 bytes of data, and 7 follow"),
        ("model.pt", "pickled"),
        ("config.json", "weight_map"),
        ("long.safetensors", "limit"),
        ("w.safetensors", "malformed"),
        ("none.safetensors", "no tensors"),
    ] {
        assert_refused(folder.open(name), cause);
    }
}
