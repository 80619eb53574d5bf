//! The epilogue for quantised operands.

use crate::{Epilogue, LinearCombination, Position, linear_combination::combine};
use bytemuck::{Pod, Zeroable};

/// D = alpha·row·column·A·B + beta·C, computed in `f32`, where `row` and `column` undo the
/// quantisation of A and B. Its inputs are C, alpha, beta, and those two scales.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct ScaledCombination {
    linear: LinearCombination<f32>,
    /// What is added to each scale's input: 1 for a scale that is absent, and so reads as zero.
    absent: [f32; 2],
}

impl ScaledCombination {
    /// `linear`, with scales for rows and for columns if it `has_scales` of that kind.
    pub fn new(linear: LinearCombination<f32>, has_scales: [bool; 2]) -> Self {
        // An alpha of zero keeps a NaN in a scale out too.
        Self { linear, absent: has_scales.map(|has| f32::from(!(has && linear.reads_sums()))) }
    }
}

impl Epilogue for ScaledCombination {
    type Sums = f32;
    type Inputs = [f32; 5];
    type Outputs = f32;

    const ROW_INPUTS: &[usize] = &[3];
    const COLUMN_INPUTS: &[usize] = &[4];

    #[inline(always)]
    fn apply(&self, sum: f32, [c, alpha, beta, row, column]: [f32; 5], _: Position) -> f32 {
        let [given_alpha, given_beta] = self.linear.values();
        let factor = (alpha + given_alpha) * (row + self.absent[0]) * (column + self.absent[1]);
        combine(factor, sum, beta + given_beta, c)
    }

    fn reads_sums(&self) -> bool {
        self.linear.reads_sums()
    }

    fn reads_input(&self, index: usize) -> bool {
        match index.checked_sub(3) {
            Some(scale) => self.absent[scale] == 0.0,
            None => self.linear.reads_input(index),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The result for a sum of 3, where memory holds a C of 8 and these scales.
    fn d(alpha: f32, scales: [Option<f32>; 2]) -> f32 {
        let linear = LinearCombination::new(alpha, 0.5);
        let epilogue = ScaledCombination::new(linear, scales.map(|scale| scale.is_some()));
        let memory = [Some(8.0), None, None, scales[0], scales[1]];
        let read = |index| if epilogue.reads_input(index) { memory[index].unwrap() } else { 0.0 };
        epilogue.apply(3.0, core::array::from_fn(read), Position::default())
    }

    #[test]
    fn each_scale_that_is_there_multiplies_the_sum_alone() {
        assert_eq!(d(2.0, [None, None]), 10.0);
        assert_eq!(d(2.0, [Some(10.0), None]), 64.0);
        assert_eq!(d(2.0, [Some(10.0), Some(-0.5)]), -26.0);
        assert_eq!(d(0.0, [Some(f32::NAN), Some(f32::INFINITY)]), 4.0);
    }
}
