//! The host's functions for operands of less than a byte.

use crate::harness::{Outcome, Suite, add_tests};
use falchion::{
    BitOp, Device, Gemm, Number, bf16, bin1, pack, pack_bools, pack_signs, s4, sign_dot,
};
use falchion_reference::normal;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_host: each_row_starts_at_the_low_end_of_a_word, only_positives_are_set);
    add_tests!(suite.on_both: signs_have_the_same_dot_product_everywhere);
}

fn each_row_starts_at_the_low_end_of_a_word() -> Outcome {
    let nibbles: Vec<s4> = (-8..10).map(|value| (value % 8).convert()).collect();
    assert_eq!(pack(&nibbles, 9), [0xFEDC_BA90, 0x0, 0x0765_4321, 0x1]);
    let bools: Vec<_> = (0..66).map(|index| index % 33 == 0 || index == 65).collect();
    assert_eq!(pack_bools(&bools, 33), [1, 0, 1, 1]);
    assert_eq!(pack(&Vec::from_iter(bools.into_iter().map(bin1::from)), 33), [1, 0, 1, 1]);
    assert_eq!(pack_bools(&[], 0), []);
    Ok(())
}

fn only_positives_are_set() -> Outcome {
    let values = [1.0, -1.0, 0.0, -0.0, f32::NAN, f32::from_bits(1), f32::INFINITY];
    assert_eq!(pack_signs(&values, 7), [0b110_0001]);
    assert_eq!(pack_signs(&[i8::MIN, 0, 1, i8::MAX], 2), [0b00, 0b11]);
    Ok(())
}

fn signs_have_the_same_dot_product_everywhere(device: &Device) -> Outcome {
    let (rows, columns) = (5, 200);
    let values = normal::<bf16>(rows * columns, 1);
    let words = pack_signs(&values, columns);
    let on_device = device.upload(&words, (rows, words.len() / rows))?;
    let sign = |value: &bf16| if *value > bf16::ZERO { 1 } else { -1 };
    // All but the last leave bits in the rows that must be ignored.
    for k in [0, 1, 32, 77, columns] {
        let dot =
            |a: &[bf16], b: &[bf16]| a[..k].iter().zip(b).map(|(a, b)| sign(a) * sign(b)).sum();
        let expected: Vec<i64> = all_pairs(&values, rows, dot);
        assert_eq!(
            all_pairs(&words, rows, |a, b| sign_dot(a, b, k).expect("they have k bits")),
            expected,
            "k = {k}"
        );

        let (a, mut d) = (on_device.view().packed::<bin1>(k)?, device.zeros::<i32>((rows, rows))?);
        Gemm::new(a, a.t()).bit_op(BitOp::SignDot).run(&mut d)?;
        assert!(d.download()?.into_iter().map(i64::from).eq(expected), "k = {k}");
    }
    Ok(())
}

fn all_pairs<T>(matrix: &[T], rows: usize, dot: impl Fn(&[T], &[T]) -> i64) -> Vec<i64> {
    let rows = matrix.chunks(matrix.len() / rows);
    rows.clone().flat_map(|a| rows.clone().map(|b| dot(a, b)).collect::<Vec<_>>()).collect()
}
