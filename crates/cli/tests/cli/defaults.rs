//! With no flag for a type, the result is the true one.

use crate::{array::Array, sandbox::Sandbox};
use falchion::half_t;
use npyz::Order;
use safetensors::Dtype;

#[test]
fn a_long_integer_sum_is_true_in_any_type_of_d() {
    let sandbox = Sandbox::new();
    sandbox.fill("v.npy", "|u1", &[60_000], 200u8);
    sandbox.gemm("v.npy v.npy -o d.npy");
    assert_eq!(sandbox.load_as::<i64>("d.npy"), [2_400_000_000]);
    sandbox.fill("v.npy", "|u1", &[40_000], 255u8);
    sandbox.gemm("v.npy v.npy -o d.npy --out-type f32");
    assert_eq!(sandbox.load_as::<f32>("d.npy"), [2_601_000_000.0]);
    sandbox.gemm("v.npy v.npy -o d.npy --out-type s32");
    assert_eq!(sandbox.load_as::<i32>("d.npy"), [i32::MAX]);
}

#[test]
fn d_is_s64_whenever_a_whole_term_could_overflow_s32() {
    let sandbox = Sandbox::new();
    sandbox.fill("v.npy", "|i1", &[1, 1], -128i8);
    sandbox.fill("large.npy", "<i4", &[1], i32::MAX);
    sandbox.fill("huge.npy", "<i8", &[1], (1i64 << 60) + 1);
    for (flags, expected) in [
        ("--out-type s64", 16_384),
        ("--alpha 1000001", 16_384 * 1_000_001),
        ("--alpha -10000000001", 16_384 * -10_000_000_001),
        ("--c large.npy", 16_384 + i64::from(i32::MAX)),
        ("--bias large.npy --activation relu", 16_384 + i64::from(i32::MAX)),
        ("--c v.npy --beta 10000000001", 16_384 - 128 * 10_000_000_001),
        ("--c huge.npy --bias huge.npy", 16_386 + (1 << 61)),
    ] {
        sandbox.gemm(&format!("v.npy v.npy -o d.npy {flags}"));
        assert_eq!(sandbox.load_as::<i64>("d.npy"), [expected], "{flags}");
    }
    sandbox.gemm("v.npy v.npy -o d.npy --alpha 3 --c huge.npy --beta 0");
    assert_eq!(sandbox.load_as::<i32>("d.npy"), [49_152]);
    sandbox.refuse_gemm("v.npy v.npy --c huge.npy --beta 8", "which s64 cannot hold");
}

#[test]
fn d_is_f32_whenever_anything_brings_in_a_fraction() {
    let sandbox = Sandbox::new();
    sandbox.fill("ones.npy", "|i1", &[1, 4], 1i8);
    sandbox.fill("zeros.npy", "|i1", &[1, 4], 0i8);
    sandbox.fill("half.npy", "<f4", &[1], 0.5f32);
    sandbox.fill("three.npy", "<i8", &[1], 3i64);
    for (arguments, expected) in [
        ("ones.npy --alpha 0.01", 0.04),
        ("zeros.npy --activation sigmoid", 0.5),
        ("ones.npy --alpha -1 --activation leaky-relu", -0.04),
        ("ones.npy --c half.npy", 4.5),
        ("ones.npy --c three.npy --beta 0.5", 5.5),
        ("ones.npy --c three.npy --bias half.npy", 7.5),
    ] {
        sandbox.gemm(&format!("ones.npy {arguments} --transpose-b -o d.npy"));
        let found = sandbox.load_as::<f32>("d.npy")[0];
        assert!((found - expected).abs() < 1e-6, "{arguments}: {found}");
    }
}

#[test]
fn bools_give_the_ordinary_product() {
    let sandbox = Sandbox::new();
    for (values, expected) in [(vec![true, true, false], 2), (vec![true; 256], 256)] {
        sandbox.save_as("v.npy", "|b1", Order::C, &[values.len()], values);
        sandbox.gemm("v.npy v.npy -o d.npy");
        assert_eq!(sandbox.load_as::<i32>("d.npy"), [expected]);
    }
}

