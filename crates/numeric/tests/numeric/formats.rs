//! Every value of every narrow float, and every rounding between two of them.

use falchion_numeric::{
    Float, Float8, Number, Overflow, Rounding, Rounding::*, bf16, e4m3, e5m2, half_t, tf32,
};

const MODES: [Rounding; 5] = [NearestEven, NearestAway, TowardZero, Up, Down];

/// A format as its standard defines it.
struct Definition<T> {
    exponent_bits: u32,
    fraction_bits: u32,
    largest: f64,
    /// What follows the largest value.
    beyond: f64,
    /// How `round_from` overflows.
    usual: Overflow,
    from_code: fn(u32) -> T,
}

impl<T: Float> Definition<T> {
    fn ieee(exponent_bits: u32, fraction_bits: u32, from_code: fn(u32) -> T) -> Self {
        let largest =
            libm::ldexp(2.0 - 0.5f64.powi(fraction_bits as i32), (1 << (exponent_bits - 1)) - 1);
        let (beyond, usual) = (f64::INFINITY, Overflow::Infinite);
        Self { exponent_bits, fraction_bits, largest, beyond, usual, from_code }
    }

    /// The value of a code without its sign, if the exponent had no end.
    fn value(&self, code: u32) -> f64 {
        let (field, scale) = ((code >> self.fraction_bits) as i32, 1 << self.fraction_bits);
        let significand = f64::from(field > 0) + f64::from(code % scale) / f64::from(scale);
        libm::ldexp(significand, field.max(1) + 1 - (1 << (self.exponent_bits - 1)))
    }

    fn check(&self, step: usize) {
        let sign_bit = 1 << (self.exponent_bits + self.fraction_bits);
        for code in (0..sign_bit).step_by(step) {
            let (inner, outer) = (self.value(code), self.value(code + 1));
            let meaning = match inner {
                _ if inner <= self.largest => inner,
                _ if self.value(code - 1) == self.largest => self.beyond,
                _ => f64::NAN,
            };
            assert_same((self.from_code)(code), meaning, &code);
            assert_same((self.from_code)(code | sign_bit), -meaning, &code);
            if inner <= self.largest {
                let tie = inner.midpoint(outer);
                let (below, above) = ((tie as f32).next_down(), (tie as f32).next_up());
                let near_tie = [below.into(), tie.next_down(), tie, tie.next_up(), above.into()];
                let ends = [inner, inner.next_up(), outer.next_down()];
                for x in near_tie.into_iter().chain(ends).filter(|x| (inner..outer).contains(x)) {
                    self.check_rounding(x, [inner, outer], x > tie || x == tie && code % 2 == 1);
                }
            }
        }
        for x in [2.0 * self.largest, f64::MAX] {
            self.check_rounding(x, [self.largest, f64::INFINITY], true);
        }
        self.check_rounding(f64::INFINITY, [f64::INFINITY; 2], true);
        self.check_rounding(f64::NAN, [f64::NAN; 2], true);
    }

    /// Rounds `magnitude` with both signs, by every function, in every mode.
    fn check_rounding(&self, magnitude: f64, [inner, outer]: [f64; 2], is_outer_nearest: bool) {
        for x in [magnitude, -magnitude] {
            let expected = |rounding, overflow| {
                let goes_out = match rounding {
                    NearestEven => is_outer_nearest,
                    NearestAway => is_outer_nearest || magnitude == inner.midpoint(outer),
                    TowardZero => false,
                    Up => x > inner,
                    Down => x < -inner,
                    other => panic!("no test says how to round {other:?}"),
                };
                let rounded = if goes_out { outer } else { inner };
                let limit = if overflow == Overflow::Saturate { self.largest } else { self.beyond };
                if rounded > self.largest { limit } else { rounded }.copysign(x)
            };
            for mode in MODES {
                for overflow in [Overflow::Infinite, Overflow::Saturate] {
                    let found = T::round_with(x, mode, overflow);
                    assert_same(found, expected(mode, overflow), &(x, mode, overflow));
                }
            }
            let usual = expected(NearestEven, self.usual);
            assert_same(T::round_from_f64(x), usual, &x);
            if f64::from(x as f32) == x || x.is_nan() {
                assert_same(T::round_from(x as f32), usual, &x);
            }
        }
    }
}

#[track_caller]
fn assert_same<T: Float>(found: T, expected: f64, source: &dyn std::fmt::Debug) {
    let found = found.as_f64();
    let is_same = found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan();
    assert!(is_same, "{} from {source:?} is {found:?}, not {expected:?}", T::TYPE);
}

#[test]
fn eight_bit_floats_match_their_definitions() {
    let usual = Overflow::Saturate;
    let e4m3 = Definition::ieee(4, 3, |code| e4m3::from_bits(code as u8));
    Definition { largest: 448.0, beyond: f64::NAN, usual, ..e4m3 }.check(1);
    Definition { usual, ..Definition::ieee(5, 2, |code| e5m2::from_bits(code as u8)) }.check(1);
}

#[test]
fn sixteen_bit_floats_match_their_definitions() {
    Definition::ieee(5, 10, |code| half_t::from_bits(code as u16)).check(1);
    Definition::ieee(8, 7, |code| bf16::from_bits(code as u16)).check(1);
}

#[test]
fn wider_floats_match_their_definitions() {
    Definition::ieee(8, 10, |code| tf32::from_bits(code << 13)).check(1);
    Definition::ieee(8, 23, f32::from_bits).check(65_521);
    assert_eq!(f64::round_with(f64::INFINITY, Down, Overflow::Saturate), f64::MAX);
}

#[test]
fn tf32_rounds_ties_away() {
    for bits in (0..1 << 19).flat_map(|code| [0, 0xFFF, 0x1000].map(|rest| code << 13 | rest)) {
        let x = f32::from_bits(bits);
        if !x.is_nan() {
            let expected = tf32::round_with(x.into(), NearestAway, Overflow::Infinite);
            assert_eq!(tf32::round_ties_away(x).to_bits(), expected.to_bits(), "{x:?}");
        }
    }
    assert!(tf32::round_ties_away(f32::NAN).as_f32().is_nan());
}

#[test]
fn a_pair_of_bytes_has_its_first_value_low() {
    assert_eq!([e4m3::round_pair(1.0, -2.0), e5m2::round_pair(1.0, -2.0)], [0xC038, 0xC03C]);
    assert_eq!([e4m3::widen_pair(0xC038), e5m2::widen_pair(0xC03C)], [0xC000_3C00; 2]);
}

#[test]
fn integers_round_once_on_their_way_to_a_float() {
    for shift in 9..62 {
        // Just past a tie of bf16, by less than an f32 or even an f64 can hold.
        let (tie, above) = (257i64 << (shift - 8), libm::ldexp(258.0, shift - 8));
        assert_same(tie.convert::<bf16>(), libm::ldexp(1.0, shift), &tie);
        assert_same((-tie - 1).convert::<bf16>(), -above, &tie);
        assert_same((tie as u64 + 1).convert::<bf16>(), above, &tie);
        assert_eq!((tie + 1).convert::<f32>(), (tie + 1) as f32);
    }
    assert_same(0.convert::<half_t>(), 0.0, &0);
    assert_same(u64::MAX.convert::<tf32>(), 2f64.powi(64), &u64::MAX);
}
