//! What `RUST_LOG` shows.

use crate::sandbox::{Sandbox, backend};

fn gemm() -> String {
    format!("gemm --backend {} a.npy b.npy -o d.npy --op-class wmma", backend())
}

#[test]
fn the_checks_the_choice_and_the_launch_go_to_stderr_in_order() {
    let (sandbox, product) = Sandbox::with_operands();
    let run = sandbox.run_logging(Some("debug"), &gemm());
    let mut lines = run.stderr.lines();
    for event in
        ["checked: A is f16", "weighed", "chose wmma_f16", "copying A", "summing with wmma_f16"]
    {
        let line = lines.find(|line| line.contains(event));
        let is_placed = |line: &str| line.contains("gemm-device") && line.contains("line=");
        assert!(line.is_some_and(is_placed), "{event}: {run:?}");
    }
    assert_eq!(sandbox.load("d.npy").1, product);
    assert_eq!(run.stdout, sandbox.succeed(&gemm()).stdout);
}

#[test]
fn the_filter_chooses_by_level_and_by_module() {
    let (sandbox, _) = Sandbox::with_operands();
    for filter in [None, Some("info"), Some("another_crate=debug")] {
        let run = sandbox.run_logging(filter, &gemm());
        assert_eq!((run.status, &*run.stderr), (Some(0), ""), "{filter:?}");
    }
    let run = sandbox.run_logging(Some("falchion_gemm_device::launcher=debug"), &gemm());
    assert!(run.stderr.contains("summing") && !run.stderr.contains("chose"), "{run:?}");
}
