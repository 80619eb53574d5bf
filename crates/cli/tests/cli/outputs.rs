//! No command loses data.

use crate::{array::Array, sandbox::Sandbox};
use std::{fs, os::unix::fs::symlink};
use zip::CompressionMethod;

/// Also holds `model.safetensors` and `both.npz`, of two tensors each.
fn sandbox() -> (Sandbox, Array) {
    let ((sandbox, product), w) = (Sandbox::with_operands(), Array::random(&[5, 4], 2));
    sandbox.save_tensors("model.safetensors", &[("w", &w), ("other", &w)]);
    sandbox.zip("both.npz", &["a.npy", "b.npy"], CompressionMethod::Stored);
    (sandbox, product)
}

#[test]
fn a_file_of_several_tensors_is_kept_under_any_name() {
    let (sandbox, _) = sandbox();
    symlink("model.safetensors", sandbox.path("soft.npy")).unwrap();
    symlink("both.npz", sandbox.path("archive.npy")).unwrap();
    fs::hard_link(sandbox.path("model.safetensors"), sandbox.path("hard.safetensors")).unwrap();
    for output in ["model.safetensors", "soft.npy", "hard.safetensors", "both.npz", "archive.npy"] {
        for b in ["model.safetensors:w", "b.npy"] {
            sandbox.refuse(&format!("gemm a.npy {b} -o {output}"), "it holds 2 tensors");
        }
    }
}

#[test]
fn a_file_of_one_tensor_may_be_replaced() {
    let (sandbox, product) = sandbox();
    sandbox.save_tensors("w.safetensors", &[("w", &Array::random(&[5, 4], 2))]);
    sandbox.gemm("a.npy w.safetensors -o w.safetensors");
    assert_eq!(sandbox.load("w.safetensors").1, product);
}

#[test]
fn a_report_replaces_no_input_no_other_report_and_no_tensor() {
    let (sandbox, _) = sandbox();
    sandbox.write("s.csv", "m,n,k\n1,2,3\n");
    symlink("s.csv", sandbox.path("soft")).unwrap();
    symlink("a.npy", sandbox.path("report.gemm.csv")).unwrap();
    fs::hard_link(sandbox.path("s.csv"), sandbox.path("hard")).unwrap();
    for flags in ["--json s.csv", "--chart ./s.csv", "--json soft", "--chart hard"] {
        sandbox.refuse(&format!("bench --shapes s.csv {flags}"), "also the file of --shapes");
    }
    sandbox.refuse("bench --json new --chart ./new", "also the file of --json");
    sandbox.refuse("bench --json model.safetensors", "would be lost");
    sandbox.refuse("bench --chart a.npy", "would be lost");
    sandbox.refuse("profile --m=8 --n=8 --k=8 --output=report", "would be lost");
}

#[test]
fn a_write_that_is_killed_leaves_the_folder_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.save("v.npy", &Array::filled(&[100, 1], 1.0));
    sandbox.save("d.npy", &Array::filled(&[1], 7.0));
    let before = sandbox.files();
    // The limit on a file's size sends a fatal signal part of the way through D. On a GPU, the
    // driver's cache would meet it first.
    let line = "gemm --backend emulator v.npy v.npy --transpose-b -o d.npy";
    let run = sandbox.run_limited("-f 8", line);
    assert_ne!(run.status, Some(0), "{run:?}");
    assert!(sandbox.files() == before);
    sandbox.succeed(line);
}