#[test]
fn c_and_the_bias_keep_their_precision_until_the_one_rounding() {
    let sandbox = Sandbox::new();
    for (k, a, b, c, expected) in
        [(1, -2048.0, 1.0, 2049f32, 1.0), (4, -128.0, 128.0, 70_000.0, 4464.0)]
    {
        sandbox.save("a.npy", &Array::filled(&[1, k], a));
        sandbox.save("b.npy", &Array::filled(&[k, 1], b));
        sandbox.fill("c.npy", "<f4", &[1, 1], c);
        for flag in ["--c", "--bias"] {
            sandbox.gemm(&format!("a.npy b.npy {flag} c.npy -o d.npy"));
            assert_eq!(sandbox.load("d.npy"), ("f16", Array::new(&[1, 1], &[expected])));
        }
    }
}

#[test]
fn a_c_that_f32_would_round_is_added_in_f64() {
    let sandbox = Sandbox::new();
    sandbox.save("a.npy", &Array::filled(&[1, 1], 4096.0));
    sandbox.fill("float.npy", "<f8", &[1, 1], 16_777_217f64);
    sandbox.fill("int.npy", "<i4", &[1, 1], 16_777_217);
    for flags in ["--c float.npy", "--bias int.npy"] {
        sandbox.gemm(&format!("a.npy a.npy --alpha -1 {flags} -o d.npy"));
        assert_eq!(sandbox.load("d.npy"), ("f16", Array::new(&[1, 1], &[1.0])), "{flags}");
    }
}

#[test]
fn a_default_f16_d_that_would_overflow_is_f32() {
    let sandbox = Sandbox::new();
    sandbox.save("v.npy", &Array::filled(&[4], 200.0));
    let run = sandbox.gemm("v.npy v.npy -o d.npy");
    assert_eq!(sandbox.load("d.npy"), ("f32", Array::new(&[], &[160_000.0])));
    assert_eq!(run.stderr, "note: D is f32, because it would overflow f16\n");
    sandbox.gemm("v.npy v.npy -o d.npy --alpha 0.25");
    assert_eq!(sandbox.load("d.npy"), ("f16", Array::new(&[], &[40_000.0])));
    sandbox.save("v.npy", &Array::filled(&[1], f32::INFINITY));
    assert_eq!(sandbox.gemm("v.npy v.npy -o d.npy").stderr, "");
    assert_eq!(sandbox.load_as::<half_t>("d.npy"), [half_t::INFINITY]);
}

#[test]
fn a_value_that_overflows_the_named_float_type_is_refused_by_its_index() {
    let sandbox = Sandbox::new();
    for (name, value) in [("f16", 1e5), ("bf16", 1e39), ("f32", -1e39), ("tf32", 1e39)] {
        sandbox.save_as("a.npy", "<f8", Order::C, &[2, 2], [1.0, 1.0, value, 1.0]);
        let cause = format!("A (a.npy): it holds {value:?} at [1, 0]");
        sandbox.refuse_gemm(&format!("a.npy a.npy --type {name}"), &cause);
    }
}

#[test]
fn gelu_and_silu_of_negative_infinity_are_zero() {
    let sandbox = Sandbox::new();
    sandbox.fill("a.npy", "<f4", &[1], f32::NEG_INFINITY);
    sandbox.fill("b.npy", "<f4", &[1], 1f32);
    for name in ["gelu", "gelu-tanh", "silu"] {
        sandbox.gemm(&format!("a.npy b.npy -o d.npy --activation {name}"));
        assert_eq!(sandbox.load_as::<f32>("d.npy"), [0.0], "{name}");
    }
}

#[test]
fn two_types_multiply_in_the_narrowest_that_holds_both() {
    let sandbox = Sandbox::new();
    sandbox.save("f16", &Array::filled(&[1, 1], 2047.0));
    sandbox.save_tensors("bf16", &[("x", &Array::filled(&[1, 1], 131_072.0))]);
    sandbox.save_bytes("e4m3", Dtype::F8_E4M3, [1, 1], &[0x40]);
    sandbox.fill("f32", "<f4", &[1, 1], 2049f32);
    sandbox.fill("f64", "<f8", &[1, 1], 0.5f64);
    sandbox.fill("int8", "|i1", &[1, 1], -1i8);
    sandbox.fill("int64", "<i8", &[1, 1], 3i64);
    for (operands, element, expected) in [
        ("f16 f32", "f32", 2047.0 * 2049.0),
        ("f64 f32", "f64", 1024.5),
        ("f16 bf16", "f32", 2047.0 * 131_072.0),
        ("e4m3 f16", "f16", 4094.0),
        ("bf16 e4m3", "bf16", 262_144.0),
        ("int8 f16", "f16", -2047.0),
        ("f32 int64", "f64", 6147.0),
    ] {
        let run = sandbox.gemm(&format!("{operands} -o d.safetensors"));
        assert!(run.stdout.contains(&format!("operands {element}\n")), "{run:?}");
        assert_eq!(sandbox.load("d.safetensors"), (element, Array::new(&[1, 1], &[expected])));
    }
}

