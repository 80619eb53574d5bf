//! Bad input gets one message and status 2, and D stays as it was.

use crate::{
    array::Array,
    sandbox::{Sandbox, npy_header},
};
use falchion::ElementType;
use npyz::Order;
use std::fs;

/// Operands that would do.
fn sandbox() -> Sandbox {
    Sandbox::with_operands().0
}

/// A .npy file of f16 with this shape in its header, and no data.
fn header_only(shape: &str) -> Vec<u8> {
    npy_header("<f2", shape)
}

#[test]
fn shapes_that_disagree() {
    let sandbox = sandbox();
    sandbox.save("two.npy", &Array::random(&[2, 3, 3], 1));
    sandbox.save("three.npy", &Array::random(&[3, 3, 3], 1));
    sandbox.save("scalar.npy", &Array::random(&[], 1));
    sandbox.refuse_gemm("a.npy a.npy", "A is 3x5 and B is 3x5");
    sandbox.refuse_gemm("a.npy b.npy --transpose-b", "without --transpose-b");
    sandbox.refuse_gemm("two.npy three.npy", "a batch of 2 and B of 3");
    sandbox.refuse_gemm("scalar.npy b.npy", "A is a scalar");
    sandbox.refuse_gemm("a.npy b.npy --c a.npy", "C is 3x5, but A·B is 3x4");
    sandbox.refuse_gemm("a.npy b.npy --bias a.npy", "one value for each of the 4 columns");
}

#[test]
fn types_without_a_kernel_or_a_format() {
    let sandbox = sandbox();
    sandbox.save_as("f32.npy", "<f4", Order::C, &[5, 5], [0f32; 25]);
    sandbox.refuse_gemm(
        "f32.npy f32.npy --op-class wgmma",
        "no wgmma kernel takes f32 operands; use simt",
    );
    sandbox.refuse_gemm("f32.npy f32.npy --out-type f64", "D is f64 when the operands are");
    sandbox.refuse_gemm("f32.npy f32.npy --type tf32 --out-type tf32", "not a type of D");
    sandbox.refuse_gemm("a.npy b.npy --op-class mma --kernel wmma_f16_256x128", "is of class wmma");
    sandbox.refuse_gemm("a.npy b.npy --type e4m3 --out-type s32", "only when the operands are int");
    sandbox.refuse_gemm("a.npy b.npy --out-type bf16", ".safetensors");
}

#[test]
fn flags_that_make_no_sense() {
    let sandbox = sandbox();
    let bf16 = falchion::kernels().find(|kernel| kernel.operand_types() == [ElementType::Bf16]);
    sandbox.refuse_gemm(&format!("a.npy b.npy --kernel {}", bf16.unwrap().name()), "not f16");
    sandbox.refuse_gemm("a.npy b.npy --kernel fastest", "`falchion kernels`");
    sandbox.refuse_gemm("a.npy b.npy --bit-op and", "--bit-op is for b1 operands, not f16");
    sandbox.refuse_gemm("a.npy b.npy --type s8 --fast-accumulation", "e5m2 operands, not s8");
    sandbox.refuse_gemm("a.npy b.npy --beta 2", "--c");
    let run = sandbox.run("gemm a.npy b.npy -o d.npy --alpha nan");
    assert!(run.status == Some(2) && run.stderr.contains("finite"), "{run:?}");
}

#[test]
fn files_that_hold_no_array() {
    let sandbox = sandbox();
    sandbox.write("empty.npy", "");
    sandbox.write("text.npy", "1,2\n3,4\n");
    sandbox.write("many.npz", "PK\x03\x04");
    sandbox.write("lfs.safetensors", "version 1\noid sha256:0\nsize 1\n");
    sandbox.refuse_gemm("a.npy missing.npy", "cannot read B (missing.npy)");
    sandbox.refuse_gemm("/dev/null b.npy", "not a regular file");
    sandbox.refuse_gemm(". b.npy", "Git LFS");
    sandbox.refuse_gemm("empty.npy b.npy", "it is empty");
    sandbox.refuse_gemm("text.npy b.npy", "not a .npy, .npz, .safetensors or GGUF file");
    sandbox.refuse_gemm("many.npz b.npy", "zip archive");
    sandbox.refuse_gemm("lfs.safetensors b.npy", "Git LFS");
    sandbox.refuse_gemm("a.npy:x b.npy", "leave out the name");
}

