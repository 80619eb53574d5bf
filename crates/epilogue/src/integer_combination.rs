//! The epilogue of the shipped kernels for integers and bits.

use crate::{
    activation::Activation,
    epilogue::{Epilogue, Fragment, Single},
    fused_combination::{FusedCombination, Fusion, Reads, WITH_SCALES, input},
    linear_combination::{Factor, LinearCombination},
    mode::{InputShape, Mode},
    position::Position,
    values::IntOrFloat,
};
use bytemuck::{Pod, Zeroable};
use core::array::from_fn;
use falchion_numeric::ElementType;

/// D is the sums themselves.
const PLAIN: u32 = 0;
const EXACT: u32 = 1;
const ROUNDED: u32 = 2;

/// A [`FusedCombination`] of `i32` sums, with the same inputs, that can also be exact.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct IntegerCombination {
    rounded: FusedCombination<f32>,
    exact: LinearCombination<i32>,
    /// What each sum is first multiplied by, and what is then added to it.
    recoding: [i32; 2],
    /// Of an exact result, and the inputs that it reads.
    limits: [i32; 2],
    reads: Reads,
    mode: u32,
    /// The limits of an exact result of 64 bits.
    wide_limits: [i64; 2],
}

impl IntegerCombination {
    /// With every step exact and the result saturated, if `fusion` keeps whole numbers whole.
    pub fn exact(alpha: Factor<i32>, beta: Factor<i32>, fusion: &Fusion) -> Option<Self> {
        let limits = fusion.limits_with_relu();
        let is_whole = |limit: &f64| limit.is_infinite() || limit % 1.0 == 0.0;
        let stays_whole = fusion.has_scales == [false; 2]
            && matches!(fusion.activation, None | Some(Activation::Relu))
            && limits.iter().all(is_whole);
        let is_plain =
            (alpha, beta) == (Factor::Value(1), Factor::Value(0)) && *fusion == Fusion::default();
        let exact = LinearCombination::from_factors([alpha, beta]);
        stays_whole.then(|| Self {
            exact,
            recoding: [1, 0],
            limits: limits.map(|limit| limit as i32),
            wide_limits: limits.map(|limit| limit as i64),
            reads: Reads::of(&exact, fusion),
            mode: if is_plain { PLAIN } else { EXACT },
            ..Self::zeroed()
        })
    }

    /// `rounded`, of each sum's nearest `f32`.
    pub fn rounded(rounded: FusedCombination<f32>) -> Self {
        Self { rounded, recoding: [1, 0], mode: ROUNDED, ..Self::zeroed() }
    }

    /// The same, for sums that count the differing signs among `k`. It takes each as the dot
    /// product of those signs: k - 2·sum.
    #[must_use]
    pub fn of_signs(self, k: i32) -> Self {
        Self { recoding: [-2, k], mode: self.mode.max(EXACT), ..self }
    }

    /// The result for a `sum` of 64 bits if it [is exact](Epilogue::is_exact), given each `input`
    /// that it reads.
    #[inline(always)]
    pub fn exact_of_wide(&self, sum: i64, input: impl Fn(usize) -> i64) -> i64 {
        let read = |index| i128::from(if self.reads.has(index) { input(index) } else { 0 });
        // A factor is either given or in memory, and is zero in the other place.
        let [alpha, beta] = self.exact.values().map(i128::from);
        let product = (alpha + read(input::ALPHA)) * i128::from(self.recoded_wide(sum));
        let total = product + (beta + read(input::BETA)) * read(input::C) + read(input::BIAS);
        let [least, most] = self.wide_limits.map(i128::from);
        total.max(least).min(most) as i64
    }

    /// The same if it is not exact.
    #[inline(always)]
    pub fn rounded_of_wide(&self, sum: i64, input: impl Fn(usize) -> f32) -> f32 {
        let sum = self.recoded_wide(sum) as f32;
        self.rounded.combine([sum], |index| [input(index)])[0]
    }

    #[inline(always)]
    fn recoded_wide(&self, sum: i64) -> i64 {
        sum * i64::from(self.recoding[0]) + i64::from(self.recoding[1])
    }

    #[inline(always)]
    fn recoded(&self, sum: i32) -> i32 {
        sum.wrapping_mul(self.recoding[0]).wrapping_add(self.recoding[1])
    }

    #[inline(always)]
    fn limited(&self, result: i32) -> i32 {
        result.max(self.limits[0]).min(self.limits[1])
    }

    #[inline(always)]
    fn exactly<const N: usize>(
        &self,
        sums: [i32; N],
        input: impl Fn(usize) -> [i32; N],
    ) -> [i32; N] {
        let product = |factor: i32, value: i32| i64::from(factor) * i64::from(value);
        let [alpha, beta] = self.exact.values();
        let mut totals = sums.map(|sum| product(alpha, sum));
        // What the next input multiplies: first the sums, then beta, and for the bias 1.
        let mut factors = sums;
        for index in self.reads.indices() {
            let values = input(index);
            if index == input::BETA {
                factors = values;
                continue;
            }
            if index == input::BIAS || index == input::C && !self.reads.has(input::BETA) {
                factors = [if index == input::C { beta } else { 1 }; N];
            }
            totals = from_fn(|i| totals[i].wrapping_add(product(factors[i], values[i])));
        }
        totals.map(|total| {
            // A total may pass 2⁶³ by less than 2³¹, and none is that near to -2⁶³.
            let limit = (total.wrapping_sub(1 << 31) >> 63) as i32 ^ i32::MAX;
            self.limited(if i64::from(total as i32) == total { total as i32 } else { limit })
        })
    }
}