#[test]
fn wide_integers_multiply_exactly_into_s64() {
    let sandbox = Sandbox::new();
    sandbox.save_as("a.npy", "<i8", Order::C, &[2, 3], 1..=6i64);
    sandbox.save_as("b.npy", "<i8", Order::C, &[3, 2], [1i64, 0, 2, 1, 0, 3]);
    sandbox.save_as("b16.npy", ">u2", Order::Fortran, &[3, 2], [1u16, 2, 0, 0, 1, 3]);
    for b in ["b.npy", "b16.npy"] {
        sandbox.gemm(&format!("a.npy {b} -o d.npy"));
        assert_eq!(sandbox.load_as::<i64>("d.npy"), [5, 11, 14, 23]);
    }
    sandbox.gemm("a.npy b.npy -o d.npy --alpha 0.5");
    assert_eq!(sandbox.load_as::<f64>("d.npy"), [2.5, 5.5, 7.0, 11.5]);
}

#[test]
fn wide_integers_are_refused_where_f64_cannot_hold_every_sum() {
    let (sandbox, root) = (Sandbox::new(), 94_906_265i64);
    sandbox.save_as("v.npy", "<i8", Order::C, &[3], [root, 0, 2]);
    sandbox.gemm("v.npy v.npy -o d.npy");
    assert_eq!(sandbox.load_as::<i64>("d.npy"), [root * root + 4]);
    sandbox.refuse_gemm("v.npy v.npy --alpha 3", "exact only up to 2^53");
    sandbox.fill("odd.npy", "<i8", &[1], (1i64 << 53) + 1);
    sandbox.fill("one.npy", "<i2", &[1], 1i16);
    sandbox.refuse_gemm("odd.npy one.npy", "exact only up to 2^53");
    sandbox.refuse_gemm("one.npy one.npy --c odd.npy", "exact only up to 2^53");
}

#[test]
fn an_integer_sum_is_not_rounded_before_c_cancels_it() {
    let sandbox = Sandbox::new();
    sandbox.fill("v.npy", "|u1", &[1, 301], 255u8);
    sandbox.fill("c.npy", "<i4", &[1], 1 - 301 * 255 * 255);
    sandbox.fill("half.npy", "<f4", &[1], 0.5f32);
    for (flags, expected) in
        [("--activation leaky-relu", 1.0), ("--out-type f32", 1.0), ("--bias half.npy", 1.5)]
    {
        sandbox.gemm(&format!("v.npy v.npy --transpose-b --c c.npy -o d.npy {flags}"));
        assert_eq!(sandbox.load_as::<f32>("d.npy"), [expected], "{flags}");
    }
    sandbox.save_as("wide.npy", "<i8", Order::C, &[2], [(1i64 << 53) + 1, -1 << 53]);
    sandbox.fill("ones.npy", "<i8", &[2], 1i64);
    sandbox.refuse_gemm("wide.npy ones.npy --alpha 0.5", "exact only up to 2^53");
}

#[test]
fn the_scales_of_tiny_operands_do_not_underflow_together() {
    let sandbox = Sandbox::new();
    sandbox.fill("a.npy", "<f4", &[4], 2f32.powi(-66));
    sandbox.fill("b.npy", "<f4", &[4], 2f32.powi(-56));
    sandbox.gemm("a.npy b.npy --type e5m2 -o d.npy");
    assert_eq!(sandbox.load_as::<f32>("d.npy"), [2f32.powi(-120)]);
}

#[test]
fn pickled_objects_are_not_replaced() {
    let (sandbox, _) = Sandbox::with_operands();
    sandbox.write("arrays.npy", crate::sandbox::npy_header("|O", "()"));
    sandbox.refuse("gemm a.npy b.npy -o arrays.npy", "pickled Python objects, which would be lost");
}
