//! Plain, packed and aligned arrays.

use approx::{assert_abs_diff_eq, assert_abs_diff_ne, assert_relative_eq, assert_relative_ne};
use falchion_array::{AlignedArray, Array, PackedArray};
use falchion_numeric::{Complex, Number, SubByte, bin1, half_t, s4, u4};
use proptest::prelude::*;

#[test]
fn arithmetic_is_element_wise() {
    let (mut a, b) = (Array([6, -8]), Array([3, 2]));
    assert_eq!(
        [a + b, a - b, a * b, a / b].map(|it| it.0),
        [[9, -6], [3, -10], [18, -16], [2, -4]]
    );
    assert_eq!(
        [a + 2, a - 2, a * 2, a / 2].map(|it| it.0),
        [[8, -6], [4, -10], [12, -16], [3, -4]]
    );
    a -= b;
    a *= 2;
    assert_eq!(-a, Array([-6, 20]));
    assert_eq!(Array([2.0, 3.0]).fma(Array([4.0, 5.0]), Array::splat(1.0)), Array([9.0, 16.0]));
}

#[test]
fn the_default_tolerance_is_that_of_the_element() {
    let halves = |x: f32| Array([1.0, x]).convert::<half_t>();
    assert_relative_eq!(halves(1024.0), halves(1025.0));
    assert_relative_ne!(halves(1024.0), halves(1026.0));
    assert_abs_diff_ne!(AlignedArray::new(halves(1.0)), AlignedArray::new(halves(1.5)));
    let nibbles = |word| PackedArray::<s4, 1>::from_words([word]);
    assert_abs_diff_eq!(nibbles(0xF0), nibbles(0x01), epsilon = 1.0);
    assert_abs_diff_ne!(nibbles(0xF0), nibbles(0x01));
}

#[test]
fn the_first_element_is_in_the_lowest_bits() {
    let bits =
        PackedArray::<bin1, 2>::pack(Array::<_, 34>::from_fn(|i| (i == 0 || i == 33).into()));
    assert_eq!(bits.to_words(), [1, 2]);
    let nibbles: PackedArray<s4, 1> = bytemuck::cast([0xF1u8, 0x32, 0, 0]);
    assert_eq!(nibbles.unpack().convert(), Array([1, -1, 2, 3]));
}

#[test]
#[should_panic = "out of bounds"]
fn an_index_past_the_last_word_panics() {
    PackedArray::<u4, 2>::default().get(16);
}

#[test]
fn an_aligned_array_has_no_padding() {
    fn layout<T: bytemuck::Pod>() -> [usize; 2] {
        [size_of::<T>(), align_of::<T>()]
    }
    assert_eq!(layout::<AlignedArray<u8, 1>>(), [1; 2]);
    assert_eq!(layout::<AlignedArray<half_t, 4>>(), [8; 2]);
    assert_eq!(layout::<AlignedArray<Complex<f32>, 1>>(), [8; 2]);
    assert_eq!(layout::<AlignedArray<Complex<f64>, 8>>(), [128; 2]);
}

fn check_set<T: SubByte, const LEN: usize>(words: [u32; 3], index: usize, value: T) {
    let mut packed = PackedArray::<T, 3>::from_words(words);
    let mut plain = packed.unpack::<LEN>();
    packed.set(index % LEN, value);
    plain[index % LEN] = value;
    assert!(packed.iter().eq(plain.0));
    assert_eq!(PackedArray::pack(plain), packed);
}

proptest! {
    #[test]
    fn setting_one_element_leaves_the_others(words: [u32; 3], index: usize, bits: u8) {
        check_set::<_, 96>(words, index, bin1::from_bits(bits));
        check_set::<_, 24>(words, index, s4::from_bits(bits));
        check_set::<u4, 24>(words, index, bits.convert());
    }
}