impl Epilogue for IntegerCombination {
    type Sums = i32;
    type Inputs = [IntOrFloat; input::COUNT];
    type Outputs = IntOrFloat;

    const ACCEPTS_ANY_SUMS: bool = true;
    const INPUTS_AT_ONCE: usize = 4;
    const MODES: &[Mode] = &[
        Mode::new(&[InputShape::Unread; input::COUNT]),
        FusedCombination::<f32>::MODES[WITH_SCALES].output(ElementType::Bf16),
    ];

    fn apply(&self, sum: i32, inputs: Self::Inputs, at: Position) -> IntOrFloat {
        self.apply_fragment(&Single(sum, inputs, at))[0]
    }

    #[inline(always)]
    fn apply_fragment<const N: usize>(&self, fragment: &impl Fragment<Self, N>) -> [IntOrFloat; N] {
        if self.mode == PLAIN {
            return fragment.sums().map(Into::into);
        }
        let sums = fragment.sums().map(|sum| self.recoded(sum));
        if self.is_exact() {
            let input = |index| fragment.input(index).map(IntOrFloat::int);
            return self.exactly(sums, input).map(Into::into);
        }
        let input = |index| fragment.input(index).map(IntOrFloat::float);
        self.rounded.combine(sums.map(|sum| sum as f32), input).map(Into::into)
    }

    #[inline(always)]
    fn in_mode(&self, mode: usize) -> Self {
        match mode {
            0 => Self { mode: PLAIN, ..*self },
            _ => Self {
                mode: ROUNDED,
                recoding: [1, 0],
                rounded: self.rounded.in_mode(WITH_SCALES),
                ..*self
            },
        }
    }

    fn reads_sums(&self) -> bool {
        if self.is_exact() { self.exact.has_terms()[0] } else { self.rounded.reads_sums() }
    }

    fn reads_input(&self, index: usize) -> bool {
        if self.is_exact() { self.reads.has(index) } else { self.rounded.reads_input(index) }
    }

    #[inline(always)]
    fn is_exact(&self) -> bool {
        self.mode < ROUNDED
    }
}

#[cfg(test)]
mod tests {
    use super::{Factor::Value, *};

    fn d<T: Into<IntOrFloat>>(epilogue: IntegerCombination, sum: i32, c: T, bias: T) -> IntOrFloat {
        let mut inputs = [IntOrFloat::default(); input::COUNT];
        (inputs[input::C], inputs[input::BIAS]) = (c.into(), bias.into());
        epilogue.apply(sum, inputs, Position::default())
    }

    fn exact(alpha: i32, beta: i32, fusion: Fusion) -> IntegerCombination {
        IntegerCombination::exact(Value(alpha), Value(beta), &fusion).unwrap()
    }

    #[test]
    fn whole_factors_lose_no_bit_and_saturate() {
        let (min, max) = (i32::MIN, i32::MAX);
        let fusion = Fusion { has_bias: true, ..Fusion::default() };
        let d = |[alpha, sum, beta, c, bias]: [i32; 5]| d(exact(alpha, beta, fusion), sum, c, bias);
        assert_eq!(d([1, min, 0, 7, 0]).int(), min);
        assert_eq!(d([1, 16, 1, 16_777_217, 2]).int(), 16_777_235);
        assert_eq!(d([4, max, -4, max - 1, 0]).int(), 4);
        assert_eq!(d([-2, max, 0, 0, max]).int(), -max);
        assert_eq!(d([min, min, min, min, max]).int(), max);
        assert_eq!(d([min, max, min, max, min]).int(), min);
    }

    #[test]
    fn a_relu_and_whole_limits_are_exact_and_nothing_else_is() {
        let relu = Fusion { activation: Some(Activation::Relu), ..Fusion::default() };
        let limited = exact(1, 0, Fusion { limits: Some([-9.0, 16_777_217.0]), ..relu });
        assert_eq!([-5, 1 << 30].map(|sum| d(limited, sum, 0, 0).int()), [0, 16_777_217]);
        for fusion in [
            Fusion { limits: Some([0.0, 0.5]), ..relu },
            Fusion { has_scales: [true, false], ..relu },
            Fusion { activation: Some(Activation::Tanh), ..relu },
        ] {
            assert_eq!(IntegerCombination::exact(Value(1), Value(0), &fusion), None);
        }
    }

    #[test]
    fn fractions_are_kept() {
        let scaled =
            FusedCombination::new(LinearCombination::new(0.078125, 0.5), &Fusion::default());
        assert_eq!(d(IntegerCombination::rounded(scaled), 16, 1.0, 0.0).float(), 1.75);
    }

    #[test]
    fn differing_signs_become_a_dot_product() {
        let signs = exact(1, 0, Fusion::default()).of_signs(10);
        assert_eq!([0, 3, 10].map(|sum| d(signs, sum, 0, 0).int()), [10, 4, -10]);
    }
}
