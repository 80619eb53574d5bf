//! Integers and bits: exact in, and exact out.

use crate::{array::Array, sandbox::Sandbox};
use itertools::iproduct;
use npyz::Order;

#[test]
fn each_type_takes_its_whole_range_and_no_more() {
    let sandbox = Sandbox::new();
    sandbox.save_as("one.npy", "<i8", Order::C, &[1, 1], [1i64]);
    for (flags, least, greatest) in
        [("s8", -128, 127), ("u8", 0, 255), ("s4", -8, 7), ("u4", 0, 15), ("b1 --bit-op and", 0, 1)]
    {
        sandbox.save_as("a.npy", "<i4", Order::C, &[2, 1], [least, greatest]);
        sandbox.gemm(&format!("a.npy one.npy -o d.npy --type {flags}"));
        assert_eq!(sandbox.load_as::<i32>("d.npy"), [least, greatest], "{flags}");
        for misfit in [least - 1, greatest + 1] {
            sandbox.save_as("a.npy", "<i4", Order::C, &[2, 1], [0, misfit]);
            let cause = format!("holds {misfit} at [1, 0], and {} has only", &flags[..2]);
            sandbox.refuse_gemm(&format!("a.npy one.npy --type {flags}"), &cause);
        }
    }
}

#[test]
fn a_fraction_or_a_nan_is_named_by_its_index_in_either_order() {
    let (sandbox, _) = Sandbox::with_operands();
    for (misfit, order, cause) in [
        (0.5, Order::C, "B (b.npy): it holds 0.5 at [1, 3]"),
        (f32::NAN, Order::Fortran, "B (b.npy): it holds NaN at [2, 1]"),
    ] {
        let values = (0..20).map(|position| if position == 7 { misfit } else { 1.0 });
        sandbox.save_as("b.npy", "<f4", order, &[5, 4], values);
        sandbox.refuse_gemm("a.npy b.npy --type s8", cause);
    }
}

#[test]
fn files_of_bytes_and_of_booleans_multiply_as_themselves() {
    let sandbox = Sandbox::new();
    sandbox.save_as("int8.npy", "|i1", Order::C, &[2], [-128i8, 127]);
    sandbox.save_as("uint8.npy", "|u1", Order::C, &[2], [255u8, 1]);
    sandbox.save_as("x.npy", "|b1", Order::C, &[4], [true, true, false, false]);
    sandbox.save_as("y.npy", "|b1", Order::C, &[4], [true, false, true, false]);
    for (arguments, operands, expected) in [
        ("int8.npy int8.npy", "s8", 32513),
        ("int8.npy uint8.npy", "s8 by u8", -32513),
        ("uint8.npy uint8.npy", "u8", 65026),
        ("x.npy y.npy", "u8", 1),
        ("x.npy y.npy --type b1", "b1 xor", 2),
        ("x.npy y.npy --bit-op xor", "b1 xor", 2),
        ("x.npy y.npy --bit-op and", "b1 and", 1),
    ] {
        let run = sandbox.gemm(&format!("{arguments} -o d.npy"));
        assert!(run.stdout.contains(&format!("operands {operands}\n")), "{run:?}");
        assert_eq!(sandbox.load_as::<i32>("d.npy"), [expected], "{arguments}");
    }
    sandbox.save_as("bool.npy", "|b1", Order::C, &[2], [true, false]);
    sandbox.gemm("int8.npy bool.npy -o d.npy");
    assert_eq!(sandbox.load_as::<i32>("d.npy"), [-128]);
}

#[test]
fn sub_byte_operands_are_packed_along_k_however_they_are_stored() {
    let sandbox = Sandbox::new();
    for (operand, range) in [("s4", -8..=7), ("b1 --bit-op and", 0..=1)] {
        let a = Array::random_in(range.clone(), &[2, 5, 37], 1);
        let b = Array::random_in(range, &[37, 3], 2);
        sandbox.save("a.npy", &a);
        sandbox.save("b.npy", &b);
        sandbox.save("at.npy", &a.transposed());
        sandbox.save("bt.npy", &b.transposed());
        sandbox.save_as("bf.npy", "<f4", Order::Fortran, &b.extents, b.transposed().values);
        let rights = ["b.npy", "bt.npy --transpose-b", "bf.npy"];
        for (left, right) in iproduct!(["a.npy", "at.npy --transpose-a"], rights) {
            sandbox.gemm(&format!("{left} {right} -o d.npy --type {operand}"));
            assert_eq!(sandbox.load("d.npy"), ("s32", a.times(&b)), "{operand} {left} {right}");
        }
    }
}

