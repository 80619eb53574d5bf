//! Batches of any rank, and a C that is smaller than D.

use crate::{array::Array, sandbox::Sandbox};
use itertools::{Itertools, iproduct};
use npyz::Order;

#[test]
fn two_batch_axes_broadcast_in_every_form_of_operand() {
    let sandbox = Sandbox::new();
    // Only two of the three columns of A may be filled if it is sparse.
    for (flags, row) in [
        ("", [1.0; 3]),
        ("--type u4", [1.0; 3]),
        ("--type e4m3", [1.0; 3]),
        ("--sparse", [1.0, 0.0, 2.0]),
    ] {
        let a = iproduct!([1.0, 2.0], 0..2, row).map(|(i, _, x)| i * x).collect_vec();
        let b = iproduct!([1.0, 2.0, 3.0], 0..6).map(|(j, _)| j).collect_vec();
        let d = iproduct!([1.0, 2.0], [1.0, 2.0, 3.0], 0..4).map(|(i, j, _)| 3.0 * i * j);
        sandbox.save("a.npy", &Array::new(&[2, 1, 2, 3], &a));
        sandbox.save("b.npy", &Array::new(&[1, 3, 3, 2], &b));
        sandbox.gemm(&format!("a.npy b.npy -o d.npy {flags}"));
        assert_eq!(sandbox.load("d.npy").1, Array::new(&[2, 3, 2, 2], &d.collect_vec()), "{flags}");
    }
}

#[test]
fn four_batch_axes_that_do_not_merge_take_several_launches() {
    let sandbox = Sandbox::new();
    let (a, b) = (Array::random(&[3, 1, 2, 1, 1, 1], 1), Array::random(&[2, 1, 3, 1, 1], 2));
    sandbox.save("a.npy", &a);
    sandbox.save("b.npy", &b);
    let product =
        |(i, j, p, q): (usize, usize, usize, usize)| a.values[i * 2 + p] * b.values[j * 3 + q];
    let expected = iproduct!(0..3, 0..2, 0..2, 0..3).map(product).collect_vec();
    for flags in ["", "--type s4", "--type e4m3", "--sparse"] {
        sandbox.gemm(&format!("a.npy b.npy -o d.npy {flags}"));
        assert_eq!(sandbox.load("d.npy").1, Array::new(&[3, 2, 2, 3, 1, 1], &expected), "{flags}");
    }
}

#[test]
fn batch_axes_may_be_in_fortran_order_and_c_may_have_its_own() {
    let sandbox = Sandbox::new();
    let (a, b) = (Array::random(&[2, 3, 2, 5], 1), Array::random(&[3, 5, 4], 2));
    let at = |i: usize, j: usize, row: usize, p: usize| a.values[((i * 3 + j) * 2 + row) * 5 + p];
    let stored = iproduct!(0..5, 0..2, 0..3, 0..2).map(|(p, row, j, i)| at(i, j, row, p));
    sandbox.save_as("a.npy", "<f4", Order::Fortran, &a.extents, stored);
    sandbox.save("b.npy", &b);
    sandbox.save("c.npy", &Array::new(&[2, 1, 1, 1], &[100.0, 200.0]));
    let expected = iproduct!(0..2, 0..3, 0..2, 0..4).map(|(i, j, row, column)| {
        let terms = (0..5).map(|p| at(i, j, row, p) * b.values[(j * 5 + p) * 4 + column]);
        terms.sum::<f32>() + [100.0, 200.0][i]
    });
    let expected = Array::new(&[2, 3, 2, 4], &expected.collect_vec());
    for flags in ["", "--type s8", "--type s4", "--type e4m3"] {
        sandbox.gemm(&format!("a.npy b.npy --c c.npy -o d.npy {flags}"));
        assert_eq!(sandbox.load("d.npy").1, expected, "{flags}");
    }
}

#[test]
fn c_may_be_a_scalar_a_row_or_a_column() {
    let sandbox = Sandbox::new();
    sandbox.save("a.npy", &Array::filled(&[2, 4], 1.0));
    sandbox.save("b.npy", &Array::filled(&[4, 3], 1.0));
    for (c, expected) in [
        (Array::new(&[3], &[1.0, 2.0, 3.0]), [5.0, 6.0, 7.0, 5.0, 6.0, 7.0]),
        (Array::new(&[1, 3], &[1.0, 2.0, 3.0]), [5.0, 6.0, 7.0, 5.0, 6.0, 7.0]),
        (Array::new(&[2, 1], &[1.0, 2.0]), [5.0, 5.0, 5.0, 6.0, 6.0, 6.0]),
        (Array::new(&[], &[7.0]), [11.0; 6]),
    ] {
        sandbox.save("c.npy", &c);
        sandbox.gemm("a.npy b.npy --c c.npy -o d.npy");
        assert_eq!(sandbox.load("d.npy").1, Array::new(&[2, 3], &expected), "{c:?}");
    }
}

#[test]
fn c_has_the_axes_of_the_result_when_an_operand_is_a_vector() {
    let sandbox = Sandbox::new();
    sandbox.save("v.npy", &Array::filled(&[2], 1.0));
    sandbox.save("m.npy", &Array::filled(&[3, 2, 2], 1.0));
    sandbox.save("c.npy", &Array::new(&[3, 2], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]));
    for operands in ["v.npy m.npy", "m.npy v.npy"] {
        sandbox.gemm(&format!("{operands} --c c.npy -o d.npy"));
        assert_eq!(sandbox.load("d.npy").1, Array::new(&[3, 2], &[2.0, 3.0, 4.0, 5.0, 6.0, 7.0]));
    }
}
