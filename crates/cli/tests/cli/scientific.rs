//! Complex numbers, triangles and fast f32.

use crate::{array::Array, sandbox::Sandbox};
use falchion::Complex;
use npyz::Order;

fn complex<T: Copy>(parts: &[[T; 2]]) -> Vec<Complex<T>> {
    parts.iter().map(|&[re, im]| Complex::new(re, im)).collect()
}

/// A is [1 + 2i, 3 - i], and B is the column [2 + i, i].
fn with_complex_operands() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.save_as("a.npy", "<c8", Order::C, &[1, 2], complex(&[[1f32, 2.0], [3.0, -1.0]]));
    sandbox.save_as("b.npy", "<c8", Order::C, &[2, 1], complex(&[[2f32, 1.0], [0.0, 1.0]]));
    sandbox
}

#[test]
fn either_operand_is_conjugated_and_the_factors_are_complex() {
    let sandbox = with_complex_operands();
    sandbox.fill("c.npy", "<c8", &[], Complex::new(1f32, 1.0));
    for (flags, expected) in [
        ("", [1.0, 8.0]),
        ("--conjugate-a", [3.0, 0.0]),
        ("--conjugate-b", [3.0, 0.0]),
        ("--conjugate-a --conjugate-b", [1.0, -8.0]),
        ("--alpha 2i", [-16.0, 2.0]),
        ("--c c.npy --beta (1-1j)", [3.0, 8.0]),
    ] {
        sandbox.gemm(&format!("a.npy b.npy -o d.npy {flags}"));
        assert_eq!(sandbox.load_as::<Complex<f32>>("d.npy"), complex(&[expected]), "{flags}");
    }
}

#[test]
fn the_parts_of_a_swapped_file_in_fortran_order_stay_together() {
    let sandbox = with_complex_operands();
    let columns = complex(&[[1.0, 2.0], [0.0, 0.0], [3.0, -1.0], [1.0, 0.0]]);
    sandbox.save_as("wide.npy", ">c16", Order::Fortran, &[2, 2], columns);
    sandbox.gemm("wide.npy b.npy -o d.npy");
    assert_eq!(sandbox.load_as::<Complex<f64>>("d.npy"), complex(&[[1.0, 8.0], [0.0, 1.0]]));
}

#[test]
fn a_real_operand_beside_a_complex_one_keeps_its_precision() {
    let sandbox = with_complex_operands();
    sandbox.save("halves.npy", &Array::new(&[2, 1], &[1.0, 10.0]));
    sandbox.gemm("a.npy halves.npy -o d.npy");
    assert_eq!(sandbox.load_as::<Complex<f32>>("d.npy"), complex(&[[31.0, -8.0]]));

    let fine = 1.0 + 2f64.powi(-40);
    sandbox.save_as("doubles.npy", "<f8", Order::C, &[1, 2], [fine, 0.0]);
    sandbox.gemm("doubles.npy b.npy -o d.npy");
    assert_eq!(sandbox.load_as::<Complex<f64>>("d.npy"), complex(&[[2.0 * fine, fine]]));
}

#[test]
fn the_rest_of_a_triangle_is_zeros() {
    let sandbox = Sandbox::new();
    sandbox.save("a.npy", &Array::new(&[2, 2], &[1.0, 2.0, 3.0, 4.0]));
    for (triangle, expected) in
        [("lower", [5.0, 0.0, 11.0, 25.0]), ("upper", [5.0, 11.0, 0.0, 25.0])]
    {
        sandbox.gemm(&format!("a.npy a.npy --transpose-b --triangle {triangle} -o d.npy"));
        assert_eq!(sandbox.load("d.npy").1.values, expected);
    }
}

#[test]
fn what_has_no_meaning_is_refused() {
    let sandbox = with_complex_operands();
    sandbox.save_as("huge.npy", "<c16", Order::C, &[1, 2], complex(&[[0.0; 2], [1.0, 1e300]]));
    sandbox.save("wide.npy", &Array::filled(&[2, 3], 1.0));
    sandbox.save("square.npy", &Array::filled(&[2, 2], 1.0));
    for (line, cause) in [
        ("a.npy b.npy --out-type f32", "the result is complex, and D is f32"),
        ("a.npy b.npy --type f32", "is complex, and --type f32 is real"),
        ("a.npy b.npy --activation relu", "an activation is for real numbers"),
        (
            "square.npy square.npy --type f64 --out-type c32",
            "D is complex only when the operands are",
        ),
        ("huge.npy b.npy --type c32", "at [0, 1]"),
        (
            "square.npy square.npy --type f32 --triangle lower --kernel simt_gemv_f32",
            "does not write a triangle",
        ),
        ("square.npy square.npy --kernel wgmma_triangle_f16_128x256_c2", "needs --triangle"),
        ("square.npy wide.npy --triangle lower", "D is 2x3, and only a square one has a triangle"),
        ("square.npy square.npy --type s8 --triangle lower", "--triangle is for dense floats"),
        ("square.npy square.npy --fast-f32", "--fast-f32 is for f32 operands, not f16"),
    ] {
        sandbox.refuse_gemm(line, cause);
    }
}
