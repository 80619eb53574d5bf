//! What each operand type keeps, and which instructions multiply it.

use crate::sandbox::Sandbox;
use itertools::Itertools;
use npyz::Order;

#[test]
fn f32_is_exact_where_tf32_rounds() {
    let sandbox = Sandbox::new();
    // tf32 keeps 10 bits after the point.
    let [lost, rounded_up] = [2f32.powi(-20), 2f32.powi(-10) - 2f32.powi(-20)].map(|it| 1.0 + it);
    sandbox.save_as("a.npy", "<f4", Order::C, &[2, 1], [lost, rounded_up]);
    sandbox.save_as("b.npy", "<f4", Order::C, &[1, 1], [1f32]);
    for (flags, expected) in [
        ("", [lost, rounded_up]),
        ("--type f32", [lost, rounded_up]),
        ("--type tf32 --op-class wgmma", [1.0, 1.0 + 2f32.powi(-10)]),
        ("--type tf32 --op-class mma", [1.0, 1.0 + 2f32.powi(-10)]),
    ] {
        sandbox.gemm(&format!("a.npy b.npy -o d.npy {flags}"));
        assert_eq!(sandbox.load_as::<f32>("d.npy"), expected, "{flags}");
    }
}

#[test]
fn f64_keeps_its_bits_in_the_operands_in_alpha_and_in_c() {
    let sandbox = Sandbox::new();
    let (a, c) = ([1.0 + f64::EPSILON, 1e300], [f64::EPSILON, 0.0]);
    sandbox.save_as("a.npy", "<f8", Order::C, &[2, 1], a);
    sandbox.save_as("b.npy", "<f8", Order::C, &[1, 1], [1f64]);
    sandbox.save_as("c.npy", "<f8", Order::C, &[2, 1], c);
    for (flags, expected) in [
        ("", a),
        ("--type f64 --alpha 0.1", a.map(|a| 0.1 * a)),
        ("--c c.npy", [a[0] + c[0], a[1]]),
    ] {
        sandbox.gemm(&format!("a.npy b.npy -o d.npy {flags}"));
        assert_eq!(sandbox.load_as::<f64>("d.npy"), expected, "{flags}");
    }
}

#[test]
fn each_op_class_runs_a_kernel_of_its_own_and_reports_it() {
    let (sandbox, product) = Sandbox::with_operands();
    let kinds = falchion::kernels().map(|it| (it.operand_type().name(), it.op_class().name()));
    let kinds = kinds.unique().collect_vec();
    let classes = kinds.iter().map(|&(_, class)| class).sorted().dedup().collect_vec();
    assert_eq!(classes, ["mma", "simt", "wgmma", "wmma"]);
    for (operand, class) in kinds {
        let run =
            sandbox.gemm(&format!("a.npy b.npy -o d.npy --type {operand} --op-class {class}"));
        assert!(run.stdout.contains(&format!("kernel   {class}_{operand}_")), "{run:?}");
        assert_eq!(sandbox.load("d.npy").1, product, "{class} {operand}");
    }
}
