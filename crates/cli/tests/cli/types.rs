//! What each operand type keeps, and which instructions multiply it.

use crate::{array::Array, sandbox::Sandbox};
use falchion::{BitOp, Complex, ElementType};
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
fn every_kernel_is_reached_by_the_flags_for_what_it_can_do() {
    let sandbox = Sandbox::new();
    // Zeros and ones fit every type, and the AND of two is their product.
    let a = Array::random_in(0..=1, &[3, 9], 1).two_of_four();
    let b = Array::random_in(0..=1, &[9, 3], 2);
    sandbox.save("a.npy", &a);
    sandbox.save("b.npy", &b);
    for kernel in falchion::kernels().filter(|it| !it.is_quantised() && !it.is_block_scaled()) {
        let (name, operand) = (kernel.name(), kernel.operand_types()[0]);
        let has_and = kernel.bit_ops().contains(&BitOp::And);
        let flags = [
            (kernel.is_sparse(), "--sparse"),
            (kernel.has_fast_accumulation(), "--fast-accumulation"),
            (kernel.is_fast_f32(), "--fast-f32"),
            (kernel.needs_triangle(), "--triangle lower"),
            (has_and, "--bit-op and"),
        ];
        let flags =
            flags.iter().filter_map(|&(is_needed, flag)| is_needed.then_some(flag)).join(" ");
        let run =
            sandbox.gemm(&format!("a.npy b.npy -o d.npy --type {operand} --kernel {name} {flags}"));
        assert!(run.stdout.contains(&format!("kernel   {name}\n")), "{run:?}");
        let is_xor = operand == ElementType::B1 && !has_and;
        let whole = if is_xor { a.sums_of(&b, |a, b| (a - b).abs()) } else { a.times(&b) };
        let expected = if kernel.needs_triangle() { whole.lower_triangle() } else { whole };
        let found = match operand {
            ElementType::C32 => {
                sandbox.load_as("d.npy").iter().map(|it: &Complex<f32>| it.re).collect()
            }
            ElementType::C64 => {
                sandbox.load_as("d.npy").iter().map(|it: &Complex<f64>| it.re as f32).collect()
            }
            _ => sandbox.load("d.npy").1.values,
        };
        assert_eq!(found, expected.values, "{name}");
    }
}

#[test]
fn each_op_class_runs_a_kernel_of_its_own_and_reports_it() {
    let (sandbox, product) = Sandbox::with_operands();
    for (class, operand) in [("simt", "f32"), ("wmma", "f16"), ("mma", "s8"), ("wgmma", "e4m3")] {
        let run =
            sandbox.gemm(&format!("a.npy b.npy -o d.npy --type {operand} --op-class {class}"));
        assert!(run.stdout.contains(&format!("kernel   {class}_")), "{run:?}");
        assert_eq!(sandbox.load("d.npy").1, product, "{class} {operand}");
    }
}
