//! What `falchion gemm` computes, flag by flag.

use crate::{
    array::Array,
    sandbox::{Sandbox, backend},
};
use falchion::ElementType;
use itertools::iproduct;
use npyz::Order;

#[test]
fn a_product_worked_by_hand() {
    let sandbox = Sandbox::new();
    sandbox.save("a.npy", &Array::new(&[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
    sandbox.save("b.npy", &Array::new(&[3, 2], &[7.0, 8.0, 9.0, 10.0, 11.0, 12.0]));
    let run = sandbox.gemm("a.npy b.npy -o d.npy");
    assert_eq!(sandbox.load("d.npy"), ("f16", Array::new(&[2, 2], &[58.0, 64.0, 139.0, 154.0])));
    assert!(run.stdout.starts_with(&format!("backend  {}", backend())), "{run:?}");
    assert!(falchion::kernels().any(|kernel| run.stdout.contains(kernel.name())), "{run:?}");
    assert_eq!(run.stderr, "");
}

#[test]
fn either_operand_may_be_stored_transposed() {
    let sandbox = Sandbox::new();
    let (a, b) = (Array::random(&[2, 131, 67], 1), Array::random(&[67, 19], 2));
    sandbox.save("a.npy", &a);
    sandbox.save("b.npy", &b);
    sandbox.save("at.npy", &a.transposed());
    sandbox.save("bt.npy", &b.transposed());
    let (lefts, rights) = (["a.npy", "at.npy --transpose-a"], ["b.npy", "bt.npy --transpose-b"]);
    for (left, right) in iproduct!(lefts, rights) {
        sandbox.gemm(&format!("{left} {right} -o d.npy"));
        assert_eq!(sandbox.load("d.npy").1, a.times(&b), "{left} {right}");
    }
}

#[test]
fn alpha_and_beta_scale_and_beta_defaults_to_one() {
    let ((sandbox, product), c) = (Sandbox::with_operands(), Array::random(&[3, 4], 3));
    sandbox.save("c.npy", &c);
    for (flags, alpha, beta) in [
        ("--alpha -0.5", -0.5, 0.0),
        ("--c c.npy", 1.0, 1.0),
        ("--c c.npy --alpha 2 --beta -25e-2", 2.0, -0.25),
    ] {
        sandbox.gemm(&format!("a.npy b.npy -o d.npy {flags}"));
        assert_eq!(sandbox.load("d.npy").1, product.combined(alpha, beta, &c), "{flags}");
    }
}

#[test]
fn the_activation_comes_after_c_and_the_bias() {
    let sandbox = Sandbox::new();
    sandbox.save("a.npy", &Array::new(&[1, 1], &[2.0]));
    sandbox.save("b.npy", &Array::new(&[1, 2], &[3.0, -4.0]));
    sandbox.save("c.npy", &Array::new(&[1, 2], &[-1.0, 1.0]));
    sandbox.save("bias.npy", &Array::new(&[2], &[-4.0, 5.0]));
    // The sums are 1 and -2.
    for (name, expected) in [
        ("relu", [1.0, 0.0]),
        ("leaky-relu", [1.0, -0.02]),
        ("gelu", [0.841_344_7, -0.045_500_26]),
        ("gelu-tanh", [0.841_192, -0.045_402_31]),
        ("sigmoid", [0.731_058_6, 0.119_202_92]),
        ("silu", [0.731_058_6, -0.238_405_84]),
        ("tanh", [0.761_594_2, -0.964_027_6]),
    ] {
        let flags = format!("--c c.npy --bias bias.npy --activation {name} --out-type f32");
        sandbox.gemm(&format!("a.npy b.npy -o d.npy {flags}"));
        let found = sandbox.load("d.npy").1.values;
        assert!(found.iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-6), "{name}: {found:?}");
    }
    sandbox.gemm("a.npy b.npy -o d.npy --bias bias.npy --type s8");
    assert_eq!(sandbox.load("d.npy"), ("s32", Array::new(&[1, 2], &[2.0, -3.0])));
}

#[test]
fn the_result_may_replace_c() {
    let ((sandbox, product), c) = (Sandbox::with_operands(), Array::random(&[3, 4], 3));
    sandbox.save("c.npy", &c);
    sandbox.gemm("a.npy b.npy --c c.npy -o c.npy");
    assert_eq!(sandbox.load("c.npy").1, product.combined(1.0, 1.0, &c));
}

#[test]
fn batches_broadcast() {
    let sandbox = Sandbox::new();
    let cases: [[&[usize]; 3]; _] = [
        [&[3, 2, 5], &[3, 5, 4], &[3, 2, 4]],
        [&[3, 2, 5], &[5, 4], &[2, 4]],
        [&[1, 2, 5], &[3, 5, 4], &[1, 2, 4]],
        [&[2, 5], &[1, 5, 4], &[2, 4]],
    ];
    for case in cases {
        let [a, b, c] = [0, 1, 2].map(|operand| Array::random(case[operand], operand as u64));
        sandbox.save("a.npy", &a);
        sandbox.save("b.npy", &b);
        sandbox.save("c.npy", &c);
        sandbox.gemm("a.npy b.npy --c c.npy -o d.npy");
        assert_eq!(sandbox.load("d.npy").1, a.times(&b).combined(1.0, 1.0, &c), "{case:?}");
    }
}

#[test]
fn a_vector_loses_its_axis() {
    let sandbox = Sandbox::new();
    sandbox.save("v.npy", &Array::new(&[2], &[1.0, 10.0]));
    sandbox.save("m.npy", &Array::new(&[2, 2], &[1.0, 2.0, 3.0, 4.0]));
    for (operands, expected) in [
        ("v.npy m.npy", Array::new(&[2], &[31.0, 42.0])),
        ("m.npy v.npy", Array::new(&[2], &[21.0, 43.0])),
        ("v.npy v.npy", Array::new(&[], &[101.0])),
    ] {
        sandbox.gemm(&format!("{operands} -o d.npy"));
        assert_eq!(sandbox.load("d.npy").1, expected, "{operands}");
    }
}

#[test]
fn any_extent_may_be_zero() {
    let sandbox = Sandbox::new();
    let runs = [("d.npy", ""), ("d.safetensors", ""), ("d.npy", "--type s4"), ("d.npy", "--prune")];
    for ([m, n, k], (d, flags)) in iproduct!([[0, 2, 3], [2, 0, 3], [2, 3, 0]], runs) {
        sandbox.save("a.npy", &Array::random(&[m, k], 1));
        sandbox.save("b.npy", &Array::random(&[k, n], 2));
        sandbox.gemm(&format!("a.npy b.npy -o {d} {flags}"));
        assert_eq!(sandbox.load(d).1, Array::new(&[m, n], &vec![0.0; m * n]));
    }
}

#[test]
fn the_type_of_d_follows_the_operands_the_format_and_the_flag() {
    let (sandbox, product) = Sandbox::with_operands();
    for (flags, d, expected) in [
        ("", "d.safetensors", "f16"),
        ("--type bf16", "d.safetensors", "bf16"),
        ("--type bf16", "d.npy", "f32"),
        ("--out-type f32", "d.safetensors", "f32"),
        ("--out-type bf16", "d.safetensors", "bf16"),
        ("--type bf16 --out-type f16", "d.npy", "f16"),
        ("--type e4m3", "d.safetensors", "bf16"),
        ("--type e5m2", "d.npy", "f32"),
        ("--type s8", "d.npy", "s32"),
        ("--type s4", "d.safetensors", "s32"),
        ("--type s8 --out-type s8", "d.safetensors", "s8"),
        ("--type s8 --out-type bf16", "d.safetensors", "bf16"),
    ] {
        sandbox.gemm(&format!("a.npy b.npy -o {d} {flags}"));
        assert_eq!(sandbox.load(d), (expected, product.clone()), "{d} {flags}");
    }
}

#[test]
fn operands_are_rounded_once() {
    let sandbox = Sandbox::new();
    let just_over_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
    sandbox.save_as("a.npy", "<f8", Order::C, &[1, 1], [just_over_a_tie]);
    sandbox.save_as("b.npy", "<f8", Order::C, &[1, 1], [1.0f64]);
    sandbox.gemm("a.npy b.npy -o d.npy --type f16");
    assert_eq!(sandbox.load("d.npy").1.values, [1.0 + 2f32.powi(-10)]);
}

#[test]
fn a_kernel_can_be_named() {
    let (sandbox, product) = Sandbox::with_operands();
    let kernels = falchion::kernels().filter(|kernel| kernel.operand_types() == [ElementType::F16]);
    let name = kernels
        .filter(|kernel| !kernel.is_sparse() && !kernel.is_quantised())
        .last()
        .unwrap()
        .name();
    let run = sandbox.gemm(&format!("a.npy b.npy -o d.npy --kernel {name}"));
    assert!(run.stdout.contains(&format!("kernel   {name}\n")), "{run:?}");
    assert_eq!(sandbox.load("d.npy").1, product);
}

#[test]
#[cfg(feature = "cuda")]
fn without_a_driver_auto_emulates_and_cuda_refuses() {
    let (sandbox, product) = Sandbox::with_operands();
    sandbox.hide_driver();
    sandbox.refuse("gemm a.npy b.npy -o d.npy --backend cuda", "the NVIDIA driver was not found");
    let run = sandbox.succeed("gemm a.npy b.npy -o d.npy");
    assert!(run.stderr.contains("emulating") && !run.stderr.contains("feature"), "{run:?}");
    assert_eq!(sandbox.load("d.npy").1, product);
}

#[test]
fn k_is_split_as_asked_and_the_choice_is_explained() {
    let sandbox = Sandbox::new();
    sandbox.save("ones.npy", &Array::new(&[2, 300], &[1.0; 600]));
    let flags = "ones.npy ones.npy --transpose-b --type f16 -o d.npy";
    let run = sandbox.gemm(&format!("{flags} --split-k 3 --explain"));
    assert_eq!(sandbox.load("d.npy").1.values, [300.0; 4]);
    let line = |title| run.stdout.lines().find(|line| line.starts_with(title)).unwrap();
    assert!(line("schedule").ends_with("split-K in 3"), "{run:?}");
    assert!(line("weighed").contains("to add up"), "{run:?}");
    assert_eq!(sandbox.run(&format!("gemm {flags} --split-k 0")).status, Some(2));
}
