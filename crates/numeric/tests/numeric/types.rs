//! Tags, related types, printing, comparison, and conversion to integers.

use approx::{assert_abs_diff_eq, assert_relative_eq, assert_relative_ne};
use bytemuck::{bytes_of, cast};
use falchion_numeric::*;

#[test]
fn each_type_has_its_name_width_and_cuda_code() {
    fn describe<T: TypeTraits<Host = T, Device = T>>() -> String {
        let bytes = [size_of::<T>(), size_of::<T::Signed>(), size_of::<T::Unsigned>()];
        assert_eq!(bytes, [T::TYPE.bits().div_ceil(8); 3], "{}", T::TYPE);
        T::TYPE.cuda_data_type().map_or(T::TYPE.to_string(), |code| format!("{}={code}", T::TYPE))
    }
    macro_rules! describe {
        ($($type:ty),*) => { [$(describe::<$type>()),*].join(" ") };
    }
    assert_eq!(describe!(half_t, bf16, tf32, f32, f64), "f16=2 bf16=14 tf32=0 f32=0 f64=1");
    assert_eq!(describe!(e4m3, e5m2, Complex<f32>, Complex<f64>), "e4m3=28 e5m2=29 c32=4 c64=5");
    assert_eq!(describe!(bin1, s4, u4, i8, u8), "b1 s4=16 u4=18 s8=3 u8=8");
    assert_eq!(describe!(i32, u32, i64, u64), "s32=10 u32=12 s64=24 u64=26");
}

#[test]
fn only_negative_zero_loses_its_sign() {
    fn check<T: Float>(negative_zero: T::Unsigned) {
        let zero = T::round_from(-0.0);
        assert_eq!(cast::<T, T::Unsigned>(zero), negative_zero);
        assert_eq!(bytes_of(&zero.remove_negative_zero()), bytes_of(&T::zeroed()));
        for other in [0.0, -0.002, -1.0, f32::NEG_INFINITY, -f32::NAN].map(T::round_from) {
            assert_eq!(bytes_of(&other.remove_negative_zero()), bytes_of(&other));
        }
    }
    check::<e4m3>(0x80);
    check::<e5m2>(0x80);
    check::<half_t>(0x8000);
    check::<bf16>(0x8000);
    check::<tf32>(1 << 31);
    check::<f32>(1 << 31);
    check::<f64>(1 << 63);
    assert_eq!(cast::<_, u64>(Complex::new(-0f32, -0.0).remove_negative_zero()), 0);
    assert_eq!(cast::<_, u128>(Complex::new(-0f64, -0.0).remove_negative_zero()), 0);
    assert_eq!(i32::MIN.remove_negative_zero(), i32::MIN);
}

#[test]
fn small_types_print_as_numbers() {
    let (byte, nibble, float) = (b'A', s4::from_bits(0xF), e4m3::from_bits(0x3C));
    assert_eq!(
        format!("{} {} {}", byte.to_print(), nibble.to_print(), float.to_print()),
        "65 -1 1.5"
    );
    assert_eq!(format!("{nibble} {float:.2} {:?}", bin1::from(true)), "-1 1.50 1");
}

#[test]
fn values_compare_by_value_and_approximately() {
    assert_eq!(s4::from_bits(0xF1), s4::from_bits(0x01));
    assert!(s4::from_bits(0xF) < s4::from_bits(0));
    assert_eq!(e5m2::from_bits(0x80), e5m2::from_bits(0));
    assert_ne!(e4m3::from_bits(0x7F), e4m3::from_bits(0x7F));
    assert_relative_eq!(e4m3::round_from(16.0), e4m3::round_from(18.0));
    assert_relative_ne!(e4m3::round_from(16.0), e4m3::round_from(20.0));
    assert_abs_diff_eq!(u4::from_bits(3), u4::from_bits(5), epsilon = 2.0);
}

#[test]
fn integers_round_to_even_and_saturate() {
    fn check<T: Number<Printed: Into<i128>>>(min: i128, max: i128) {
        let value = |converted: T| converted.to_print().into();
        let halves = (-600..600).map(|i| f64::from(i) / 2.0);
        for x in halves.chain([-1e30, 1e30, f64::INFINITY, f64::NAN]) {
            let expected = (x.round_ties_even() as i128).clamp(min, max);
            assert_eq!([value(x.convert()), value((x as f32).convert())], [expected; 2], "{x}");
        }
        for x in (-300..300).chain([i64::MIN, i64::MAX]) {
            let converted: T = x.convert();
            assert_eq!(value(converted), i128::from(x).clamp(min, max), "{x}");
            assert_eq!(converted.convert::<f64>(), value(converted) as f64, "{x}");
        }
        assert_eq!(value(u64::MAX.convert()), max);
    }
    check::<bin1>(0, 1);
    check::<s4>(-8, 7);
    check::<u4>(0, 15);
    check::<i8>(-128, 127);
    check::<u8>(0, 255);
    check::<i32>(i32::MIN.into(), i32::MAX.into());
    check::<u32>(0, u32::MAX.into());
    check::<i64>(i64::MIN.into(), i64::MAX.into());
    check::<u64>(0, u64::MAX.into());
}
