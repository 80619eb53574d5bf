//! The epilogue for integer and 1-bit operands.

use crate::{Epilogue, Factor, IntOrFloat, LinearCombination, Position, ScaledCombination};
use bytemuck::{Pod, Zeroable};

/// D is the sums themselves.
const PLAIN: u64 = 0;
const EXACT: u64 = 1;
const ROUNDED: u64 = 2;

/// A [`ScaledCombination`] of `i32` sums, with the same inputs, that can also be exact.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct IntegerCombination {
    rounded: ScaledCombination,
    exact: LinearCombination<i32>,
    /// What each sum is first multiplied by, and what is then added to it.
    recoding: [i32; 2],
    mode: u64,
}

impl IntegerCombination {
    /// D = alpha·A·B + beta·C, computed exactly and then saturated.
    pub fn exact(alpha: Factor<i32>, beta: Factor<i32>) -> Self {
        let is_plain = (alpha, beta) == (Factor::Value(1), Factor::Value(0));
        let mode = if is_plain { PLAIN } else { EXACT };
        let exact = LinearCombination::from_factors([alpha, beta]);
        Self { exact, recoding: [1, 0], mode, ..Self::zeroed() }
    }

    /// `rounded`, of each sum's nearest `f32`.
    pub fn rounded(rounded: ScaledCombination) -> Self {
        Self { rounded, recoding: [1, 0], mode: ROUNDED, ..Self::zeroed() }
    }

    /// The same, for sums that count the differing signs among `k`. It takes each as the dot
    /// product of those signs: k - 2·sum.
    #[must_use]
    pub fn of_signs(self, k: i32) -> Self {
        Self { recoding: [-2, k], mode: self.mode.max(EXACT), ..self }
    }
}

impl Epilogue for IntegerCombination {
    type Sums = i32;
    type Inputs = [IntOrFloat; 5];
    type Outputs = IntOrFloat;

    const ROW_INPUTS: &[usize] = ScaledCombination::ROW_INPUTS;
    const COLUMN_INPUTS: &[usize] = ScaledCombination::COLUMN_INPUTS;

    #[inline(always)]
    fn apply(&self, sum: i32, inputs: [IntOrFloat; 5], at: Position) -> IntOrFloat {
        let recoded = sum.wrapping_mul(self.recoding[0]).wrapping_add(self.recoding[1]);
        match self.mode {
            PLAIN => sum.into(),
            EXACT => {
                let ([c, alpha, beta, ..], given) =
                    (inputs.map(IntOrFloat::int), self.exact.values());
                let product = |factor: i32, value: i32| i64::from(factor) * i64::from(value);
                let total =
                    product(alpha + given[0], recoded).wrapping_add(product(beta + given[1], c));
                // Only 2⁶³ wraps, and one less than that has the right sign again.
                let limit = (total.wrapping_sub(1) >> 63) as i32 ^ i32::MAX;
                if i64::from(total as i32) == total { total as i32 } else { limit }.into()
            }
            _ => self.rounded.apply(recoded as f32, inputs.map(IntOrFloat::float), at).into(),
        }
    }

    fn reads_sums(&self) -> bool {
        if self.is_exact() { self.exact.has_terms()[0] } else { self.rounded.reads_sums() }
    }

    fn reads_input(&self, index: usize) -> bool {
        if self.is_exact() {
            index < 3 && self.exact.reads(index)
        } else {
            self.rounded.reads_input(index)
        }
    }

    #[inline(always)]
    fn is_exact(&self) -> bool {
        self.mode < ROUNDED
    }

    #[inline(always)]
    fn specialise<R>(&self, mut body: impl FnMut(&Self) -> R) -> R {
        match self.mode {
            PLAIN => body(&Self { mode: PLAIN, ..*self }),
            EXACT => body(&Self { mode: EXACT, ..*self }),
            _ => body(&Self { mode: ROUNDED, ..*self }),
        }
    }

    #[inline(always)]
    fn as_plain(&self) -> Option<Self> {
        (self.mode == PLAIN).then_some(Self { mode: PLAIN, ..*self })
    }
}

#[cfg(test)]
mod tests {
    use super::{Factor::Value, *};

    fn d(epilogue: IntegerCombination, sum: i32, c: impl Into<IntOrFloat>) -> IntOrFloat {
        let (mut inputs, c) = ([IntOrFloat::default(); 5], c.into());
        inputs[0] = if epilogue.reads_input(0) { c } else { inputs[0] };
        epilogue.specialise(|epilogue| epilogue.apply(sum, inputs, Position::default()))
    }

    #[test]
    fn whole_factors_lose_no_bit_and_saturate() {
        let exact = |alpha, beta| IntegerCombination::exact(Value(alpha), Value(beta));
        assert_eq!(d(exact(1, 0), i32::MIN, 7).int(), i32::MIN);
        assert_eq!(d(exact(1, 1), 16, 16_777_217).int(), 16_777_233);
        assert_eq!(d(exact(4, -4), i32::MAX, i32::MAX - 1).int(), 4);
        assert_eq!(d(exact(-2, 0), i32::MAX, 0).int(), i32::MIN);
        assert_eq!(d(exact(i32::MIN, i32::MIN), i32::MIN, i32::MIN).int(), i32::MAX);
    }

    #[test]
    fn fractions_are_kept() {
        let scaled = ScaledCombination::new(LinearCombination::new(0.078125, 0.5), [false; 2]);
        assert_eq!(d(IntegerCombination::rounded(scaled), 16, 1.0).float(), 1.75);
    }

    #[test]
    fn differing_signs_become_a_dot_product() {
        let plain = IntegerCombination::exact(Value(1), Value(0));
        assert_eq!([0, 3, 10].map(|sum| d(plain.of_signs(10), sum, 0).int()), [10, 4, -10]);
    }
}
