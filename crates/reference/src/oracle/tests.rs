//! What the oracle lets through, on sums that can be done by hand.

use super::*;
use crate::{normal, uniform};
use falchion_array::Layout;
use falchion_numeric::{Number, bf16, bin1, e4m3, s4};

fn row<T: Number>(values: &[T]) -> HostMatrix<'_> {
    HostMatrix::new(values, Layout::row_major((1, values.len())))
}

fn dot<'a>(a: &'a [impl Number], b: &'a [impl Number]) -> Expected<'a> {
    Expected::new(row(a), row(b).t())
}

/// Judges `found` as the one element of D, by both methods.
fn allows(expected: Expected, found: impl Number) -> bool {
    let found = [found];
    let verdict = expected.check(row(&found)).is_ok();
    assert_eq!(expected.check_sample(row(&found), 1, 0).is_ok(), verdict);
    verdict
}

fn accepts(a: &[f32], b: &[f32], found: impl Number) -> bool {
    allows(dot(a, b), found)
}

#[track_caller]
fn assert_only(expected: Expected, right: i32) {
    assert!(allows(expected, right));
    assert!(!allows(expected, right.wrapping_sub(1)) && !allows(expected, right.wrapping_add(1)));
}

#[test]
fn small_integers_allow_only_the_correct_rounding() {
    assert!(accepts(&[1.0; 4096], &[3.0; 4096], 12288.0f32));
    assert!(!accepts(&[1.0; 4096], &[3.0; 4096], 12288.0f32.next_up()));
    assert!(accepts(&[257.0], &[1.0], bf16::from_f32(256.0)));
    assert!(!accepts(&[257.0], &[1.0], bf16::from_f32(258.0)));
}

#[test]
fn real_values_allow_rounding_errors_but_not_a_lost_product() {
    let (a, mut b) = (normal::<f32>(4096, 1), normal::<f32>(4096, 2));
    b[7] = 0.25 / a[7];
    let sum: f32 = a.iter().zip(&b).map(|(a, b)| a * b).sum();
    assert!(accepts(&a, &b, sum));
    assert!(!accepts(&a, &b, sum - 0.25));
}

#[test]
fn doubles_are_held_to_their_own_precision() {
    let (a, b) = (normal::<f64>(512, 1), normal::<f64>(512, 2));
    let sum: f64 = a.iter().zip(&b).rev().map(|(a, b)| a * b).sum();
    assert!(allows(dot(&a, &b), sum) && !allows(dot(&a, &b), sum + 1e-9));
}

#[test]
fn nan_and_infinity_match_only_themselves() {
    assert!(!accepts(&[0.5], &[1.0], f32::NAN));
    assert!(accepts(&[f32::NAN], &[1.0], f32::NAN));
    assert!(!accepts(&[f32::NAN], &[1.0], 0.0f32));
    assert!(accepts(&[f32::INFINITY], &[1.0], f32::INFINITY));
    assert!(!accepts(&[f32::INFINITY], &[1.0], f32::MAX));
}

#[test]
fn integer_sums_wrap_and_outputs_saturate() {
    let (most, least) = (vec![255u8; 40_000], [-128i8; 3]);
    assert_only(dot(&most, &most), i32::MAX);
    assert!(allows(dot(&most, &most), 2_601_000_000_i64));
    assert_only(dot(&most[..3], &least), -97920);
    assert!(allows(dot(&most[..3], &least), i8::MIN) && allows(dot(&most[..3], &least), 0u8));
    assert!(allows(dot(&least, &least).alpha(i32::MAX), i32::MAX));
}

#[test]
fn one_fraction_float_or_scale_sends_integers_through_f32() {
    let (ones, c) = ([1u8; 16], [16_777_217]);
    let sum = dot(&ones, &ones).c(row(&c), 1.0);
    assert_only(sum, 16_777_233);
    assert_only(sum.row_scales(row(&[2i8])).column_scales(row(&[3u8])), 16_777_312);
    assert_only(sum.alpha_from(row(&[1.0f32])), 16_777_232);
    assert_only(sum.alpha_from(row(&[1i8])), 16_777_233);
    assert_only(sum.alpha(0.5), 16_777_224);
    assert_only(dot(&[5i8], &[1i8]).alpha(0.5), 2);
    assert_only(dot(&[7i8], &[1i8]).alpha(0.5), 4);
    assert_only(dot(&[7i8], &[1i8]).alpha(f64::NAN), 0);
}

#[test]
fn packed_operands_start_at_the_least_significant_bit() {
    let words = Layout::row_major((1, 16));
    let bits = |words_of_a_row, k| HostMatrix::packed::<bin1>(words_of_a_row, words, k);
    let pair = |k| Expected::new(bits(&[0x0F_u8; 16], k), bits(&[0x01; 16], k).t());
    assert_only(pair(128), 48);
    assert_only(pair(128).bit_op(BitOp::And), 16);
    assert_only(pair(128).bit_op(BitOp::SignDot), 128 - 2 * 48);
    assert_only(pair(4), 3);

    let nibbles = |words_of_a_row, k| HostMatrix::packed::<s4>(words_of_a_row, words, k);
    let pair = |k| Expected::new(nibbles(&[0xF1_u8; 16], k), nibbles(&[0x32; 16], k).t());
    assert_only(pair(16), -8);
    assert_only(pair(1), 2);
}

#[test]
fn fp8_is_exact_until_the_short_accumulator_overflows() {
    let fours = [e4m3::from_bits(0x48); 2048];
    assert!(allows(dot(&fours, &fours), 32768.0f32));
    assert!(!allows(dot(&fours, &fours), 32767.0f32));
    assert!(allows(dot(&fours, &fours).fast_accumulation(), 32767.0f32));
    assert!(!allows(dot(&fours[..1023], &fours[..1023]).fast_accumulation(), 16367.0f32));
}

#[test]
fn only_fast_accumulation_may_lose_what_follows_a_large_product() {
    let mut values = [1.0f32.convert::<e4m3>(); 8192];
    values[0] = 448.0f32.convert();
    let (first_run_lost, all_lost) = (208_895.0f32 - 127.0, 448.0f32 * 448.0);
    assert!(allows(dot(&values, &values), first_run_lost));
    assert!(!allows(dot(&values, &values), all_lost));
    assert!(allows(dot(&values, &values).fast_accumulation(), all_lost));
}

#[test]
fn the_first_wrong_element_is_named() {
    let (a, mut d) = (uniform::<i8>(3, 1), [0; 9]);
    for (index, element) in d.iter_mut().enumerate() {
        *element = i32::from(a[index / 3]) * i32::from(a[index % 3]) + i32::from(index >= 5);
    }
    let d_as_operand = HostMatrix::new(&d, Layout::row_major((3, 3)));
    let mismatch = Expected::new(row(&a).t(), row(&a)).check(d_as_operand).unwrap_err();
    assert_eq!(mismatch.to_string(), format!("D[0, 1, 2] is {}, not {}", d[5], d[5] - 1));
}
