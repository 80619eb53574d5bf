//! What is written, and what is never written over.

use crate::folder::{Folder, assert_refused, npy};
use falchion_formats::{Destination, Dtype, Output};
use npyz::{NpyFile, Order};
use safetensors::SafeTensors;
use std::fs;

#[test]
fn other_libraries_read_what_is_written_in_parts() {
    let folder = Folder::new();
    for name in ["d.npy", "d.safetensors"] {
        let mut writer =
            Output::new(folder.path(name)).unwrap().begin(Dtype::I64, &[3, 1]).unwrap();
        writer.write(&[-1i64, 2]).unwrap();
        writer.write(&[3e15f64]).unwrap();
        writer.finish().unwrap();
    }
    let expected = [-1, 2, 3_000_000_000_000_000i64];
    let array = NpyFile::new(fs::File::open(folder.path("d.npy")).unwrap()).unwrap();
    assert_eq!(array.shape(), [3, 1]);
    assert_eq!(array.into_vec::<i64>().unwrap(), expected);
    let file = fs::read(folder.path("d.safetensors")).unwrap();
    let tensor = SafeTensors::deserialize(&file).unwrap().tensor("D").unwrap();
    assert_eq!((tensor.shape(), tensor.data()), (&[3, 1][..], bytemuck::cast_slice(&expected)));
}

#[test]
fn an_unfinished_tensor_has_no_name_and_replaces_nothing() {
    let folder = Folder::new();
    folder.write("d.npy", "old");
    let mut writer = Output::new(folder.path("d.npy")).unwrap().begin(Dtype::U8, &[2]).unwrap();
    writer.write(&[1u8]).unwrap();
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1);
    assert_refused(writer.finish(), "1 entries were given for a shape that has 2");
    assert_eq!(fs::read(folder.path("d.npy")).unwrap(), b"old");
}

#[test]
fn whatever_a_tensor_would_not_replace_is_kept() {
    let (folder, array) = (Folder::new(), npy("|u1", Order::C, &[1], [1u8]));
    folder.write("appended.npy", array.repeat(2));
    folder.zip("mixed.npy", &[("x.npy", &array), ("notes.txt", b"")]);
    folder.write("cut.safetensors", b"\xFF\0\0\0\0\0\0\0{\"w\":");
    folder.write("index.npy", r#"{"weight_map": {"w": "1.safetensors"}}"#);
    folder.write("model.npy", b"GGUF\x03\0\0\0");
    for (name, cause) in [
        ("model.npy", "a GGUF model"),
        ("appended.npy", "several arrays"),
        ("mixed.npy", "other files"),
        ("cut.safetensors", "tensors that cannot be listed"),
        ("index.npy", "the index of a checkpoint"),
    ] {
        assert_refused(Output::new(folder.path(name)), cause);
    }
}

#[test]
#[cfg(unix)]
fn a_link_to_a_file_that_is_yet_to_be_made_stays_a_link() {
    let folder = Folder::new();
    std::os::unix::fs::symlink("real.json", folder.path("link.json")).unwrap();
    for report in ["{}", "{\"second\": true}"] {
        Destination::new(folder.path("link.json")).unwrap().write(report).unwrap();
        assert_eq!(fs::read_to_string(folder.path("real.json")).unwrap(), report);
    }
}
