//! `falchion profile`, on the emulator.

use crate::sandbox::Sandbox;
use itertools::Itertools;
use std::collections::HashMap;

const PROFILE: &str = "profile --backend emulator";

/// The rows that these `flags` write, by the names of their columns.
fn rows(flags: &str, file: &str) -> Vec<HashMap<String, String>> {
    let sandbox = Sandbox::new();
    let run = sandbox.succeed(&format!("{PROFILE} {flags}"));
    let mut reader = csv::Reader::from_path(sandbox.path(file)).unwrap();
    let rows: Vec<_> = reader.deserialize().try_collect().unwrap();
    assert!(run.stdout.contains(&format!("{0}/{0}", rows.len())), "{run:?}");
    rows
}

fn column(rows: &[HashMap<String, String>], name: &str) -> String {
    rows.iter().map(|row| &row[name]).join(" ")
}

#[test]
fn a_cutlass_command_line_gives_cutlass_columns() {
    let rows = rows(
        "--operation=Gemm --m=16:48:16 --n=8,24 --k=136 --A=f16:row --B=f16:column --C=f32:column \
         --alpha=2 --beta=-1 --batch_count=3 --split_k_slices=2 --op_class=tensorop \
         --kernels=wgmma_f16_64x64 --profiling-iterations=5 --verification-enabled=true --output=report",
        "report.gemm.csv",
    );
    assert_eq!([column(&rows, "m"), column(&rows, "n")], ["16 16 32 32 48 48", "8 24 8 24 8 24"]);
    let (bytes, flops) = (3 * (2 * (16 + 8) * 136 + 2 * 4 * 16 * 8), 3 * 2 * 16 * 8 * (136 + 1));
    let first = [
        ("Provider", "Falchion"),
        ("Operation", "wgmma_f16_64x64"),
        ("Disposition", "passed"),
        ("Status", "success"),
        ("k", "136"),
        ("A", "f16:row"),
        ("B", "f16:column"),
        ("C", "f32:column"),
        ("alpha", "2.0"),
        ("beta", "-1.0"),
        ("batch_count", "3"),
        ("split_k_slices", "2"),
        ("Bytes", &bytes.to_string()),
        ("Flops", &flops.to_string()),
        ("Runtime", ""),
        ("GB/s", ""),
        ("GFLOPs", ""),
    ];
    first.iter().for_each(|(name, value)| assert_eq!(rows[0][*name], *value, "{name}"));
    assert!(rows[0]["schedule"].ends_with("split-K in 2"));
}

#[test]
fn without_types_every_kernel_is_verified_in_its_own() {
    let flags = "--m=9 --n=7 --k=40 --output=all.csv";
    let dense = rows(flags, "all.gemm.csv");
    let all = [dense, rows(&format!("{flags} --operation=spgemm"), "all.spgemm.csv")].concat();
    let names = all.iter().map(|row| &*row["Operation"]).sorted();
    let expected = falchion::kernels().filter(|it| !it.is_quantised() && !it.is_block_scaled());
    let expected = expected.filter(|it| !it.needs_triangle());
    itertools::assert_equal(names, expected.map(|kernel| kernel.name()).sorted());
    assert!(all.iter().all(|row| row["Disposition"] == "passed"));
}

#[test]
fn rank_k_verifies_every_kernel_that_writes_a_triangle() {
    let flags = "--operation=rank_k --fill_mode=upper --n=7 --k=40 --output=all.csv";
    let all = rows(flags, "all.rank_k.csv");
    let expected = falchion::kernels().filter(|it| it.writes_triangle()).map(|it| it.name());
    itertools::assert_equal(all.iter().map(|row| &*row["Operation"]).sorted(), expected.sorted());
    assert!(all.iter().all(|row| row["Disposition"] == "passed" && row["m"] == "7"));
    assert_eq!(all[0]["Flops"], (2 * 28 * 41).to_string());
}

#[test]
fn stars_and_lists_multiply_and_types_may_differ() {
    let flags =
        "--m=9 --n=7 --k=40 --A=s8:* --B=u8,s4 --C=s8:row --kernels=wgmma_int8_64x32 --output=o";
    let rows = rows(flags, "o.gemm.csv");
    assert_eq!(column(&rows, "A"), "s8:row s8:column s8:row s8:column");
    assert_eq!(column(&rows, "B"), "u8:column u8:column s4:column s4:column");
    assert_eq!(column(&rows, "Disposition"), ["passed"; 4].join(" "));
}

#[test]
fn an_unverified_run_says_so() {
    let rows = rows("--op_class=simt --verification-enabled=false --output=o", "o.gemm.csv");
    assert!(rows.iter().all(|row| row["Disposition"] == "not_verified" && row["m"] == "1024"));
}

#[test]
fn a_run_that_fails_is_recorded_and_the_rest_go_on() {
    let sandbox = Sandbox::new();
    let flags = "--m=8 --n=8 --k=8 --alpha=1e60,1 --kernels=wmma_f16 --output=o";
    let run = sandbox.run(&format!("{PROFILE} {flags}"));
    assert_eq!(run.status, Some(1), "{run:?}");
    assert!(run.stdout.contains("outside the range of f32") && run.stderr.contains("1 of 2 runs"));
    let file = std::fs::read_to_string(sandbox.path("o.gemm.csv")).unwrap();
    assert!(file.contains("failed,error") && file.contains("passed,success"), "{file}");
}

#[test]
fn bad_requests_are_refused_before_any_run() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("--A=f32 --op_class=mma", "f32 is called tf32"),
        ("--A=f16 --B=bf16", "takes those types"),
        ("--A=f16 --C=s32", "only when the operands are integers"),
        ("--A=b1:column", "packed along k"),
        ("--kernels=cutlass_tensorop*", "no kernel's name matches"),
        ("--kernels=sparse", "no kernel for --operation=gemm"),
        ("--m=1:4000 --n=1:4000", "the limit is 1000000"),
        ("--m=8192 --n=8192 --k=8192", "would take the emulator"),
        ("--output=nowhere/o", "cannot write nowhere/o.gemm.csv"),
    ] {
        sandbox.refuse(&format!("{PROFILE} {flags}"), cause);
    }
}

#[test]
fn bad_values_are_usage_errors() {
    for (flags, cause) in [
        ("--operation=conv2d", "gemm"),
        ("--m=0", "from 1 to"),
        ("--k=512:128", "the range is empty"),
        ("--A=f16:diagonal", "the layout is row"),
        ("--A=cf16:row", "the type is one of"),
    ] {
        let run = Sandbox::new().run(&format!("{PROFILE} {flags}"));
        assert!(run.status == Some(2) && run.stderr.contains(cause), "{run:?}");
    }
}