#[test]
fn headers_that_promise_too_much() {
    let sandbox = sandbox();
    sandbox.save_tensors("a.safetensors", &[("a", &Array::random(&[3, 5], 1))]);
    for name in ["a.npy", "a.safetensors"] {
        let whole = fs::read(sandbox.path(name)).unwrap();
        sandbox.write(name, &whole[..whole.len() - 1]);
        sandbox.refuse_gemm(&format!("{name} b.npy"), "promises 30 bytes of data, and 29 follow");
    }
    sandbox.write("a.npy", header_only("(1000000000000, 5)"));
    sandbox.refuse_gemm("a.npy b.npy", "truncated");
    sandbox.write("a.npy", header_only("(4294967296, 4294967296, 5)"));
    sandbox.refuse_gemm("a.npy b.npy", "impossibly large");
}

#[test]
fn a_job_too_long_for_the_emulator() {
    let sandbox = sandbox();
    sandbox.write("tall.npy", header_only("(1000000, 0)"));
    sandbox.write("column.npy", [header_only("(1000000, 1)"), vec![0; 2_000_000]].concat());
    sandbox.refuse(
        "gemm --backend emulator tall.npy tall.npy --transpose-b -o d.npy",
        "would take the emulator about",
    );
    let minutes = |flags: &str| -> u64 {
        let line =
            format!("gemm --backend emulator column.npy column.npy --transpose-b -o d.npy {flags}");
        let message = sandbox.run(&line).stderr;
        message.split(' ').skip_while(|&word| word != "about").nth(1).unwrap().parse().unwrap()
    };
    assert_eq!(minutes(""), minutes("--op-class wgmma"));
    assert_eq!(minutes("--kernel mma_f16_256x128x32"), minutes("--op-class mma"));
    assert!(minutes("") < minutes("--op-class mma"));
}

#[test]
fn an_empty_array_of_impossible_extents() {
    let sandbox = sandbox();
    sandbox.write("empty.npy", header_only("(0, 4611686018427387904, 5)"));
    sandbox.refuse_gemm("empty.npy b.npy", "impossibly large");
}

#[test]
fn a_result_larger_than_the_device() {
    let sandbox = sandbox();
    sandbox.write("empty.npy", header_only("(40000, 0)"));
    let line = "gemm --backend emulator empty.npy empty.npy --transpose-b -o d.npy --out-type f32";
    sandbox.refuse(line, "need 6.0 GiB");
}

/// A GPU's driver does not start under such a cap.
#[test]
fn a_result_larger_than_the_memory_that_the_process_may_have() {
    let sandbox = sandbox();
    sandbox.write("empty.npy", header_only("(25000, 0)"));
    let line = "gemm --backend emulator empty.npy empty.npy --transpose-b -o d.npy";
    let run = sandbox.run_limited("-v 1000000", line);
    assert!(run.status == Some(2) && run.stderr.contains("do not fit in memory"), "{run:?}");
    assert!(!sandbox.path("d.npy").exists());
}

#[test]
fn pickled_objects() {
    let sandbox = sandbox();
    sandbox.write("objects.npy", npy_header("|O", "(3, 5)"));
    sandbox.refuse_gemm("objects.npy b.npy", "pickled");
}

#[test]
fn outputs_that_cannot_be_written() {
    let sandbox = sandbox();
    fs::create_dir(sandbox.path("folder.npy")).unwrap();
    sandbox.refuse("gemm a.npy b.npy -o d.txt", "must end in .npy or .safetensors");
    sandbox.refuse("gemm a.npy b.npy -o nowhere/d.npy", "cannot write nowhere/d.npy");
    sandbox.refuse("gemm a.npy b.npy -o folder.npy", "it is a folder");
}
