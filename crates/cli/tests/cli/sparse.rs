//! A 2:4 sparse A.

use crate::{array::Array, sandbox::Sandbox};
use itertools::iproduct;

#[test]
fn a_sparse_product_equals_the_dense_one() {
    let sandbox = Sandbox::new();
    let (a, b) = (Array::random(&[2, 7, 19], 1).two_of_four(), Array::random(&[19, 5], 2));
    sandbox.save("a.npy", &a);
    sandbox.save("at.npy", &a.transposed());
    sandbox.save("b.npy", &b);
    for (left, operand) in iproduct!(["a.npy", "at.npy --transpose-a"], ["bf16", "s8", "e4m3"]) {
        let run = sandbox.gemm(&format!("{left} b.npy -o d.npy --sparse --type {operand}"));
        assert!(run.stdout.contains(&format!("operands 2:4 {operand}\n")), "{run:?}");
        assert_eq!(sandbox.load("d.npy").1, a.times(&b), "{left} {operand}");
    }
}

#[test]
fn pruning_keeps_the_two_largest_magnitudes_of_each_group() {
    let sandbox = Sandbox::new();
    sandbox.save("a.npy", &Array::new(&[1, 7], &[1.0, -4.0, 2.0, 3.0, 5.0, 5.0, 5.0]));
    let identity: Vec<_> = (0..49).map(|position| f32::from(position % 8 == 0)).collect();
    sandbox.save("identity.npy", &Array::new(&[7, 7], &identity));
    sandbox.gemm("a.npy identity.npy -o d.npy --prune");
    assert_eq!(sandbox.load("d.npy").1.values, [0.0, -4.0, 0.0, 3.0, 5.0, 5.0, 0.0]);
}

#[test]
fn a_group_of_three_is_refused_by_its_row_and_column() {
    let sandbox = Sandbox::new();
    let mut a = Array::random(&[2, 3, 8], 1).two_of_four();
    a.values[44..].copy_from_slice(&[1.0, 0.0, 1.0, 1.0]);
    sandbox.save("a.npy", &a);
    sandbox.save("at.npy", &Array::new(&[3, 8], &a.values[24..]).transposed());
    sandbox.save("b.npy", &Array::random(&[8, 2], 2));
    sandbox.refuse_gemm("a.npy b.npy --sparse", "at matrix 1, row 2, column 4 has more than two");
    let cause =
        "A (at.npy), once transposed, is not 2:4 sparse: the group of four at row 2, column 4";
    sandbox.refuse_gemm("at.npy b.npy --sparse --transpose-a", cause);
}

#[test]
fn a_type_or_a_kernel_that_is_dense_only_is_refused() {
    let (sandbox, _) = Sandbox::with_operands();
    sandbox.refuse_gemm("a.npy b.npy --prune --type s4", "takes 2:4 s4 operands; use --type f16|");
    sandbox.refuse_gemm("a.npy b.npy --prune --kernel wmma_f16_256x128", "operands, not 2:4 f16");
}
