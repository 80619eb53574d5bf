//! The epilogue of BLAS.

use crate::{Epilogue, Position};
use bytemuck::{Pod, Zeroable};
use falchion_numeric::math::fma;

/// D = alpha·A·B + beta·C, with C as the one input.
///
/// As in BLAS, a zero scalar keeps its term from being read, so a NaN there does not reach D.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct LinearCombination {
    /// Scales A·B.
    pub alpha: f32,
    /// Scales C.
    pub beta: f32,
}

impl Epilogue for LinearCombination {
    type Sums = f32;
    type Inputs = f32;
    type Outputs = f32;

    #[inline(always)]
    fn apply(&self, sum: f32, c: f32, _: Position) -> f32 {
        fma(self.alpha, sum, self.beta * c)
    }

    fn reads_sums(&self) -> bool {
        self.alpha != 0.0
    }

    fn reads_input(&self, _: usize) -> bool {
        self.beta != 0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scaled_sum_is_not_rounded_before_c_is_added() {
        let just_above_one = 1.0 + f32::EPSILON;
        let epilogue = LinearCombination { alpha: just_above_one, beta: -1.0 };
        let d = epilogue.apply(just_above_one, 1.0 + 2.0 * f32::EPSILON, Position::default());
        assert_eq!(d, f32::EPSILON * f32::EPSILON);
    }

    #[test]
    fn a_zero_scalar_switches_its_term_off() {
        let reads = |alpha, beta| {
            let epilogue = LinearCombination { alpha, beta };
            (epilogue.reads_sums(), epilogue.reads_input(0))
        };
        assert_eq!(reads(1.0, -0.0), (true, false));
        assert_eq!(reads(0.0, f32::NAN), (false, true));
    }
}