#[test]
fn c_stays_exact_if_it_is_whole_and_keeps_its_fractions_if_not() {
    let sandbox = Sandbox::new();
    sandbox.save_as("four.npy", "|u1", Order::C, &[1, 1], [4u8]);
    sandbox.save_as("int.npy", "<i8", Order::C, &[1, 1], [16_777_217i64]);
    sandbox.save_as("whole.npy", "<f8", Order::C, &[1, 1], [16_777_217f64]);
    sandbox.save_as("fraction.npy", "<f4", Order::C, &[1, 1], [0.25f32]);
    for (c, expected) in [
        ("int.npy", 16_777_233),
        ("whole.npy", 16_777_233),
        ("fraction.npy --beta 8 --out-type s32", 18),
    ] {
        sandbox.gemm(&format!("four.npy four.npy -o d.npy --c {c}"));
        assert_eq!(sandbox.load_as::<i32>("d.npy"), [expected], "{c}");
    }
    sandbox.save_as("huge.npy", "<i8", Order::C, &[1, 1], [1i64 << 31]);
    sandbox.refuse_gemm(
        "four.npy four.npy --c huge.npy --out-type s32",
        "holds 2147483648 at [0, 0], and s32",
    );
}

#[test]
fn a_narrow_d_saturates_after_c_is_added() {
    let sandbox = Sandbox::new();
    sandbox.save_as("a.npy", "|i1", Order::C, &[3, 1], [20i8, -20, -20]);
    sandbox.save_as("b.npy", "|i1", Order::C, &[1, 1], [15i8]);
    sandbox.save_as("c.npy", "<i2", Order::C, &[3, 1], [0i16, 0, 305]);
    for (flags, element, expected) in [
        ("--out-type s8", "s8", [127.0, -128.0, 5.0]),
        ("--out-type u8", "u8", [255.0, 0.0, 5.0]),
        ("--out-type f32 --alpha 0.125", "f32", [37.5, -37.5, 267.5]),
    ] {
        sandbox.gemm(&format!("a.npy b.npy --c c.npy -o d.npy {flags}"));
        assert_eq!(sandbox.load("d.npy"), (element, Array::new(&[3, 1], &expected)));
    }
}

#[test]
fn zero_points_come_off_the_tensor_or_each_line() {
    let sandbox = Sandbox::new();
    sandbox.save_as("a.npy", "|u1", Order::C, &[2, 3], [11u8, 7, 3, 10, 6, 2]);
    sandbox.save_as("b.npy", "|i1", Order::C, &[3, 2], [1i8, 4, 2, 5, 3, 6]);
    sandbox.save_as("one.npy", "<i8", Order::C, &[], [12i64]);
    sandbox.save_as("two.npy", "<i4", Order::C, &[2], [1, 2]);
    for (flags, expected) in [
        ("--a-zero-point one.npy", [-38, -83, -44, -98]),
        ("--a-zero-point two.npy", [28, 82, 16, 52]),
        ("--a-zero-point one.npy --b-zero-point two.npy", [-23, -53, -26, -62]),
    ] {
        sandbox.gemm(&format!("a.npy b.npy {flags} -o d.npy"));
        assert_eq!(sandbox.load_as::<i32>("d.npy"), expected, "{flags}");
    }
    sandbox.save_as("low.npy", "<i4", Order::C, &[1], [-1]);
    for (flags, cause) in [
        ("--a-zero-point low.npy", "A's zero point (low.npy): it holds -1"),
        ("--b-zero-point b.npy", "needs one value, or one for each of the 2 columns"),
        (
            "--b-zero-point one.npy --type f16",
            "needs dense operands of s8 or u8, and these are f16",
        ),
    ] {
        sandbox.refuse_gemm(&format!("a.npy b.npy {flags}"), cause);
    }
}
