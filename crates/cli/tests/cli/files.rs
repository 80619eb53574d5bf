//! Files as people really save and name them.

use crate::{
    array::Array,
    sandbox::{Sandbox, npy_header},
};
use itertools::iproduct;
use npyz::Order;
use std::fs;
use zip::CompressionMethod;

#[test]
fn any_kind_of_number_converts() {
    let sandbox = Sandbox::new();
    sandbox.save("one.npy", &Array::new(&[1, 1], &[1.0]));
    sandbox.save_as("bool.npy", "|b1", Order::C, &[2, 1], [true, false]);
    sandbox.save_as("int8.npy", "|i1", Order::C, &[2, 1], [-128i8, 127]);
    sandbox.save_as("uint8.npy", "|u1", Order::C, &[2, 1], [255u8, 1]);
    sandbox.save_as("int64.npy", "<i8", Order::C, &[2, 1], [-3i64, 1024]);
    sandbox.save_as("big_int32.npy", ">i4", Order::C, &[2, 1], [-3i32, 1024]);
    sandbox.save_as("big_f32.npy", ">f4", Order::C, &[2, 1], [-0.5f32, 3.0]);
    for (name, expected) in [
        ("bool", [1.0, 0.0]),
        ("int8", [-128.0, 127.0]),
        ("uint8", [255.0, 1.0]),
        ("int64", [-3.0, 1024.0]),
        ("big_int32", [-3.0, 1024.0]),
        ("big_f32", [-0.5, 3.0]),
    ] {
        sandbox.gemm(&format!("{name}.npy one.npy -o d.npy --type f16"));
        assert_eq!(sandbox.load("d.npy").1.values, expected, "{name}");
    }
}

#[test]
fn later_versions_of_npy_give_the_same_product() {
    let (sandbox, product) = Sandbox::with_operands();
    let first = fs::read(sandbox.path("a.npy")).unwrap();
    for major in [2, 3] {
        // They differ in the width of the header's length.
        let file = [&first[..6], &[major, 0], &first[8..10], &[0, 0], &first[10..]].concat();
        sandbox.write("later.npy", file);
        sandbox.gemm("later.npy b.npy -o d.npy");
        assert_eq!(sandbox.load("d.npy").1, product);
    }
}

#[test]
fn fortran_order_gives_the_same_product() {
    let (sandbox, a, b) = (Sandbox::new(), Array::random(&[2, 3, 5], 1), Array::random(&[5, 4], 2));
    let stored = iproduct!(0..5, 0..3, 0..2).map(|(j, i, batch)| a.values[batch * 15 + i * 5 + j]);
    sandbox.save_as("a.npy", "<f4", Order::Fortran, &a.extents, stored);
    sandbox.save_as("b.npy", "<f4", Order::Fortran, &b.extents, b.transposed().values);
    sandbox.gemm("a.npy b.npy -o d.npy --type f16");
    assert_eq!(sandbox.load("d.npy").1, a.times(&b));
}

#[test]
fn an_npz_is_read_whether_or_not_it_is_compressed() {
    let (sandbox, product) = Sandbox::with_operands();
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        sandbox.zip("one.npz", &["a.npy"], method);
        sandbox.zip("both.npz", &["a.npy", "b.npy"], method);
        sandbox.gemm("one.npz both.npz:b -o d.npy");
        assert_eq!(sandbox.load("d.npy").1, product);
        sandbox.refuse_gemm("one.npz both.npz", "pick one as FILE:NAME: a, b");
    }
}

#[test]
fn the_arrays_of_ml_dtypes_have_the_type_that_is_named() {
    let sandbox = Sandbox::new();
    // Each holds 1.5 and -4.
    for (descr, bytes, flag) in [
        ("<V2", &[0xC0, 0x3F, 0x80, 0xC0][..], "--type bf16"),
        ("|V2", &[0xC0, 0x3F, 0x80, 0xC0], "--type bf16"),
        ("<V1", &[0x3C, 0xC8], "--type e4m3"),
        ("<f1", &[0x3E, 0xC4], "--type e5m2"),
        ("<f1", &[0x3E, 0xC4], ""),
    ] {
        sandbox.write("x.npy", [&npy_header(descr, "(2,)"), bytes].concat());
        sandbox.gemm(&format!("x.npy x.npy -o d.npy {flag}"));
        assert_eq!(sandbox.load_as::<f32>("d.npy"), [18.25], "{descr} {flag}");
    }
    sandbox.write("x.npy", [npy_header("<V2", "(1,)"), vec![0; 2]].concat());
    sandbox.refuse_gemm("x.npy x.npy", "may be bf16; say which type they are with --type");
    sandbox.refuse_gemm("x.npy x.npy --type f16", "may be bf16");
}

#[test]
fn an_array_is_never_held_twice() {
    let (sandbox, header) = (Sandbox::new(), npy_header("<f4", "(8192, 8192)"));
    sandbox.write("a.npy", &header);
    let file = fs::File::options().write(true).open(sandbox.path("a.npy")).unwrap();
    file.set_len(header.len() as u64 + (256 << 20)).unwrap();
    sandbox.write("b.npy", npy_header("<f4", "(8192, 0)"));
    // 1.2 times 256 MiB of data, in KiB. A GPU's driver would need more for itself.
    let run = sandbox.run_limited("-d 314572", "gemm --backend emulator a.npy b.npy -o d.npy");
    assert_eq!(run.status, Some(0), "{run:?}");
}

#[test]
fn a_tensor_needs_its_name_only_among_others() {
    let (sandbox, a, b) = (Sandbox::new(), Array::random(&[3, 5], 1), Array::random(&[5, 4], 2));
    sandbox.save_tensors("x.safetensors", &[("x", &a)]);
    sandbox.save_tensors("model.safetensors", &[("layer.bias", &a), ("layer.weight", &b)]);
    sandbox.gemm("x.safetensors model.safetensors:layer.weight -o d.safetensors");
    assert_eq!(sandbox.load("d.safetensors"), ("bf16", a.times(&b)));
    for b in ["model.safetensors", "model.safetensors:weight"] {
        sandbox.refuse(&format!("gemm x.safetensors {b} -o d.npy"), "layer.weight");
    }
}

#[test]
#[cfg(unix)]
fn paths_and_names_may_hold_spaces_and_colons() {
    let (sandbox, a, b) = (Sandbox::new(), Array::random(&[3, 5], 1), Array::random(&[5, 4], 2));
    sandbox.save("run 12:30.npy", &a);
    sandbox.save_tensors("v1:my model.safetensors", &[("dense:0", &b), ("other", &a)]);
    sandbox.gemm("'run 12:30.npy' 'v1:my model.safetensors:dense:0' -o 'd: 1.npy' --type f16");
    assert_eq!(sandbox.load("d: 1.npy").1, a.times(&b));
}

#[test]
#[cfg(unix)]
fn a_replaced_result_keeps_its_link_and_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (sandbox, product) = Sandbox::with_operands();
    sandbox.write("real.npy", "old");
    fs::set_permissions(sandbox.path("real.npy"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real.npy", sandbox.path("link.npy")).unwrap();
    sandbox.gemm("a.npy b.npy -o link.npy");
    assert_eq!(sandbox.load("real.npy").1, product);
    assert_eq!(fs::metadata(sandbox.path("real.npy")).unwrap().permissions().mode() & 0o777, 0o640);
}
